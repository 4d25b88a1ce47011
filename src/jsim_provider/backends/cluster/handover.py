"""One attempt in a cluster's hands: what was last seen of it, and what to ask of the cluster next."""

import asyncio
import math
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from jsim_provider.backends.attempt import limits_of
from jsim_provider.backends.cluster.adapter import ClusterState, Control, Sighting
from jsim_provider.backends.cluster.pieces import Membership
from jsim_provider.backends.guard import Measured
from jsim_provider.backends.protocol import Order
from jsim_provider.backends.script import parse_record
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.features import is_uniform
from jsim_provider.batch.job import Outcome, RemoteStatus, State
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError
from jsim_provider.formats.status_codes import Code

ENDINGS = (Control.TERMINATE, Control.CANCEL, Control.KILL)
_PAUSING = {ClusterState.WAITING: Control.HOLD, ClusterState.RUNNING: Control.SUSPEND}
_RESUMING = {ClusterState.HELD: Control.RELEASE, ClusterState.SUSPENDED: Control.CONTINUE}


@dataclass(eq=False)
class Handover:
    """What is wanted of one attempt, beside what the cluster last showed. It does no I/O."""

    order: Order
    folder: Path
    array_folder: Path | None  # that holds `folder`, for a job that can be a member of a piece
    where: RemoteStatus
    rank: int
    turn: int  # attempts are submitted in this order
    lane: Hashable  # what keeps the cluster from taking one attempt is likely to hold for all of its lane
    guards_seconds: float = 0  # how long the guard gets to end the job, before the cluster is asked to
    terminated_at: float = math.inf
    offered: bool = False  # the system may have it, so only a listing can tell what to do
    membership: Membership | None = None  # if it was offered in a piece
    is_choosy: bool = False  # it prefers some nodes, and may be held to them
    seen: Sighting | None = None
    gone_since: float | None = None
    measured: Measured = field(default_factory=Measured)
    paused: bool = False
    # A hold that someone placed with the system's own tools stays, so resuming is done once.
    owes_resume: bool = False
    pause_unseen: bool = False  # the system has taken it, and its listings may lag
    owes_rank: bool = False
    cause: Cause | None = None  # why we end it
    kill: bool = False
    disturbed: bool = False  # an order to end it may have reached it
    ending_sent: Control | None = None
    watched: dict[str, int] = field(default_factory=dict)  # a reader waits for this stream to outgrow this size
    copying: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def is_in_array(self) -> bool:
        """Of ours."""
        return self.array_folder is not None

    @property
    def is_last_of_array(self) -> bool:
        """Whether none of its array's jobs comes after it."""
        job = self.order.job
        return job.id == job.submission.job_ids[-1]

    def goes_with(self, other: "Handover") -> bool:
        """Whether both are of one array, and ask the same of the cluster."""
        if not self.is_in_array or self.array_folder != other.array_folder:
            return False
        if (self.rank, self.order.queue) != (other.rank, other.order.queue):
            return False
        return self.order.spec is other.order.spec or _terms(self.order.spec) == _terms(other.order.spec)

    @cached_property
    def can_share_script(self) -> bool:
        """Whether its job differs from the others of its array only in its ID and index."""
        job = self.order.job
        return job.revision is None and is_uniform(job.submission.spec)

    def shares_script_with(self, before: "Handover") -> bool:
        """Whether it continues the series of the member before it."""
        job, earlier = self.order.job, before.order.job
        if (job.id, job.attempt, job.started_at) != (earlier.id + 1, earlier.attempt, earlier.started_at):
            return False
        return self.can_share_script and before.can_share_script

    @property
    def listed_folders(self) -> list[str]:
        """What `Sighting.folder` may be, as far as the spool's place does not show."""
        folders = ["/".join(self.folder.parts[-2:])]
        if self.membership:
            folders.append(f"{self.membership.piece.name}/{self.membership.number}")
        return folders

    def see(self, seen: Sighting) -> None:
        """Take in the attempt's row of the latest listing."""
        self.seen = seen
        if seen.state is ClusterState.ENDED:
            self.where = replace(self.where, host=seen.host or self.where.host, foreign_id=seen.id)
            return
        self.gone_since = None
        since = self.where.running_since or seen.running_since
        if seen.state in (ClusterState.WAITING, ClusterState.HELD):  # a node took it, and failed to start it
            since = None
        state = State.HANDED_OVER
        if since:
            state = State.RUNNING
        host = seen.host or self.where.host
        self.where = RemoteStatus(state, host=host, foreign_id=seen.id, detail=seen.detail, running_since=since)
        self.cause = self.cause or self._systems_cause()
        self.pause_unseen = self.pause_unseen and seen.state not in _RESUMING
        self.owes_resume = self.owes_resume and (seen.state in _RESUMING or self.pause_unseen)

    def next_control(self) -> Control | None:
        """What to ask of the cluster so that the job does what is wanted. None if it already does."""
        assert self.seen
        if self.cause:
            return self._next_ending()
        if self.paused:
            return _PAUSING.get(self.seen.state)
        if self.owes_resume:
            return _RESUMING.get(self.seen.state)
        return None

    def _next_ending(self) -> Control | None:
        assert self.seen
        if self.seen.state is ClusterState.STUCK:  # a cancellation can be lost while the job is being requeued
            return Control.CANCEL
        is_guards_turn = self.guards_seconds and time.monotonic() < self.terminated_at + self.guards_seconds
        wanted = Control.CANCEL
        if self.kill and self.where.running_since:
            wanted = Control.KILL
        elif is_guards_turn and self.where.running_since:
            wanted = Control.TERMINATE
        if wanted is self.ending_sent:
            return None
        return wanted

    def sent(self, wish: Control | int) -> None:
        """The system has taken a control, or a new rank."""
        if isinstance(wish, int):
            self.owes_rank = wish != self.rank
        elif wish in ENDINGS:
            self.ending_sent = wish
            self.terminated_at = min(self.terminated_at, time.monotonic())
        elif wish in _RESUMING.values():
            self.owes_resume = False
        else:
            self.pause_unseen = True

    def _systems_cause(self) -> Cause | None:
        if self.seen is None or self.seen.state not in (ClusterState.ENDED, ClusterState.STUCK):
            return None
        limit = self.seen.exceeded and getattr(limits_of(self.order), self.seen.exceeded)
        is_early = self.seen.exceeded == "wall" and self.measured.paused_seconds  # Slurm's clock runs on in a pause
        if not limit or is_early:
            return self.seen.cause
        cause: Cause = limit[1]
        return cause

    @property
    def expects_record(self) -> bool:
        """Whether it ended by itself, so that a missing record may only be slow to show on the shared disk."""
        return not (self.cause or self._systems_cause())

    def outcome(self, record: bytes | None, broken_limit: Cause | None, now: float, unexplained: Cause) -> Outcome:
        """How it ended. The cause is `unexplained` if there is no record and nobody is known to have ended it."""
        outcome = self.measured.added_to(self._outcome(record, now, unexplained))
        if broken_limit:
            return replace(outcome, cause=broken_limit)
        return outcome

    def _outcome(self, record: bytes | None, now: float, unexplained: Cause) -> Outcome:
        cause = self.cause or self._systems_cause()
        outcome = None
        if record is not None:
            try:
                outcome = parse_record(record)
            except InvalidError as error:
                unexplained = Cause(Code.ENDED_BY_BACKEND, (str(error),))
        if outcome is None:
            since = min(self.where.running_since or now, now)
            return Outcome(since, now, wall_seconds=now - since, cause=cause or unexplained, host=self.where.host)
        if not self.disturbed:
            cause = self._systems_cause()
        wall = limits_of(self.order).wall
        if not cause and outcome.signal and wall and outcome.wall_seconds - self.measured.paused_seconds >= wall[0]:
            cause = wall[1]  # the system ended it, and has forgotten why
        return replace(outcome, cause=outcome.cause or cause, host=self.where.host or outcome.host)


def _terms(spec: JobSpec) -> JobSpec:
    """The spec without what only its own script says."""
    return replace(
        spec,
        name=None,
        executable=b"",
        arguments=(),
        environment=(),
        input_line=None,
        working_directory=None,
        stdin=None,
        stdout=None,
        stderr=None,
        transfers=(),
        substitutions=(),
    )
