"""Jobs filtered, sorted and paged for people, at a cost that does not grow with their number."""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

from jsim_provider.batch.job import Job, State
from jsim_provider.batch.job_table import Change
from jsim_provider.batch.notation import Target
from jsim_provider.engine.access import Caller, as_seen_by
from jsim_provider.engine.core import Core
from jsim_provider.engine.maintenance import AuditEntry
from jsim_provider.errors import InvalidError
from jsim_provider.store.database import SQL, connect
from jsim_provider.store.names import fold
from jsim_provider.store.store import json_list

_FEW = 3000  # so many jobs are sorted in less time than an index takes to pass over the others
_LAST_LABEL, _LAST_POSITION = "\U0010ffff", 2**63 - 1
_ARRAY_ID = re.compile(r"a(?P<number>[0-9]{1,14})")
_MEMBER_NAME = re.compile(r"(?P<stem>.*)\[(?P<index>[0-9]{1,10})\]", re.DOTALL)


class _Order(NamedTuple):
    label: str  # jobs are sorted by this text, and then by the number
    position: str = "id"
    group_index: str = "jobs_by_group"


_ORDERS = {
    "id": _Order("''"),
    "name": _Order("folded"),
    "state": _Order("printf('%02d', job.state)"),
    "queue": _Order("job.queue"),
    "owner": _Order("job.owner"),
    "changed": _Order("''", "recency", "jobs_by_group_and_recency"),
}


class Filter(NamedTuple):
    states: frozenset[State] = frozenset(State)
    queue: str | None = None
    owner: str | None = None
    text: str = ""  # part of a job's own name in either case, or an array's ID


class Place(NamedTuple):
    """Where a job stands in an order. It stays good after that job has gone."""

    label: str
    position: int


class JobPage(NamedTuple):
    jobs: list[Job]
    earlier: Place | None  # where the page before ends, if there is one
    later: Place | None


class Listing:
    def __init__(self, core: Core) -> None:
        self._core = core
        rows = core.store.rows("group_sizes")
        self._sizes = Counter({(State(state), queue, owner): size for state, queue, owner, size in rows})
        core.events.on_saved.append(self._count)
        self._connection = connect(core.store.path)
        self._thread = ThreadPoolExecutor(1, "jsim-listing")

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._connection.close()

    def _count(self, changes: list[Change]) -> None:
        sizes = self._sizes
        for before, after in changes:
            if before:
                sizes[before.state, before.queue, before.submission.owner] -= 1
            if after:
                sizes[after.state, after.queue, after.submission.owner] += 1

    def sizes(self, queue: str | None = None, owner: str | None = None) -> Counter[tuple[State, str, str]]:
        """How many saved jobs there are of each state, queue and owner."""
        self._sizes = +self._sizes
        return Counter(
            {key: n for key, n in self._sizes.items() if queue in (None, key[1]) and owner in (None, key[2])}
        )

    async def page(
        self,
        caller: Caller,
        wanted: Filter,
        size: int,
        order: str = "id",
        descending: bool = True,
        start: Place | None = None,
        backwards: bool = False,
    ) -> JobPage:
        """The jobs that follow `start` in the order, or those that come before it."""
        if order not in _ORDERS:
            raise InvalidError(f"Jobs can be sorted by {', '.join(_ORDERS)}, not by {order[:80]!r}")
        if start and not 0 <= start.position < _LAST_POSITION:
            raise InvalidError("There is no such page")
        sizes = self.sizes(wanted.queue, wanted.owner)
        # Empty groups too, for a job may enter one while the query runs.
        groups = [(state, *pair) for pair in {key[1:] for key in sizes} for state in wanted.states]
        is_few = sum(sizes[group] for group in groups) <= _FEW
        falling = descending != backwards
        outset = Place(_LAST_LABEL, _LAST_POSITION) if falling else Place("", 0)
        parameters = (start or outset)._asdict() | {
            "start": outset.position,
            "groups": json.dumps(groups),
            **_search_parameters(wanted.text),
            "few": _FEW,
            "limit": size + 1,
        }
        found = await asyncio.get_running_loop().run_in_executor(
            self._thread, self._find, order, falling, is_few, parameters
        )
        rows = sorted(found, reverse=falling)[:size]
        if backwards and len(found) <= size:
            return await self.page(caller, wanted, size, order, descending)
        rows.sort(reverse=descending)
        jobs = {job.id: as_seen_by(caller, job) for job in self._core.store.jobs_by_id(row[2] for row in rows)}
        return JobPage(
            [jobs[row[2]] for row in rows if row[2] in jobs],
            start and (Place(*rows[0][:2]) if rows else start),
            Place(*rows[-1][:2]) if backwards or len(found) > size else None,
        )

    def _find(self, order: str, falling: bool, is_few: bool, parameters: dict[str, Any]) -> list[list[Any]]:
        named = lowest = highest = None
        if parameters["text"]:
            extent = _statement("named_extent", order, falling)
            ((named, lowest, highest),) = self._connection.execute(extent, parameters)
        parameters |= {"lowest": lowest, "highest": highest}
        if named is not None and named <= _FEW:
            query = "page_from_few_named"
        elif order == "name":
            query = "page_from_few_by_name" if is_few else "page_from_names"
        else:
            query = "page_from_groups"
        statement = _statement(query, order, falling)
        rows: list[list[Any]] = json.loads(self._connection.execute(statement, parameters).fetchall()[0][0])
        return rows

    def perhaps_named(self, names: Iterable[str]) -> frozenset[int] | None:
        """The IDs of all saved jobs with one of these names, and maybe of others. None if they are many."""
        # An array's name is saved without the index, and a job that is named for its application has none.
        saved = {each for name in names for each in (fold(name), fold(name.rpartition("[")[0]))} | {""}
        spans = self._core.store.rows("named", json_list(saved), _FEW + 1)
        if sum(last - first + 1 for first, last in spans) > _FEW:
            return None
        return frozenset(job_id for first, last in spans for job_id in range(first, last + 1))

    def actions_on(self, caller: Caller, job: Job) -> list[AuditEntry]:
        """The latest that people did to a job or its array. Only administrators see the audit log."""
        targets = str(Target(job.id)), str(Target(job.submission.id, whole_array=True))
        rows = self._core.store.rows("actions_on", *targets) if caller.is_administrator else []
        return [AuditEntry(*row) for row in reversed(rows)]


def _search_parameters(text: str) -> dict[str, str | int | None]:
    """What the fragment `matches` needs to know of a search."""
    folded = fold(text)
    parameters: dict[str, str | int | None] = {"text": folded, "array": None, "stem": None, "index": None}
    array = _ARRAY_ID.fullmatch(folded)
    if array:
        parameters["array"] = int(array["number"])
    member = _MEMBER_NAME.fullmatch(folded)
    if member:
        parameters["stem"] = member["stem"]
        parameters["index"] = int(member["index"])
    return parameters


@cache
def _statement(query: str, order: str, falling: bool) -> str:
    """A query of listing.sql, with its fragments and the words of this order filled in."""

    def fragment(name: str, **words: str) -> str:
        return SQL[name].format(**words).removesuffix(";")

    words = _ORDERS[order]._asdict()
    if falling:
        words |= {"beyond": "<", "direction": "DESC"}
    else:
        words |= {"beyond": ">", "direction": "ASC"}
    words["matches"] = fragment("matches", names_index="NOT INDEXED")
    words["matches_by_name"] = fragment("matches", names_index="INDEXED BY names_in_order")
    for name in ("groups", "row_of_job", "rest_of_group"):
        words[name] = fragment(name, **words)
    return SQL[query].format(**words)
