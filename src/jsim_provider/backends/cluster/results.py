"""Taking an attempt's output, usage and outcome from its folder in the spool."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from jsim_provider.backends.attempt import disk_reserve, output_limit, without_last_output
from jsim_provider.backends.cluster.handover import Handover
from jsim_provider.backends.cluster.owners_files import copy_new_bytes, read_short, was_claimed
from jsim_provider.backends.cluster.supervisor import REMOVED
from jsim_provider.backends.guard import CAUSE, LEFTOVERS, USAGE, Measured, cause_of, parse_leftovers
from jsim_provider.backends.protocol import STREAMS, BackendContext
from jsim_provider.backends.script import RECORD
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import Outcome
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.disk import NO_ROOM


async def copy_output(attempt: Handover, context: BackendContext, *, sync: bool = False) -> dict[str, int]:
    """Bring the server's copies up to date, and give each stream's size. Raises OSError if the disk has no room."""
    job = attempt.order.job
    target = partial(context.folder.output_file, job.id, job.attempt)
    # The guard runs as the owner, so the disk here can't rely on it.
    most = output_limit(context.config)[0] + 1

    def copy() -> dict[str, int]:
        copy_stream = partial(copy_new_bytes, most=most, reserve=disk_reserve(context.config), sync=sync)
        return {name: copy_stream(attempt.folder / name, target(name)) for name in STREAMS}

    async with attempt.copying:
        return await asyncio.to_thread(copy)


def measure(attempts: Sequence[Handover]) -> None:
    """Read what each guard last noted of its attempt's usage. It waits for the disk."""
    for attempt in attempts:
        with suppress(OSError):
            attempt.measured = _read_usage(attempt.folder)


def _read_usage(folder: Path) -> Measured:
    return Measured.parse(read_short(folder / USAGE) or b"")


def unclaimed(attempts: Sequence[Handover]) -> set[Handover]:
    """Those that no node has begun. It waits for the disk."""
    return {attempt for attempt in attempts if not was_claimed(attempt.folder)}


class Traces(NamedTuple):
    """What an attempt has left in its folder, apart from its output."""

    has_folder: bool = False  # a member that never started has none
    record: bytes | None = None
    halted_by: bytes = b""
    was_removed: bool = False
    leftovers: bytes = b""
    measured: Measured = Measured()


def read_traces(folder: Path) -> Traces:
    """It waits for the disk."""
    try:
        folder.lstat()
    except FileNotFoundError:
        return Traces()
    return Traces(
        has_folder=True,
        record=read_short(folder / RECORD),
        halted_by=read_short(folder / CAUSE) or b"",
        was_removed=read_short(folder / REMOVED) is not None,
        leftovers=read_short(folder / LEFTOVERS) or b"",
        measured=_read_usage(folder),
    )


def read_all_traces(attempts: Sequence[Handover]) -> dict[Handover, Traces]:
    """Of those whose folders can be read. It waits for the disk."""
    found = {}
    for attempt in attempts:
        with suppress(OSError):
            found[attempt] = read_traces(attempt.folder)
    return found


async def collect_outcome(
    attempt: Handover, context: BackendContext, traces: Traces, *, now: float, title: str
) -> Outcome:
    """How an attempt ended, once its output is on the server's disk. After an OSError it may be repeated."""
    config = context.config
    broken_limit = cause_of(traces.halted_by.decode(errors="replace").strip(), attempt.order, config)
    stop_cause = attempt.cause or broken_limit
    sizes: dict[str, int] = {}
    is_output_cut = False
    try:
        if traces.has_folder:
            sizes = await copy_output(attempt, context, sync=True)
    except OSError as error:
        if error.errno not in NO_ROOM or stop_cause is None:
            raise
        is_output_cut = True
    most, flood_cause = output_limit(config)
    if sum(sizes.values()) > most:
        broken_limit = flood_cause
    vanished = f"It left {title} without a result: it was removed there, or its node does not share the spool folder"
    unexplained = Cause(Code.ENDED_BY_BACKEND, (vanished,))
    outcome = attempt.outcome(traces.record, broken_limit, now, unexplained)
    if outcome.cause is None and traces.was_removed:
        outcome = replace(outcome, cause=Cause(Code.ENDED_BY_BACKEND, (f"{title} ended it before it had finished",)))
    if stop_cause and is_output_cut:
        outcome = without_last_output(outcome, stop_cause)
    return replace(outcome, leftovers=parse_leftovers(traces.leftovers))
