"""The client's calls that change jobs."""

from typing import Any, Unpack

from jsim_provider.client.calls import SERVICE, Calls, batches
from jsim_provider.client.records import Controlled, JobID, JobIDs, JobOptions
from jsim_provider.client.translation import id_of, ids_of, require_known, to_cim
from jsim_provider.errors import JsimError
from jsim_provider.options.lookup import CHANGEABLE_OPTIONS
from jsim_provider.wire.status import error_for

_IDS_A_CONTROL = 1000


def _changeable(terms: JobOptions) -> dict[str, Any]:
    require_known("term that can be changed, named", terms, CHANGEABLE_OPTIONS)
    return to_cim(terms, JobOptions)


def _unless_refused(done: Controlled) -> int:
    for refusal in done.refusals:
        raise refusal
    return done.affected


class ControllingCalls(Calls):
    """A call for one job or array raises its refusal. A call for many gives the refusals, and does the rest."""

    def _control(self, job_id: JobID, action: str, **arguments: Any) -> int:
        outputs = self.connection.invoke(SERVICE, "ControlJobs", JobID=id_of(job_id), Action=action, **arguments)
        return int(outputs["Affected"])

    def control(
        self, action: str, ids: JobIDs, *, queue: str | None = None, priority: int | None = None
    ) -> list[JsimError]:
        """hold, release, suspend, resume, cancel, kill, requeue, delete, move or reprioritize. Gives the refusals."""
        return self.control_and_count(action, ids, queue=queue, priority=priority).refusals

    def control_and_count(
        self, action: str, ids: JobIDs, *, queue: str | None = None, priority: int | None = None
    ) -> Controlled:
        """As `control`, and says how many jobs it acted on."""
        return self._act_on_many("ControlJobs", ids, Action=action, QueueName=queue, Priority=priority)

    def _act_on_many(self, method: str, ids: JobIDs, **arguments: Any) -> Controlled:
        affected, total, revived = 0, 0, 0
        refusals: list[JsimError] = []
        for some in batches(ids_of(ids), _IDS_A_CONTROL):
            outputs = self.connection.invoke(SERVICE, method, JobIDs=list(some), **arguments)
            affected += outputs["Affected"]
            total += outputs["Total"]
            revived += outputs.get("Revived", 0)
            refusals += map(error_for, outputs["RefusalCodes"], outputs["Refusals"])
        return Controlled(affected, total, refusals, revived)

    def modify(self, job_id: JobID, **terms: Unpack[JobOptions]) -> int:
        """Give a waiting job, or an array's, new terms; a started one, a new wall time. Gives how many it changed."""
        return _unless_refused(self.modify_many(job_id, **terms))

    def modify_many(self, ids: JobIDs, **terms: Unpack[JobOptions]) -> Controlled:
        """As `modify`, but one refusal does not stop the others."""
        return self._act_on_many("ModifyJobs", ids, **_changeable(terms))

    def rerun(self, job_id: JobID, *, failed: bool = False, **terms: Unpack[JobOptions]) -> int:
        """Run a finished job, or an array's, again: all, or those that failed or were cancelled. Gives how many."""
        return _unless_refused(self.rerun_many(job_id, failed=failed, **terms))

    def rerun_many(self, ids: JobIDs, *, failed: bool = False, **terms: Unpack[JobOptions]) -> Controlled:
        """As `rerun`, but one refusal does not stop the others."""
        return self._act_on_many("RerunJobs", ids, FailedOnly=failed, **_changeable(terms))

    def hold(self, job_id: JobID) -> int:
        """Keep a job, or an array's waiting jobs, from starting. This and the next four give how many they took."""
        return self._control(job_id, "hold")

    def release(self, job_id: JobID) -> int:
        """Let held jobs start."""
        return self._control(job_id, "release")

    def suspend(self, job_id: JobID) -> int:
        """Stop the processes of a job, or of an array's running jobs."""
        return self._control(job_id, "suspend")

    def resume(self, job_id: JobID) -> int:
        """Let suspended jobs go on."""
        return self._control(job_id, "resume")

    def cancel(self, job_id: JobID, kill: bool = False) -> int:
        """TERM, then KILL after the grace period; or KILL at once."""
        if kill:
            return self._control(job_id, "kill")
        return self._control(job_id, "cancel")

    def checkpoint(self, job_id: JobID) -> int:
        """Save a running job's state. Gives the checkpoint's number once it is on disk."""
        return int(self.connection.invoke(SERVICE, "CheckpointJob", JobID=id_of(job_id))["Number"])

    def migrate(self, job_id: JobID, site: str) -> None:
        """Stop a forwarded job at a checkpoint, and have it go on at another of its queue's sites."""
        self.connection.invoke(SERVICE, "MigrateJob", JobID=id_of(job_id), Site=site)

    def move(self, job_id: JobID, queue: str) -> None:
        """Put a waiting job, or an array's, into another queue."""
        self._control(job_id, "move", QueueName=queue)

    def reprioritize(self, job_id: JobID, priority: int) -> None:
        """Give a job, or an array's jobs, another priority on its queue's scale."""
        self._control(job_id, "reprioritize", Priority=priority)

    def delete(self, job_id: JobID) -> None:
        """Forget a job that is not running, and its output."""
        self._control(job_id, "delete")
