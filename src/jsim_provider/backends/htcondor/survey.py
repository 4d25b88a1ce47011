"""Everything that one HTCondor access point holds, whoever submitted it."""

import time

from typing_extensions import override

from jsim_provider.backends.cluster.survey import REMEMBERED_SECONDS, Reading, Surveyor, WatchedJob, WatchedQueue
from jsim_provider.backends.htcondor.ads import HTCONDOR, Ad, condor_tools, read_ads
from jsim_provider.batch.job import FINISHED, State
from jsim_provider.config import Config

# By JobStatus
_STATES = {
    1: (State.PENDING, "Idle"),
    2: (State.RUNNING, "Running"),
    3: (State.CANCELLED, "Removed"),
    4: (State.SUCCEEDED, "Completed"),
    5: (State.HELD, "Held"),
    6: (State.RUNNING, "Transferring output"),
    7: (State.SUSPENDED, "Suspended"),
}
_PRIORITY_ZERO = 2**31  # HTCondor's may be negative, and CIM's may not


class _Job(Ad):
    cluster_id: int
    proc_id: int
    owner: str
    job_status: int
    job_batch_name: str | None = None
    job_prio: int = 0
    request_cpus: object = 1  # it may be an expression
    allowed_job_duration: int | None = None
    q_date: float | None = None
    job_current_start_date: float | None = None
    entered_current_status: float | None = None
    remote_host: str = ""
    last_remote_host: str = ""
    exit_code: int | None = None
    exit_signal: int | None = None


class HtcondorSurveyor(Surveyor):
    """HTCondor has no queues but the access point's one, which a job leaves for the history as it ends."""

    title = "HTCondor"

    def __init__(self, config: Config) -> None:
        self._tools = condor_tools(config)
        self._tools.find("condor_q")

    @override
    async def read(self) -> Reading:
        since = f"EnteredCurrentStatus < {int(time.time() - REMEMBERED_SECONDS)}"
        # In this order, a job that ends in between is in both answers.
        ads = await read_ads(self._tools, _Job, "condor_q", "-allusers")
        ads += await read_ads(self._tools, _Job, "condor_history", "-since", since)
        queue = WatchedQueue(HTCONDOR, HTCONDOR, "The queue of the HTCondor access point", "up")
        return Reading([queue], map(_job, ads))


def _job(ad: _Job) -> WatchedJob:
    state, status = _STATES.get(ad.job_status, (State.UNKNOWN, "Unknown"))
    job_id = f"{ad.cluster_id}.{ad.proc_id}"
    job = WatchedJob(
        cluster=HTCONDOR,
        id=job_id,
        queue=HTCONDOR,
        name=ad.job_batch_name or job_id,
        owner=ad.owner,
        state=state,
        status=status,
        priority=min(max(_PRIORITY_ZERO + ad.job_prio, 0), 2 * _PRIORITY_ZERO - 1),
        wall_seconds=ad.allowed_job_duration,
        submitted_at=ad.q_date,
    )
    if isinstance(ad.request_cpus, int):
        job = job._replace(cpus=ad.request_cpus)
    if state in (State.PENDING, State.HELD):
        return job
    host = (ad.remote_host or ad.last_remote_host).rpartition("@")[2]
    job = job._replace(started_at=ad.job_current_start_date, nodes=host or None)
    if state in FINISHED:
        job = job._replace(finished_at=ad.entered_current_status)
    if state is not State.SUCCEEDED:
        return job
    if ad.exit_code != 0:
        job = job._replace(state=State.FAILED)
    return job._replace(exit_code=ad.exit_code, signal=ad.exit_signal)
