"""Which submissions wait for which jobs and arrays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from jsim_provider.batch.job import Submission, array_name
from jsim_provider.batch.spec import Condition, Dependency

_CONDITIONS: tuple[Condition, ...] = ("success", "failure", "any")


def describe_target(dependency: Dependency) -> str:
    return f"array {array_name(dependency.target)}" if dependency.whole_array else f"job {dependency.target}"


def why_never_met(dependency: Dependency, succeeded: bool) -> str | None:
    """Given how its target ended."""
    if dependency.condition == "any" or succeeded == (dependency.condition == "success"):
        return None
    ending = "succeeded" if succeeded else "did not succeed"
    return f"Its dependency can never be met: {describe_target(dependency)} {ending}"


class Dependencies:
    """Only unmet dependencies are kept."""

    def __init__(self) -> None:
        self.unmet: dict[int, set[Dependency]] = {}
        self.settled = 0  # how many have been met or lost so far
        self._waiters: defaultdict[Dependency, dict[int, Submission]] = defaultdict(dict)

    def add(self, submission: Submission, dependencies: Iterable[Dependency]) -> None:
        for dependency in dependencies:
            self.unmet.setdefault(submission.id, set()).add(dependency)
            self._waiters[dependency][submission.id] = submission

    def drop(self, submission: Submission) -> None:
        for dependency in self.unmet.pop(submission.id, ()):
            waiters = self._waiters[dependency]
            del waiters[submission.id]
            if not waiters:
                del self._waiters[dependency]

    def target_ended(
        self, target: int, whole_array: bool, succeeded: bool, conditions: Iterable[Condition] = _CONDITIONS
    ) -> Iterator[tuple[Submission, str | None]]:
        """The submissions that no longer wait: free to run (None), or doomed for the reason given."""
        for condition in conditions if self._waiters else ():
            dependency = Dependency(target, whole_array, condition)
            doom = why_never_met(dependency, succeeded)
            for submission in self._waiters.pop(dependency, {}).values():
                self.unmet[submission.id].remove(dependency)
                self.settled += 1
                if doom or not self.unmet[submission.id]:
                    self.drop(submission)
                    yield submission, doom
