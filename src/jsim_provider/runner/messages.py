"""What passes between the server and a runner: messages on a socket, and the runner's record on disk.

Both are marshalled plain values. A runner may be older than the server that adopts it, so a reader
of a dictionary must not need a key that was added later.
"""

import marshal
import os
from collections.abc import Iterator
from typing import Any, NotRequired, TypedDict

from jsim_provider.formats.status_codes import Code

_MARSHAL_VERSION = 4
_LENGTH_BYTES = 4
# The file has its size from the start, so that a full disk can't keep a result from being written.
RECORD_SIZE = 4096
RECORDS_A_RUNNER = 16  # each stays until its result is in the store, and the runner need not wait for that
MARKER_VARIABLE = b"JSIM_LAUNCH_ID"
THROUGH_SHELL = (b"/bin/sh", b"-c", b'exec "$0" "$@"')  # for a script without `#!`, as execvp(3) does
MAX_PROBLEM_LENGTH = 700  # keeps the record within its size, at four bytes a character
# The messages that a runner passes to the method of this name of its job.
JOB_VERBS = ("pause", "resume", "stop", "park", "checkpoint", "depart", "set_reserve", "signal", "set_wall_limit")

# The fields of a `batch.causes.Cause`. A runner passes on those that it was given without reading them.
PlainCause = tuple[Any, ...]


def plain_cause(code: Code, *public: str, private: str | None = None) -> PlainCause:
    """A cause that arises in the runner."""
    if private is not None:
        private = private[:MAX_PROBLEM_LENGTH].encode(errors="replace").decode()
    return code.value, public, private


class Firewall(TypedDict):
    """The commands and settings that connect a job's network namespace to what its rules allow."""

    nft: str  # the programs' paths
    ip: str
    slirp: list[str]
    rules: str  # for nft
    routes: str  # for ip
    sysctls: dict[str, str]  # below /proc/sys/net
    pings: NotRequired[list[int]]  # the IP versions in which some may go out


class Confinement(TypedDict):
    """The container to make for a job."""

    namespaces: list[str]  # as in /proc/PID/ns
    firewall: Firewall | None
    cgroups: dict[str, dict[str, str]]  # each folder to make, and what to write in it


class CheckpointPlan(TypedDict):
    """How and when a job's checkpoints are taken, and how often it may go on from one."""

    folder: str
    criu: str | None  # its path; None for the signal protocol
    initiators: list[str]
    period: int | None
    incremental: bool
    timeout: float
    max_restarts: int


class Launch(TypedDict):
    """All that a runner is told of an attempt. It looks nothing up itself."""

    key: tuple[int, int]  # job and attempt
    slot: NotRequired[int]  # which of its records the runner is to use
    argv: list[bytes]
    environment: dict[bytes, bytes]
    directory: bytes
    identity: tuple[int, int, list[int]] | None  # user, group and further groups, if not the runner's own
    limits: list[tuple[int, int, int]]  # for setrlimit
    soft_limits: tuple[tuple[int, int], ...]  # the submitter's, to be cut down to the hard limits
    niceness: int
    umask: int
    job_limits: list[tuple[int, int]]  # the job's own, which only lower the owner's
    redirections: dict[int, bytes]  # files for descriptors 0, 1 and 2
    appends: bool  # to those files, in place of emptying them first
    output: list[str]
    wall: tuple[float, PlainCause] | None  # each limit comes with the cause to report
    cpu: tuple[float, PlainCause] | None
    memory: tuple[int, PlainCause] | None
    max_output: tuple[int, PlainCause]  # bytes, of both streams together
    disk_reserve: int  # the bytes that output must leave free
    warning: tuple[int, float] | None  # a signal, and the wall seconds at which to send it
    grace: float
    linger: float  # the seconds that what the program leaves running has to finish by itself
    options: dict[str, Any]  # those that the job gives and the table marks `is_for_runner`, by keyword
    daemon_socket: str | None  # where the daemon is to listen, if users may connect to the running job
    confinement: NotRequired[Confinement | None]  # these two come together, or not at all
    checkpoints: NotRequired[CheckpointPlan | None]


class Record(TypedDict):
    """A job that a runner was given. It is written before the job starts."""

    key: tuple[int, int]
    marker: bytes
    started_at: float
    reaped_cpu: float
    peak_memory: int | None
    leader: NotRequired[tuple[int, int]]  # process ID and start time
    cgroups: NotRequired[list[str]]
    checkpoint_news: NotRequired[tuple[str, str | None]]  # the latest, and its private part
    is_stalled: NotRequired[bool]  # its output waits for room on the disk
    outcome: NotRequired[tuple[Any, ...]]  # the fields of an Outcome


def pack(*message: Any) -> bytes:
    """A verb and its arguments as bytes, with their length in front."""
    body = marshal.dumps(message, _MARSHAL_VERSION)
    return len(body).to_bytes(_LENGTH_BYTES) + body


def unpack(buffer: bytearray) -> Iterator[tuple[Any, ...]]:
    """Take the whole messages off the front of the buffer."""
    while len(buffer) >= _LENGTH_BYTES:
        end = _LENGTH_BYTES + int.from_bytes(buffer[:_LENGTH_BYTES])
        if len(buffer) < end:
            return
        message = marshal.loads(buffer[_LENGTH_BYTES:end])
        del buffer[:end]
        yield message


def read_record(path: str, slot: int) -> Record | None:
    """None if no job has used it."""
    try:
        record: Record = next(unpack(bytearray(_read_slot(path, slot))))[0]
    except (FileNotFoundError, StopIteration, EOFError, ValueError, TypeError):
        return None
    return record


def _read_slot(path: str, slot: int) -> bytes:
    file = os.open(path, os.O_RDONLY)
    try:
        earlier = None  # a read that meets the runner's write may get a part of each version
        while True:
            content = os.pread(file, RECORD_SIZE, slot * RECORD_SIZE)
            if content == earlier:
                return content
            earlier = content
    finally:
        os.close(file)
