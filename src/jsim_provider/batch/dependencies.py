"""Which submissions wait for which jobs and arrays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from jsim_provider.batch.causes import Cause
from jsim_provider.batch.chores import Verdict
from jsim_provider.batch.job import Submission, array_name
from jsim_provider.batch.spec import Condition, Dependency
from jsim_provider.formats.status_codes import Code

_CONDITIONS: tuple[Condition, ...] = ("success", "failure", "any", "start")


def describe_target(dependency: Dependency) -> str:
    """Such as "job 3" or "array A4"."""
    if dependency.whole_array:
        return f"array {array_name(dependency.target)}"
    return f"job {dependency.target}"


def why_never_met(dependency: Dependency, succeeded: bool) -> Cause | None:
    """Given how its target ended."""
    if dependency.condition in ("any", "start") or succeeded == (dependency.condition == "success"):
        return None
    ending = "did not succeed"
    if succeeded:
        ending = "succeeded"
    return Cause(Code.DEPENDENCY_NEVER_MET, (f"{describe_target(dependency)} {ending}",))


class Dependencies:
    """Only unmet dependencies are kept. One that can never be met stays so until its last follower has failed."""

    def __init__(self) -> None:
        self.unmet: dict[int, set[Dependency]] = {}
        self.settled = 0  # how many have been met so far
        self._waiters: defaultdict[Dependency, dict[int, Submission]] = defaultdict(dict)

    def add(self, submission: Submission, dependencies: Iterable[Dependency]) -> None:
        """Note what the submission's jobs still wait for."""
        for dependency in dependencies:
            self.unmet.setdefault(submission.id, set()).add(dependency)
            self._waiters[dependency][submission.id] = submission

    def drop(self, submission: Submission) -> None:
        """Forget what a submission waited for, once its jobs have ended."""
        for dependency in self.unmet.pop(submission.id, ()):
            waiters = self._waiters.get(dependency)
            if waiters is None:  # its verdict is under way
                continue
            waiters.pop(submission.id, None)
            if not waiters:
                del self._waiters[dependency]

    def verdicts(
        self, target: int, whole_array: bool, succeeded: bool, conditions: Iterable[Condition] = _CONDITIONS
    ) -> Iterator[Verdict]:
        """Those that the end of a job or an array brings, and that someone waits for."""
        if not self._waiters:
            return
        for condition in conditions:
            dependency = Dependency(target, whole_array, condition)
            if dependency in self._waiters:
                yield Verdict(dependency, succeeded)

    def take_waiters(self, dependency: Dependency) -> Iterable[Submission]:
        """The submissions that follow it. It is unmet for each of them until `meet`."""
        return self._waiters.pop(dependency, {}).values()

    def meet(self, submission: Submission, dependency: Dependency) -> bool:
        """Whether that was the last that the submission waited for."""
        unmet = self.unmet[submission.id]
        unmet.remove(dependency)
        self.settled += 1
        if not unmet:
            del self.unmet[submission.id]
        return not unmet
