"""What is kept of one block of jobs, and how it is made."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

import msgspec
from msgspec.structs import replace

from jsim_provider.batch.job import STARTED, Job
from jsim_provider.batch.site import is_plain
from jsim_provider.batch.spec import JobSpec
from jsim_provider.cim.provider import Provider
from jsim_provider.cimxml.columns import Column, render, slots
from jsim_provider.engine import Block, Caller, Engine, as_seen_by
from jsim_provider.providers.job_columns import SUBMITTED

_SEES_ALL = Caller("", "administrator")
_SEES_NOTHING_PRIVATE = Caller("", "viewer")
_LARGEST_SPEC_BYTES = 16 * 1024  # a command may have megabytes, and a whole block is made in one turn


class View(msgspec.Struct, frozen=True, array_like=True):
    """The jobs as one audience sees them."""

    columns: dict[str, Column]  # by slot
    # Sets of row numbers. The jobs of each wait for one reason, which can change while they do not.
    waiting: list[bytes]


class Rendering(msgspec.Struct, frozen=True, array_like=True):
    """It holds for each job whose stored record is still the one in `records`."""

    records: bytes
    ids: list[int]  # by row number. A job that must be encoded as it is read has no row.
    owners: list[str]
    private: View  # for those who may control the job
    public: View  # for all others; it has only the columns that differ


def render_block(provider: Provider[Job], engine: Engine, block: Block) -> Rendering:
    """Of all the block's jobs, whatever filter found it."""
    jobs = _lasting(engine.jobs.load(_SEES_ALL, block, block.all_ids()).values())
    if not jobs:
        return Rendering(block.records, [], [], View({}, []), View({}, []))
    masked = [as_seen_by(_SEES_NOTHING_PRIVATE, job) for job in jobs]
    are_alike = _are_submitted_alike(jobs)
    private, public = {}, {}
    for name, slot in slots(provider).items():
        count = len(jobs)
        if are_alike and name in SUBMITTED:
            count = 1  # a column of one value holds for any number of rows
        values = list(map(slot.read, jobs[:count]))
        masked_values = list(map(slot.read, masked[:count]))
        private[name] = render(slot, values)
        if masked_values != values:
            public[name] = render(slot, masked_values)
    return Rendering(
        records=block.records,
        ids=[job.id for job in jobs],
        owners=[job.owner for job in jobs],
        private=View(private, _waiting_alike(engine, jobs)),
        public=View(public, _waiting_alike(engine, masked)),
    )


def _are_submitted_alike(jobs: list[Job]) -> bool:
    first = jobs[0]
    spec = first.spec
    return all(job.submission is first.submission and job.spec is spec for job in jobs)


def _lasting(jobs: Iterable[Job]) -> list[Job]:
    """Those that look the same for as long as their records do, but for why they wait."""
    kept = []
    spec, is_fit = None, False
    for job in jobs:
        if job.spec is not spec:
            spec = job.spec
            is_fit = _can_be_kept(spec)
        if is_fit and job.state not in STARTED:  # a started job's usage grows
            kept.append(job)
    return kept


def _can_be_kept(spec: JobSpec) -> bool:
    if (spec.stdout or spec.stderr) and not is_plain(spec):  # the site's settings and home folders say where those are
        return False
    return len(msgspec.msgpack.encode(replace(spec, environment=()))) <= _LARGEST_SPEC_BYTES


def _waiting_alike(engine: Engine, jobs: list[Job]) -> list[bytes]:
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for row, job in enumerate(jobs):
        groups[engine.jobs.reason_key(job)].append(row)
    groups.pop(None, None)
    return list(map(bytes, groups.values()))
