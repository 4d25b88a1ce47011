"""The page to leave open: load now and over time, the queues, and the latest jobs."""

import time
from collections import Counter
from datetime import datetime

from starlette.responses import Response

from jsim_provider.batch.job import FINISHED, Job, State
from jsim_provider.engine import SPANS, STEPS, JobFilter, Load
from jsim_provider.errors import InvalidError
from jsim_provider.web.chart import plot
from jsim_provider.web.replies import done
from jsim_provider.web.visit import Visit

_LATEST_JOBS = 6
_DAY = 86400


def _series(history: list[tuple[float, Load | None]]) -> tuple[list[int | None], list[int | None]]:
    """The running and the waiting jobs of each step. None is for a step in which no server ran."""
    running: list[int | None] = []
    waiting: list[int | None] = []
    for _, load in history:
        if load is None:
            running.append(None)
            waiting.append(None)
        else:
            running.append(load.running)
            waiting.append(load.waiting)
    return running, waiting


def _gpus(visit: Visit) -> list[tuple[str, Job | None]]:
    """Each of the host's, with the job that holds it."""
    gpus = []
    for use in visit.engine.maintenance.gpus():
        job = None
        if use.job_id:
            job = visit.engine.jobs.get(visit.caller, use.job_id)
        gpus.append((use.gpu, job))
    return gpus


async def show(visit: Visit) -> Response:
    """The overview, with a chart over the span that the query names."""
    engine, span = visit.engine, visit.number("span") or SPANS[0]
    if span not in SPANS:
        raise InvalidError(f"The chart's span is one of {', '.join(map(str, SPANS))} seconds")
    running = await engine.jobs.page(
        visit.caller, JobFilter(frozenset({State.RUNNING})), _LATEST_JOBS, "changed", False
    )
    finished = await engine.jobs.page(visit.caller, JobFilter(FINISHED), _LATEST_JOBS, "changed")
    history, resources = engine.trends.history(span, time.time()), engine.maintenance.resources
    counts: Counter[str] = Counter()
    for (state, _, _), size in engine.jobs.counts().items():
        counts[state.name.lower()] += size
    clock = "%H:%M"
    if span >= _DAY:
        clock = "%a %H:%M"
    running_counts, waiting_counts = _series(history)
    return visit.page(
        "overview",
        queues=engine.queues.all(),
        counts=counts,
        resources=resources,
        gpus=_gpus(visit),
        undelivered=engine.outbox.undelivered,
        running=running.jobs,
        finished=finished.jobs,
        spans=SPANS,
        span=span,
        step=span / STEPS,
        ticks=[datetime.fromtimestamp(moment, visit.zone).strftime(clock) for moment, _ in history[:: STEPS // 5]],
        plots={
            "running": plot(running_counts, resources.total[0]),
            "waiting": plot(waiting_counts),
        },
    )


async def drain(visit: Visit) -> Response:
    """Start or end a drain, as the form says."""
    draining = bool((await visit.form()).get("draining"))
    await visit.engine.maintenance.set_draining(visit.caller, draining)
    if draining:
        return done("No job will start until the drain is ended")
    return done("Jobs start again")
