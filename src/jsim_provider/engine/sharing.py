"""Sharing the host between users: who may use a queue, who goes next, and recent use across a restart."""

import grp
import math
from contextlib import suppress
from typing import NamedTuple

from jsim_provider.batch.job import Job, State
from jsim_provider.batch.job_table import Change
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.shares import RecentUse, Share
from jsim_provider.engine.core import Core
from jsim_provider.errors import DeniedError, InvalidError
from jsim_provider.host.unix_users import unix_user

_KIND = "recent use"
_SAVE_SECONDS = 60
_GROUP_SIGN = "@"


def check_allowed_users(queue: Queue) -> None:
    """Refuse a list that names a group which this host lacks, for that would silently shut its members out."""
    for entry in queue.allowed_users:
        if not entry.strip():
            raise InvalidError("An allowed user is a name, or @ and a group's name", field="allowed_users")
        if entry.startswith(_GROUP_SIGN) and _group_id(entry) is None:
            raise InvalidError(f"This host has no group {entry[1:80]!r}", field="allowed_users")


def require_allowed(owner: str, queue: Queue) -> None:
    """Refuse a job of this user's, whoever asks, unless the queue is open to all, to them or to a group of theirs."""
    if not queue.allowed_users or owner in queue.allowed_users:
        return
    user = unix_user(owner)
    groups = {_group_id(entry) for entry in queue.allowed_users if entry.startswith(_GROUP_SIGN)}
    if groups.isdisjoint({user.gid, *user.groups}):
        raise DeniedError(f"Queue {queue.name!r} is only for {', '.join(queue.allowed_users)}", field="queue")


def _group_id(entry: str) -> int | None:
    with suppress(KeyError, ValueError):
        return grp.getgrnam(entry.removeprefix(_GROUP_SIGN)).gr_gid
    return None


class Contender(NamedTuple):
    """A user's next job, with the share that gives it its place. There is none in a queue of another system."""

    job: Job
    share: Share | None


class Sharing:
    """Saves each user's recent use, once a minute while jobs change and as the server stops."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._shares = core.system.job_table.user_shares
        self._shares.half_life = core.config.jobs.use_half_life
        for stored in core.store.documents(_KIND, dict[str, RecentUse]):
            self._shares.recent |= stored
        self._saved_at = -math.inf
        core.events.on_change.append(self._save_if_due)

    def _save_if_due(self, changes: list[Change]) -> None:
        if self._core.clock.monotonic() >= self._saved_at + _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        """Into the open transaction."""
        if not self._shares.recent:
            return
        self._saved_at = self._core.clock.monotonic()
        self._shares.now = self._core.clock.now()
        self._core.journal.put_document(_KIND, "", self._shares.snapshot())

    def contenders(self, job: Job) -> list[Contender]:
        """The next job of each user in the queue of a pending job, in the order of their turns. Empty for others."""
        if job.state is not State.PENDING:
            return []
        run_queue = self._core.system.job_table.run_queues[job.queue]
        self._shares.now = self._core.clock.now()
        contenders = []
        for urgency in run_queue.contenders():
            next_job = self._core.system.jobs[urgency.job_id]
            share = None
            if run_queue.queue.is_local:
                share = self._shares.share(next_job.owner)
            contenders.append(Contender(next_job, share))
        return contenders
