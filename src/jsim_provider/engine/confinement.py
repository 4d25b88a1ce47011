"""What a job asked to be held to, which only those who may manage it get to know."""

from jsim_provider.batch.job import Job
from jsim_provider.batch.network import Rules, default_rules
from jsim_provider.batch.notation import Target
from jsim_provider.engine.access import Caller
from jsim_provider.engine.engine import Engine
from jsim_provider.errors import InvalidError


def managed_job(engine: Engine, caller: Caller, target: Target) -> Job:
    if target.whole_array:
        raise InvalidError("Name one job, not an array")
    job = engine.jobs.require(target.id)
    caller.towards(job.submission).require_manager(job.owner, str(target))
    return job


def rules_from_queue(engine: Engine, job: Job) -> Rules | None:
    """By the policy of today. A finished job's queue may be gone."""
    run_queue = engine.core.system.job_table.run_queues.get(job.queue)
    return default_rules(job.spec, run_queue.queue) if run_queue else None
