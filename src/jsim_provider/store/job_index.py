"""Finding the saved jobs that a filter wants, through the store's indexes, at a cost that does not grow with it."""

import asyncio
import json
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, partial
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec

from jsim_provider.batch.admission import MAX_JOB_NAME_LENGTH
from jsim_provider.batch.job import State
from jsim_provider.batch.job_table import BLOCK
from jsim_provider.errors import InvalidError
from jsim_provider.store.database import SQL, connect
from jsim_provider.store.job_filter import EVERY_JOB, MAX_JOB_ID, JobFilter
from jsim_provider.store.names import fold
from jsim_provider.store.store import Store, id_in_record, json_list

Group = tuple[State, str, str]  # the jobs of one state, queue and owner

_FEW = 3000  # so many jobs are sorted in less time than an index takes to pass over the others
_BLOCKS_AT_ONCE = 32
_LAST_LABEL = "\U0010ffff"
_LAST_POSITION = 2**63 - 1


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


class SortKey(NamedTuple):
    """Where a job stands in an order. It stays good after that job has gone."""

    label: str
    position: int


class Block:
    """The saved jobs among BLOCK consecutive IDs. They are read at one moment: when they are first asked for."""

    def __init__(self, number: int, ask: Callable[[str, int], tuple[Any, ...]]) -> None:
        """`ask` gives the row that a named query finds in a block."""
        self.number = number
        self._ask = ask

    @cached_property
    def _contents(self) -> tuple[list[int], bytes]:
        ids, records = self._ask("block", self.number)
        return msgspec.json.decode(ids), records

    @property
    def ids(self) -> list[int]:
        """Of those that the filter wants, in order."""
        ids, _ = self._contents
        return ids

    @property
    def records(self) -> bytes:
        """Of all, a line each. Equal for as long as none of its jobs changes, comes or goes."""
        _, records = self._contents
        return records

    def keys(self) -> tuple[list[int], list[str]]:
        """The IDs and the queues of the wanted jobs, as they are now. It is quicker than reading their records."""
        ids, queues = self._ask("keys_in_block", self.number)
        return msgspec.json.decode(ids), msgspec.json.decode(queues)

    def all_ids(self) -> range:
        """Every ID that belongs to it, in use or not."""
        return range(self.number * BLOCK, (self.number + 1) * BLOCK)

    def changed_since(self, earlier_records: bytes) -> set[int]:
        """The IDs of its jobs that are new or different, against the `records` of an earlier moment."""
        if self.records == earlier_records:
            return set()
        pairs = zip_longest(self.records.split(b"\n"), earlier_records.split(b"\n"), fillvalue=b"")
        unequal = [(now, earlier) for now, earlier in pairs if now != earlier]
        # A record that stands on another line is unequal too, since a job before it has come or gone.
        changed = {now for now, _ in unequal if now} - {earlier for _, earlier in unequal}
        try:
            return set(map(id_in_record, changed))
        except msgspec.DecodeError:
            return set(self.ids)  # one is damaged, which loading them reports

    def records_of(self, ids: Iterable[int]) -> list[bytes]:
        """Of those of these jobs that it has, in order of ID."""
        lines = b"\n%b\n" % self.records
        records = []
        end = 0
        for job_id in sorted(ids):
            start = lines.find(b"\n[%d," % job_id, end)  # a record is a JSON array that begins with the ID
            if start >= 0:
                end = lines.index(b"\n", start + 1)
                records.append(lines[start + 1 : end])
            elif job_id in self.ids:
                records.append(b"")  # it is damaged, which decoding reports
        return records


