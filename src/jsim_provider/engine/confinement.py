"""What a job asked to be held to, which only those who may manage it get to know."""

from jsim_provider.batch.notation import Target
from jsim_provider.batch.spec import JobSpec
from jsim_provider.engine.access import Caller
from jsim_provider.engine.engine import Engine
from jsim_provider.errors import InvalidError


def private_spec(engine: Engine, caller: Caller, target: Target) -> JobSpec:
    if target.whole_array:
        raise InvalidError("Name one job, not an array")
    job = engine.jobs.require(target.id)
    caller.towards(job.submission).require_manager(job.owner, str(target))
    return job.spec
