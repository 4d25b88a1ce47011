"""The jobs that a request from the list acts on: those that are ticked, or all that match its filter."""

from collections.abc import Iterator, Mapping

from jsim_provider.batch.notation import Target
from jsim_provider.batch.spans import merged, parse_span
from jsim_provider.engine import JobFilter
from jsim_provider.errors import InvalidError
from jsim_provider.host.pace import rest
from jsim_provider.web.listing import PAGE_SIZE, job_filter
from jsim_provider.web.visit import Visit

_BLOCKS_A_TURN = 4


async def matching_spans(visit: Visit, wanted: JobFilter) -> list[range]:
    """The IDs of the wanted jobs that the caller may control."""
    visit.caller.require_submitter()
    if not visit.caller.is_administrator:
        own = frozenset({visit.caller.name})
        wanted = wanted._replace(owners=own & (wanted.owners or own))
    spans: list[range] = []
    for number, block in enumerate(visit.engine.jobs.blocks(wanted), 1):
        spans[-1:] = merged([*spans[-1:], *(range(job_id, job_id + 1) for job_id in block.ids)])
        if number % _BLOCKS_A_TURN == 0:
            await rest()
    return spans


async def chosen_targets(visit: Visit, form: Mapping[str, str]) -> list[Target]:
    """In order of ID. The form has ticks as `job`, or else the `spans` of all that matched when they were chosen."""
    if form.get("spans"):
        return await _in_spans(visit, merged(map(parse_span, form["spans"].split(","))))
    targets = []
    for text in form.get("job", "").split(maxsplit=PAGE_SIZE):
        targets += await _matching_part(visit, Target.parse(text), form)
    if not targets:
        raise InvalidError("Choose at least one job")
    return sorted(targets)


async def _matching_part(visit: Visit, target: Target, form: Mapping[str, str]) -> list[Target]:
    """An array's row in a filtered list stands only for those of its jobs that match."""
    shown = {"state": form.get("shown_state", ""), "queue": form.get("shown_queue", "")}
    if not target.whole_array or not any(shown.values()):
        return [target]
    ids = visit.engine.jobs.require_array(target.id).job_ids
    return await _in_spans(visit, await matching_spans(visit, job_filter(shown)._replace(ids=ids)))


async def _in_spans(visit: Visit, spans: list[range]) -> list[Target]:
    """An array that lies wholly within a span is one target. Jobs that have been deleted meanwhile are left out."""
    targets: list[Target] = []
    for number, found in enumerate(_by_block(visit, spans), 1):
        targets += found
        if number % _BLOCKS_A_TURN == 0:
            await rest()
    return targets


def _by_block(visit: Visit, spans: list[range]) -> Iterator[list[Target]]:
    for span in spans:
        covered_to = 0  # the last job of the latest whole array
        for block in visit.engine.jobs.blocks(JobFilter(ids=span)):
            found = []
            for job_id in block.ids:
                if job_id <= covered_to:
                    continue
                array = visit.engine.jobs.array(job_id)
                if array and array.job_ids[-1] in span:
                    covered_to = array.job_ids[-1]
                found.append(Target(job_id, whole_array=job_id <= covered_to))
            yield found
