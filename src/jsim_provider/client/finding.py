"""The client's calls that find jobs, describe them, and wait for them."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

from jsim_provider.client.calls import SERVICE, Calls, batches
from jsim_provider.client.choosing import Span, name_test, span_of
from jsim_provider.client.connection import any_of
from jsim_provider.client.records import (
    FINISHED,
    UNFINISHED,
    Confinement,
    Job,
    JobID,
    JobIDs,
    JobWithoutState,
    Progress,
)
from jsim_provider.client.translation import cim_name, details_from, id_of, ids_of, listed, records, require_known
from jsim_provider.client.waiting import Wait
from jsim_provider.errors import NotFoundError
from jsim_provider.wire.values import format_datetime

_IDS_A_QUERY = 100
_LONGEST_RANGE_BY_ID = 5000  # a longer one is picked from a listing of all


class FindingCalls(Calls):
    """None of these changes a job."""

    def jobs(
        self,
        *ids: JobIDs,
        queue: str | None = None,
        owner: str | None = None,
        states: Sequence[str] = (),
        name: str | None = None,
        since: datetime | None = None,
        fields: Sequence[str] = Job._fields,
    ) -> list[Job]:
        """In order of ID. Fields that are not asked for are None, which makes a long list quicker.

        An ID may also be a range, `"3-7"`, or name jobs of an array by index: `"A2_3"`, `"A2_3-7"`.
        `name` is part of the name or input, in any case, or a pattern with `*` and `?`.
        `since` leaves out the jobs that had finished before then.
        """
        named = [ids_of(each) for each in ids]  # an iterator would be empty at a second try
        return self.repeatable(
            lambda: list(
                self.iter_jobs(*named, queue=queue, owner=owner, states=states, name=name, since=since, fields=fields)
            )
        )

    def iter_jobs(
        self,
        *ids: JobIDs,
        queue: str | None = None,
        owner: str | None = None,
        states: Sequence[str] = (),
        name: str | None = None,
        since: datetime | None = None,
        fields: Sequence[str] = Job._fields,
    ) -> Iterator[Job]:
        """As `jobs`, but as they arrive, so that memory does not grow with their number.

        The server cuts off a reader that stalls for its `client_timeout`: for slow work on each job, use `jobs`.
        """
        states = [state.lower() for state in listed(states)]
        fields = listed(fields)
        require_known("state", states, UNFINISHED + FINISHED)
        require_known("field", fields, Job._fields)
        conditions = []
        if queue:
            conditions.append(any_of("QueueName", [queue]))
        if owner:
            conditions.append(any_of("Owner", [owner]))
        if states:
            conditions.append(any_of("State", states))
        if since:
            conditions.append(f"(TimeCompleted IS NULL OR TimeCompleted >= '{format_datetime(since.timestamp())}')")
        fetched = list(fields)
        if ids:
            fetched.append("id")
        if name:
            fetched.append("name")
        if ids:
            found = self._select_named(ids_of(*ids), fetched, conditions)
        else:
            found = self._select(fetched, conditions)
        if name:
            is_wanted = name_test(name)
            found = (job for job in found if is_wanted(job.name))
        unasked: dict[str, Any] = dict.fromkeys(set(fetched).difference(fields))
        if unasked:
            found = (job._replace(**unasked) for job in found)
        yield from found

    def _select_named(self, ids: list[str], fields: Sequence[str], conditions: list[str]) -> Iterator[Job]:
        for is_plain, named in groupby(map(str.upper, ids), str.isdigit):
            if is_plain:
                yield from self._select_by_id(list(named), fields, conditions)
                continue
            for each in named:
                span = span_of(each)
                if span:
                    yield from self._select_span(span, fields, conditions)
                elif each.startswith("A"):
                    yield from self._select(fields, [*conditions, any_of("ArrayID", [each])])

    def _select_by_id(self, ids: list[str], fields: Sequence[str], conditions: list[str]) -> Iterator[Job]:
        for some in batches(ids, _IDS_A_QUERY):
            found = {job.id: job for job in self._select(fields, [*conditions, any_of("JobID", some)])}
            yield from filter(None, map(found.get, some))

    def _select_span(self, span: Span, fields: Sequence[str], conditions: list[str]) -> Iterator[Job]:
        numbers = span.numbers
        if span.array_id:
            indexes = f"ArrayIndex >= {numbers[0]} AND ArrayIndex <= {numbers[-1]}"
            if len(numbers) == 1:  # which the server looks up
                indexes = f"ArrayIndex = {numbers[0]}"
            return self._select(fields, [*conditions, any_of("ArrayID", [span.array_id]), indexes])
        if len(numbers) <= _LONGEST_RANGE_BY_ID:
            return self._select_by_id(list(map(str, numbers)), fields, conditions)
        return (job for job in self._select(fields, conditions) if int(job.id) in numbers)

    def _select(self, fields: Sequence[str], conditions: list[str]) -> Iterator[Job]:
        names = ", ".join(cim_name(field, Job) for field in dict.fromkeys(fields))
        query = f"SELECT {names} FROM JSIM_BatchJob"
        if conditions:
            query += " WHERE " + " AND ".join(conditions)
        jobs = records(Job, self.connection.query(query, "JSIM_BatchJob"))
        if "state" in fields or "finished_at" in fields:
            return jobs
        return map(JobWithoutState._make, jobs)

    def job(self, job_id: JobID) -> Job:
        """One job, with every field. Raises NotFoundError, for an array's ID too."""
        job_id = id_of(job_id)
        span = span_of(job_id)
        if job_id.isdigit() or (span and span.array_id and len(span.numbers) == 1):
            for found in self.jobs(job_id):
                return found
        raise NotFoundError(f"There is no job {job_id}")

    def unfinished_ids(self, owner: str | None = None) -> list[str]:
        """With one ID for each array."""
        jobs = self.iter_jobs(owner=owner, states=UNFINISHED, fields=("id", "array_id"))
        return list(dict.fromkeys(job.array_id or job.id for job in jobs))

    def details(self, job_id: JobID) -> dict[str, Any]:
        """The options that `jsim show` adds to a `Job`, by keyword: its confinement, and more."""
        return details_from(self.connection.invoke(SERVICE, "GetConfinement", JobID=id_of(job_id)))

    def confinement(self, job_id: JobID) -> Confinement:
        """What the job asked for; the rest is None. For its owner and administrators."""
        details = self.details(job_id)
        return Confinement(*(details[field] or None for field in Confinement._fields))

    def export_jsdl(self, job_id: JobID) -> str:
        """With the job's environment and passwords."""
        return str(self.connection.invoke(SERVICE, "ExportJSDL", JobID=id_of(job_id))["Document"])

    def wait(self, *ids: JobIDs, timeout: float | None = None) -> Progress:
        """Until all have finished, or the seconds have passed."""
        return self.start_wait(ids_of(*ids)).progress(timeout)

    def start_wait(self, ids: JobIDs | None = None) -> Wait:
        """Without IDs, for your jobs that have not been marked as reported, as `jsim wait` and `jsim run` do."""

        def invoke(method: str, **arguments: Any) -> dict[str, Any]:
            return self.repeatable(lambda: self.connection.invoke(SERVICE, method, **arguments))

        if ids is None:
            return Wait(invoke, None)
        return Wait(invoke, ids_of(ids))
