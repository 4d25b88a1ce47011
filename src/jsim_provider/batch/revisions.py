"""Giving a job other terms than it was submitted with."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from jsim_provider.batch.job import Job, Revision
from jsim_provider.batch.queue import Queue

# New values for fields of JobSpec, of the options that the table marks as changeable.
Terms = Mapping[str, Any]

_NO_REVISION = Revision()


def with_terms(job: Job, terms: Terms, source: Queue, destination: Queue) -> Job:
    """The job on its new terms, and in its new queue. Nothing is checked here."""
    priority = terms.get("priority")
    if priority is None:
        priority = destination.priority_after_move(job.priority, source)
    job = replace(job, queue=destination.name, priority=priority)
    changed = {field: value for field, value in terms.items() if field not in ("queue", "priority")}
    if not changed:
        return job
    earlier = job.revision or _NO_REVISION
    fields = tuple(sorted({*earlier.fields, *changed}))
    return replace(job, revision=replace(earlier, fields=fields, values=replace(earlier.values, **changed)))


def with_fresh_retries(job: Job) -> Job:
    """The attempts that it has made no longer count against its retries."""
    return replace(job, revision=replace(job.revision or _NO_REVISION, uncounted_attempts=len(job.outcomes)))


def for_rerun(job: Job) -> Job:
    """It starts over: with all its retries, and with output files that hold nothing of its earlier attempts."""
    made = len(job.outcomes)
    revision = replace(job.revision or _NO_REVISION, uncounted_attempts=made, attempts_before_rerun=made)
    return replace(job, revision=revision)


def with_attempt_uncounted(job: Job) -> Job:
    """One more of its attempts does not count against its retries."""
    earlier = job.revision or _NO_REVISION
    return replace(job, revision=replace(earlier, uncounted_attempts=earlier.uncounted_attempts + 1))