class JobIndex:
    """Reads only what is committed, and knows nothing of who asks."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._connection = connect(store.path)  # for the thread
        self._thread = ThreadPoolExecutor(1, "jsim-listing")

    def close(self) -> None:
        """Wait for the search under way, and drop those that have not begun."""
        self._thread.shutdown(cancel_futures=True)
        self._connection.close()

    def perhaps_named(self, names: Iterable[str]) -> frozenset[int] | None:
        """The IDs of all saved jobs with one of these names, and maybe of others. None if they are many."""
        # An array's name is saved without the index or input, and a job that is named for its application has none.
        saved = {""}
        for name in names:
            saved.add(fold(name))
            saved.add(fold(name.rpartition("[")[0]))
            saved.update(fold(name[: colon.start()]) for colon in re.finditer(": ", name[: MAX_JOB_NAME_LENGTH + 2]))
        spans = self._store.rows("named", json_list(saved), _FEW + 1)
        if sum(last - first + 1 for first, last in spans) > _FEW:
            return None
        return frozenset(job_id for first, last in spans for job_id in range(first, last + 1))

    async def counts_among(self, ids: range, groups: list[Group]) -> dict[Group, int]:
        """How many of the saved jobs with these IDs are in each group. They are counted in a thread."""
        parameters = {"groups": json.dumps(groups), "first": ids[0], "last": ids[-1]}
        counts = await asyncio.get_running_loop().run_in_executor(self._thread, self._count, parameters)
        return dict(zip(groups, counts, strict=True))

    def _count(self, parameters: dict[str, Any]) -> list[int]:
        ((found,),) = self._connection.execute(_statement("counts_between"), parameters)
        return msgspec.json.decode(found, type=list[int])

    # In order of ID

    def blocks(self, wanted: JobFilter, after: int) -> Iterator[Block]:
        """Those that may hold a wanted job whose ID is above `after`."""
        ids: Sequence[int] = range(MAX_JOB_ID + 1)
        if isinstance(wanted.ids, range):
            ids = wanted.ids
        elif wanted.ids is not None:
            ids = sorted(wanted.ids)
        parameters = wanted.sql_parameters() | {"wants_all": wanted == EVERY_JOB}
        ask = partial(self._ask_of_block, parameters, ids)
        numbers = self._next_blocks(wanted, ids, after + 1)
        while numbers:
            for number in numbers:
                yield Block(number, ask)
            numbers = self._next_blocks(wanted, ids, (numbers[-1] + 1) * BLOCK)

    def _ask_of_block(self, parameters: dict[str, Any], ids: Sequence[int], query: str, number: int) -> Any:
        first = number * BLOCK
        end = first + BLOCK
        parameters["first"] = first
        parameters["last"] = end - 1
        if parameters["ids"]:  # SQLite would parse the whole list for each block
            parameters["ids"] = json_list(ids[bisect_left(ids, first) : bisect_left(ids, end)])
        (row,) = self._store.execute(_statement(query), parameters)
        return row

    def _next_blocks(self, wanted: JobFilter, ids: Sequence[int], start: int) -> list[int]:
        """One or more of the first blocks from `start` on in which every index has a match, if there are any."""
        if wanted == EVERY_JOB:
            return [number for (number,) in self._store.rows("next_blocks", start, BLOCK, _BLOCKS_AT_ONCE)]
        while True:
            blocks = set()
            for job_id in self._next_matches(wanted, ids, start):
                if job_id is None:
                    return []
                blocks.add(job_id // BLOCK)
            if len(blocks) == 1:
                return list(blocks)
            start = max(blocks) * BLOCK

    def _next_matches(self, wanted: JobFilter, ids: Sequence[int], start: int) -> Iterator[int | None]:
        """For each condition that has an index, the first job from `start` on that meets it."""
        if wanted.queues is None and wanted.owners is None and wanted.states is None:  # those find only jobs that exist
            yield self._store.value("next_job", start)
        if wanted.ids is not None:
            at = bisect_left(ids, start)
            yield next(iter(ids[at : at + 1]), None)
        if wanted.recurrence is not None:
            yield self._store.value("next_job_by_recurrence", wanted.recurrence, start)
        indexes: dict[str, Collection[object] | None] = {
            "next_job_by_queue": wanted.queues,
            "next_job_by_owner": wanted.owners,
            "next_job_by_state": wanted.states,
        }
        for query, keys in indexes.items():
            if keys is not None:
                firsts = [self._store.value(query, key, start) for key in keys]
                yield min(filter(None, firsts), default=None)

    # In any order

    async def sorted_ids(
        self,
        wanted: JobFilter,
        group_sizes: dict[Group, int],
        *,
        order: str,
        descending: bool,
        start: SortKey | None,
        limit: int,
    ) -> list[tuple[SortKey, int]]:
        """The keys and IDs of the wanted jobs that follow `start`, in order, from among these groups.

        The search runs in a thread, for one by part of a name may have to read every name.
        """
        if order not in _ORDERS:
            raise InvalidError(f"Jobs can be sorted by {', '.join(_ORDERS)}, not by {order[:80]!r}")
        if start and not 0 <= start.position < _LAST_POSITION:
            raise InvalidError("There is no such page")
        outset = SortKey("", 0)
        if descending:
            outset = SortKey(_LAST_LABEL, _LAST_POSITION)
        parameters = {
            **wanted.sql_parameters(),
            **(start or outset)._asdict(),
            "start": outset.position,
            "groups": json.dumps(list(group_sizes)),
            "few": _FEW,
            "limit": limit,
        }
        is_few = sum(group_sizes.values()) <= _FEW
        loop = asyncio.get_running_loop()
        rows = await loop.run_in_executor(self._thread, self._search, order, descending, is_few, parameters)
        return sorted(((SortKey(label, position), job_id) for label, position, job_id in rows), reverse=descending)

    def _search(self, order: str, descending: bool, is_few: bool, parameters: dict[str, Any]) -> list[list[Any]]:
        named = None
        lowest = None
        highest = None
        if parameters["text"]:
            ((named, lowest, highest),) = self._connection.execute(_statement("named_extent"), parameters)
        parameters |= {"lowest": lowest, "highest": highest}
        if named is not None and named <= _FEW:
            query = "page_from_few_named"
        elif order != "name":
            query = "page_from_groups"
        elif is_few:
            query = "page_from_few_by_name"
        else:
            query = "page_from_names"
        ((found,),) = self._connection.execute(_statement(query, order, descending), parameters)
        rows: list[list[Any]] = json.loads(found)
        return rows


@cache
def _statement(query: str, order: str = "id", descending: bool = False) -> str:
    """A query of listing.sql, with its fragments and the words of this order filled in."""

    def fragment(name: str, **words: str) -> str:
        return SQL[name].format(**words).removesuffix(";")

    words = _ORDERS[order]._asdict()
    if descending:
        words |= {"beyond": "<", "direction": "DESC"}
    else:
        words |= {"beyond": ">", "direction": "ASC"}
    words["matches"] = fragment("matches", names_index="NOT INDEXED")
    words["matches_by_name"] = fragment("matches", names_index="INDEXED BY names_in_order")
    for name in ("groups", "row_of_job", "is_named", "is_chosen", "is_in_groups", "is_wanted", "rest_of_group"):
        words[name] = fragment(name, **words)
    return SQL[query].format(**words)
