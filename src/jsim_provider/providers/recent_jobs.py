"""The batch service's method for finding the jobs that have just finished, however long its history is."""

from jsim_provider.batch.job import FINISHED
from jsim_provider.cim.provider import Request, Values
from jsim_provider.engine import Engine, JobFilter
from jsim_provider.wire.values import timestamp

MAX_RECENT_JOBS = 1000
_JOBS_A_PAGE = 100


async def list_finished(engine: Engine, request: Request, row: str, arguments: Values) -> Values:
    """ListFinished."""
    since = int(timestamp("Since", arguments["Since"]))  # the index has whole seconds
    await engine.caught_up()
    wanted = JobFilter(states=frozenset(FINISHED))
    ids: list[str] = []
    start = None
    while len(ids) < MAX_RECENT_JOBS:
        page = await engine.jobs.page(request.caller, wanted, _JOBS_A_PAGE, order="changed", start=start)
        recent = [str(job.id) for job in page.jobs if job.changed_at >= since]
        ids += recent
        start = page.later
        if start is None or len(recent) < len(page.jobs):
            return {"JobIDs": ids, "IsComplete": True}
    return {"JobIDs": ids, "IsComplete": False}
