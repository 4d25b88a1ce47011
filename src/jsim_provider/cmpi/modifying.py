"""What a client meant by a ModifyInstance.

Where it gave no PropertyList, OpenPegasus lists the properties that it sent. sfcb does not, and shows every property
of the class. Those that were left out are NULL or have their default, and so look as if they were set to that.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from jsim_provider.errors import InvalidError


class Target(NamedTuple):
    """The instance as it is now. Here and below, values are text."""

    current: Mapping[str, Any]
    writable: Collection[str]

    def changes_in_whole(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A client that sends back all it read does not mean to set the gauges that have moved since."""
        return {name: value for name, value in given.items() if name in self.writable and name in self.current}


def listed_changes(target: Target, given: Mapping[str, Any], listed: Sequence[str]) -> dict[str, Any]:
    """The properties to set, where there is a list."""
    wanted = {name.lower() for name in listed}
    if all(name.lower() in wanted for name in target.current):
        return target.changes_in_whole(given)
    by_name = {name.lower(): value for name, value in given.items()}
    return {name: by_name.get(name.lower()) for name in listed}


def unlisted_changes(target: Target, given: Mapping[str, Any], filled_in: Mapping[str, Any]) -> dict[str, Any]:
    """The same without a list. `filled_in` is what stands for a property that was left out. Raises InvalidError."""
    stated = {name: value for name, value in given.items() if value != filled_in.get(name)}
    unstated = [name for name, value in target.current.items() if name not in stated and value != filled_in.get(name)]
    if all(name in target.writable for name in unstated):  # only a whole instance has all that can't be written
        return target.changes_in_whole(given)
    # A NULL in a part of an instance is taken as left out, or no such part could be sent at all.
    doubtful = [name for name in unstated if name in target.writable and filled_in.get(name) is not None]
    if doubtful:
        raise InvalidError(
            f"This WBEM server does not tell whether {' or '.join(doubtful)} was left out or set to its default; "
            "name the properties to change in a PropertyList"
        )
    return stated
