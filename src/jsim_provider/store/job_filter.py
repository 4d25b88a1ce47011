"""Which jobs a listing wants, and the parameters by which the statements of listing.sql select them."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from jsim_provider.batch.job import State
from jsim_provider.store.names import fold
from jsim_provider.store.store import json_list

MAX_JOB_ID = 2**48 - 1

_ARRAY_ID = re.compile(r"a(?P<number>[0-9]{1,14})")
_MEMBER_NAME = re.compile(r"(?P<stem>.*)\[(?P<index>[0-9]{1,10})\]", re.DOTALL)


class JobFilter(NamedTuple):
    """A job is wanted if it meets every condition that is given."""

    states: frozenset[State] | None = None
    queues: frozenset[str] | None = None
    owners: frozenset[str] | None = None
    ids: frozenset[int] | range | None = None
    recurrence: int | None = None  # the recurring job that made it
    text: str = ""  # part of its own name in either case, or its array's ID

    def admits_group(self, state: State, queue: str, owner: str) -> bool:
        """Whether the conditions on state, queue and owner let such a job through."""
        return (
            (self.states is None or state in self.states)
            and (self.queues is None or queue in self.queues)
            and (self.owners is None or owner in self.owners)
        )

    def sql_parameters(self) -> dict[str, Any]:
        """For the fragments `is_in_groups`, `is_chosen` and `matches`."""
        parameters = {
            "states": _as_json(self.states),
            "queues": _as_json(self.queues),
            "owners": _as_json(self.owners),
            "first_id": 0,
            "last_id": MAX_JOB_ID,
            "ids": None,
            "recurrence": self.recurrence,
            **_search_parameters(self.text),
        }
        if isinstance(self.ids, range):
            parameters["first_id"] = self.ids.start
            parameters["last_id"] = self.ids.stop - 1
        else:
            parameters["ids"] = _as_json(self.ids)
        return parameters


EVERY_JOB = JobFilter()


def _as_json(values: Iterable[object] | None) -> str | None:
    if values is None:
        return None
    return json_list(values)


def _search_parameters(text: str) -> dict[str, Any]:
    folded = fold(text)
    parameters: dict[str, Any] = {"text": folded, "array": None, "stem": None, "index": None}
    array = _ARRAY_ID.fullmatch(folded)
    if array:
        parameters["array"] = int(array["number"])
    member = _MEMBER_NAME.fullmatch(folded)
    if member:
        parameters["stem"] = member["stem"]
        parameters["index"] = int(member["index"])
    return parameters
