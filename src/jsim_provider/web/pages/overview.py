"""The page to leave open: load now and over time, the queues, and the latest jobs."""

import time
from collections import Counter
from datetime import datetime

from jsim_provider.batch.job import FINISHED, State
from jsim_provider.engine.listing import Filter
from jsim_provider.engine.trends import SPANS, STEPS
from jsim_provider.errors import InvalidError
from jsim_provider.web.chart import plot
from jsim_provider.web.replies import Reply, done
from jsim_provider.web.visit import Visit

_LATEST_JOBS = 6
_DAY = 86400


async def show(visit: Visit) -> Reply:
    engine, span = visit.engine, visit.number("span") or SPANS[0]
    if span not in SPANS:
        raise InvalidError(f"The chart's span is one of {', '.join(map(str, SPANS))} seconds")
    running = await engine.listing.page(
        visit.caller, Filter(frozenset({State.RUNNING})), _LATEST_JOBS, "changed", False
    )
    finished = await engine.listing.page(visit.caller, Filter(FINISHED), _LATEST_JOBS, "changed")
    history, resources = engine.trends.history(span, time.time()), engine.core.system.resources
    counts: Counter[str] = Counter()
    for (state, _, _), size in engine.listing.sizes().items():
        counts[state.name.lower()] += size
    clock = "%a %H:%M" if span >= _DAY else "%H:%M"
    return visit.page(
        "overview",
        queues=engine.queues.all(),
        counts=counts,
        resources=resources,
        undelivered=visit.parts.services.outbox.undelivered,
        running=running.jobs,
        finished=finished.jobs,
        spans=SPANS,
        span=span,
        step=span / STEPS,
        ticks=[datetime.fromtimestamp(moment, visit.zone).strftime(clock) for moment, _ in history[:: STEPS // 5]],
        plots={
            "running": plot([load.running if load else None for _, load in history], resources.total[0]),
            "waiting": plot([load.waiting if load else None for _, load in history]),
        },
    )


async def drain(visit: Visit) -> Reply:
    draining = bool((await visit.form()).get("draining"))
    await visit.engine.maintenance.set_draining(visit.caller, draining)
    return done("No job will start until the drain is ended" if draining else "Jobs start again")
