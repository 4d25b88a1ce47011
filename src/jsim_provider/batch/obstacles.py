"""What keeps a job waiting, and so which waiting state it is in."""

import math
from zoneinfo import ZoneInfo

from jsim_provider.batch.calendar import time_zone, window_state
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.dependencies import Dependencies
from jsim_provider.batch.job import STARTED, Job, State
from jsim_provider.batch.job_table import JobTable
from jsim_provider.batch.placement import Hosts
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.states import (
    Dependent,
    Held,
    Pending,
    Throttled,
    Timed,
    Unfit,
    WaitingPhase,
)
from jsim_provider.formats.status_codes import Code

RECHECK_SECONDS = 2  # of unmet requirements; longer for each job of a large array


class Obstacles:
    """It only judges, and changes no job."""

    def __init__(self, job_table: JobTable, dependencies: Dependencies, hosts: Hosts, zone: ZoneInfo) -> None:
        self._job_table = job_table
        self._dependencies = dependencies
        self._hosts = hosts
        self._zone = zone
        self.of_owners: dict[str, str] = {}  # why none of a user's jobs may start

    def waiting_phase(self, job: Job, now: float, *, is_held: bool, not_before: float | None) -> WaitingPhase:
        """The waiting state that names the job's first obstacle."""
        is_open, changes_at = self.window(job, now)
        wake_at = timer_for(changes_at)
        if is_held:
            return Held(wake_at, not_before)
        if job.submission.id in self._dependencies.unmet:
            return Dependent(wake_at, not_before)
        if not_before is not None and not_before > now:
            return Timed(min(not_before, job.spec.deadline or math.inf), not_before)
        if not is_open:
            return Timed(wake_at, not_before)
        too_large = self.too_large(job)
        if too_large:
            return Unfit(wake_at, not_before, obstacle=Cause(Code.REQUIREMENTS, private=too_large))
        if job.owner in self.of_owners:
            return Unfit(wake_at, not_before, obstacle=Cause(Code.STORAGE, private=self.of_owners[job.owner]))
        if self._lacks_room_in_array(job):
            return Throttled(wake_at, not_before)
        queue = self._job_table.run_queues[job.queue].queue
        unmet = queue.judges_hosts_for(job.spec) and self._hosts.obstacle(job, queue)
        if unmet:
            recheck_at = min(changes_at, now + RECHECK_SECONDS + job.submission.count / 200)
            return Unfit(recheck_at, not_before, obstacle=Cause(Code.REQUIREMENTS, private=unmet))
        return Pending(wake_at, not_before)

    def _lacks_room_in_array(self, job: Job) -> bool:
        tally = self._job_table.arrays.get(job.submission.id)
        if tally is None or tally.has_room:
            return False
        has_its_room = job.state is State.PENDING or job.state in STARTED
        return not has_its_room

    def too_large(self, job: Job) -> str | None:
        """Why the job can't run on this host, after a restart with fewer resources."""
        if not self._job_table.run_queues[job.queue].queue.is_local:
            return None
        return self._job_table.resources.never_fits(job.spec)

    def window(self, job: Job, now: float) -> tuple[bool, float]:
        """Whether the job may run at this hour, and when that or its deadline next matters."""
        spec = job.spec
        is_open = True
        changes_at = math.inf
        if spec.windows:
            is_open, changes_at = window_state(spec.windows, self.zone_of(spec), now)
        if spec.deadline is not None:
            changes_at = min(changes_at, spec.deadline)
        return is_open, changes_at

    def zone_of(self, spec: JobSpec) -> ZoneInfo:
        """The time zone of a job's windows."""
        if spec.time_zone:
            return time_zone(spec.time_zone)
        return self._zone


def timer_for(moment: float) -> float | None:
    """As a job's `wake_at` has it."""
    if moment == math.inf:
        return None
    return moment
