"""The associations that have jobs at an end. Jobs are many, so each goes through an index."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, cast

from jsim_provider.batch.job import STARTED, Job
from jsim_provider.batch.spec import Dependency
from jsim_provider.cim.association import Pair
from jsim_provider.cim.provider import Page, Request, Required, Scan, Values
from jsim_provider.engine import Block, JobFilter, Site
from jsim_provider.providers.base import EngineAssociation
from jsim_provider.providers.host import FarHost, serves
from jsim_provider.providers.job_names import write_links
from jsim_provider.providers.jobs import JobProvider


class JobAssociation(EngineAssociation):
    """Some element, then its jobs."""

    def jobs_of(self, first: Any) -> list[JobFilter]:
        """Filters that together find the element's jobs, and none twice."""
        raise NotImplementedError

    def partners(self, request: Request, side: int, row: Any) -> list[Scan]:
        """An element's jobs through the indexes; a job's elements by asking `joins` of each."""
        if side == 1:
            return super().partners(request, side, row)
        return [cast(JobProvider, self.ends[1]).selected(request, wanted) for wanted in self.jobs_of(row)]


class OwningQueueProvider(JobAssociation):
    """A queue, then a job that it holds."""

    def columns(self) -> Mapping[str, Any]:
        """With the job's place in the queue."""
        return {**super().columns(), "QueuePosition": lambda pair: self.engine.jobs.position(pair[1].id)}

    def links(self, request: Request, side: int, row: Any) -> list[Scan]:
        """A queue's links show little but its jobs' keys, so they are written without loading those jobs."""
        if side == 1:
            return super().links(request, side, row)
        return [partial(self._pages_of_queue, request, row, wanted) for wanted in self.jobs_of(row)]

    def _pages_of_queue(self, request: Request, queue: Any, wanted: JobFilter, after: int | None) -> Iterator[Page]:
        jobs = self.engine.jobs

        def load(block: Block) -> dict[int, Pair]:
            return {job_id: (queue, job) for job_id, job in jobs.load(request.caller, block).items()}

        for block in jobs.blocks(wanted, after or 0):
            write = partial(write_links, self, queue, {"QueuePosition": jobs.position}, block)
            yield Page(self, partial(load, block), write_from_keys=write)

    def jobs_of(self, first: Any) -> list[JobFilter]:
        """Finished ones too."""
        return [JobFilter(queues=frozenset({first.settings.name}))]

    def partners(self, request: Request, side: int, row: Any) -> list[Scan]:
        """A job names its queue, so the queues need no search."""
        if side == 0:
            return super().partners(request, side, row)
        return [self.ends[0].scan_of(lambda: self.ends[0].get(request, {"Name": row.queue}))]


class ServicingJobProvider(JobAssociation):
    """An operating system (None is this host's), then a job that has processes there."""

    def jobs_of(self, first: FarHost | None) -> list[JobFilter]:
        """Only started jobs, which are all in memory."""
        queues = [view.settings for view in self.engine.queues.all() if serves(self.engine, first, view.settings)]
        started = (job for queue in queues for job in self.engine.queues.started_in(queue.name))
        return [JobFilter(ids=frozenset(job.id for job in started if self.joins(first, job)))]

    def joins(self, first: FarHost | None, second: Job) -> bool:
        """A job that was handed to another host counts once it runs there; on several nodes, for the first."""
        queue, where = self.engine.queues.get(second.queue), second.where
        if not (queue and second.state in STARTED and serves(self.engine, first, queue.settings)):
            return False
        if isinstance(first, Site):
            return bool(where and where.site == first.name and where.running_since)
        return first is None or bool(where and where.host == first.name and where.running_since)


def _dependency_on(antecedent: Job, dependent: Job) -> Dependency | None:
    for each in dependent.spec.after:
        awaited = antecedent.id
        if each.whole_array:
            awaited = antecedent.submission.id
        if each.target == awaited:
            return each
    return None


def _condition(pair: Pair) -> str | None:
    dependency = _dependency_on(*pair)
    if dependency is None:
        return None
    return dependency.condition


class JobDependencyProvider(JobAssociation):
    """A job, then one that follows it. Following an array is following each of its jobs."""

    def columns(self) -> Mapping[str, Any]:
        """With how the first must end for the second to start."""
        return {**super().columns(), "Condition": _condition}

    def jobs_of(self, first: Job) -> list[JobFilter]:
        """Those that follow the job or its array."""
        return [JobFilter(ids=ids) for ids in self.engine.jobs.dependents(first)]

    def partners(self, request: Request, side: int, row: Job) -> list[Scan]:
        """The jobs that follow this one, or those that it follows."""
        if side == 0:
            return super().partners(request, side, row)
        return [cast(JobProvider, self.ends[0]).selected(request, JobFilter(ids=ids)) for ids in self._awaited(row)]

    def _awaited(self, job: Job) -> list[range]:
        """In order, without overlaps."""
        spans: list[range] = []
        for target, is_single in sorted({(each.target, not each.whole_array) for each in job.spec.after}):
            if spans and target in spans[-1]:
                continue
            if is_single:
                spans.append(range(target, target + 1))
                continue
            array = self.engine.jobs.array(target)
            if array:
                spans.append(array.job_ids)
        return spans

    def get(self, request: Request, keys: Values) -> Iterable[Pair]:
        """The pair, if the second follows the first."""
        pair = tuple(keys[role].row for role in self.roles)
        if all(isinstance(each, Job) for each in pair) and _dependency_on(*pair):
            return [pair]
        return []

    def scans(self, request: Request, required: Required) -> list[Scan]:
        """Every pair, in order of the job that follows."""
        return [partial(self._all_pages, request)]

    def _all_pages(self, request: Request, after: tuple[int, int] | None) -> Iterator[Page]:
        def load(dependent: Job, page: Page) -> dict[tuple[int, int], Pair]:
            return {(dependent.id, number): (job, dependent) for number, job in page.load().items()}

        start, last_antecedent = after or (1, None)
        number = self.engine.jobs.next_dependent(start)
        while number is not None:
            if number != start:
                last_antecedent = None
            dependent = self.engine.jobs.get(request.caller, number)
            if dependent:
                for scan in self.partners(request, 1, dependent):
                    for page in scan(last_antecedent):
                        yield Page(self, partial(load, dependent, page))
            number = self.engine.jobs.next_dependent(number + 1)
