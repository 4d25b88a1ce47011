"""Recurring jobs. An occurrence's job and the schedule's advance are one transaction, so none fires twice."""

import math
from itertools import islice
from typing import Any

from msgspec.structs import replace

from jsim_provider.batch.calendar import format_time, time_zone
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import Job
from jsim_provider.batch.output_names import check_array_files
from jsim_provider.batch.queue import check_name
from jsim_provider.batch.recurrence import Recurrence
from jsim_provider.batch.spec import Dependency, JobSpec
from jsim_provider.engine.access import Caller, Permit, public_cause, public_spec
from jsim_provider.engine.accounts import Accounts
from jsim_provider.engine.core import Core
from jsim_provider.engine.erasing import Eraser
from jsim_provider.engine.shared_uploads import SharedUploads
from jsim_provider.engine.submitting import Submitter
from jsim_provider.engine.updates import Update
from jsim_provider.errors import (
    AlreadyExistsError,
    DeniedError,
    InvalidError,
    JsimError,
    NotFoundError,
    RefusedError,
)
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.findings import once_known
from jsim_provider.host.pace import Turn
from jsim_provider.host.sendmail import check_sendmail
from jsim_provider.options.limits import LATEST_TIME

MAX_RECURRENCES_A_USER = 1000
_TIMING = frozenset({"schedule", "time_zone", "paused", "until", "max_runs"})


class Recurring:
    """Keeps the recurring jobs, and submits a job for each as it falls due."""

    def __init__(
        self, core: Core, *, submitter: Submitter, accounts: Accounts, uploads: SharedUploads, eraser: Eraser
    ) -> None:
        self._core = core
        self._uploads = uploads
        self._eraser = eraser
        self._accounts = accounts
        self._submitter = submitter
        self._all = {each.id: each for each in core.store.documents("recurrence", Recurrence)}
        for recurrence in self._all.values():
            self._uploads.hold(recurrence)
        self._last_id = max(core.store.documents("last recurrence", int), default=0)
        self._earliest = 0.0
        self._last_looked = math.inf
        core.events.alarms.append(self._fire_due)

    def all(self, caller: Caller) -> list[Recurrence]:
        """Each as the caller may see it."""
        return [_as_seen_by(caller, each) for each in self._all.values()]

    def get(self, caller: Caller, number: int | None) -> Recurrence | None:
        """As the caller may see it; None if there is none of that number."""
        found = self._all.get(number or 0)
        return found and _as_seen_by(caller, found)

    def next_times(self, recurrence: Recurrence, count: int) -> list[float]:
        """When it is next due, so many times at most."""
        if recurrence.next_due is None:
            return []
        later = replace(recurrence, runs=recurrence.runs + 1).times_after(recurrence.next_due)
        return [recurrence.next_due, *islice(later, count - 1)]

    @once_known
    async def create(self, caller: Caller, settings: dict[str, Any]) -> Recurrence:
        """`settings` are fields of Recurrence, with at least the schedule."""
        permit = caller.require_submitter()
        if sum(each.owner == caller.name for each in self._all.values()) >= MAX_RECURRENCES_A_USER:
            raise RefusedError(f"A user may have at most {MAX_RECURRENCES_A_USER} recurring jobs")
        number = self._last_id + 1
        defaults: dict[str, Any] = {"name": f"recurring-{number}", "time_zone": self._core.system.zone.key}
        recurrence = self._checked(Recurrence(id=number, owner=caller.name, **defaults | settings), {"spec", *_TIMING})
        async with self._update(permit, "create", recurrence) as update:
            self._last_id = number
            update.put_document("last recurrence", "", number)
            self._put(recurrence)
        return recurrence

    @once_known
    async def modify(self, caller: Caller, number: int, settings: dict[str, Any]) -> None:
        """`settings` are fields of Recurrence. Only its owner may change what it runs."""
        permit, recurrence = self._managed(caller, number)
        if settings.get("spec") and caller.name != recurrence.owner:
            raise DeniedError(f"Its jobs run as {recurrence.owner}, so nobody else may change what they are")
        changed = set(settings)
        if (recurrence.spec is None) != (settings.get("spec", recurrence.spec) is None):
            changed.add("paused")  # one with no job to submit is as good as paused
        if recurrence.spec and settings.get("spec"):
            _keep_swept_fields(recurrence.spec, settings["spec"])
        modified = self._checked(replace(recurrence, **settings), changed)
        async with self._update(permit, "modify", modified):
            self._put(modified)
        await self._eraser.remove_unused_uploads()

    async def repeat_job(self, caller: Caller, number: int, job: Job) -> None:
        """Make the recurring job submit what this job was submitted with: of an array or a sweep, all of it."""
        caller.require_control_of(job)
        spec = replace(job.submission.spec, hold=False, after=(), start_at=None, deadline=None)
        if spec.windows:  # they keep their meaning, whatever the zone of the schedule
            spec = replace(spec, time_zone=self._core.system.obstacles.zone_of(spec).key)
        await self.modify(caller, number, {"spec": spec, "template": job.id})

    async def delete(self, caller: Caller, number: int) -> None:
        """Its jobs stay."""
        permit, recurrence = self._managed(caller, number)
        async with self._update(permit, "delete", recurrence) as update:
            del self._all[number]
            self._uploads.let_go(number)
            update.delete_document("recurrence", str(number))
        await self._eraser.remove_unused_uploads()

    def _managed(self, caller: Caller, number: int) -> tuple[Permit, Recurrence]:
        if number not in self._all:
            raise NotFoundError(f"There is no recurring job {number}")
        recurrence = self._all[number]
        return caller.require_manager(recurrence.owner, f"recurring job {number}"), recurrence

    def _checked(self, recurrence: Recurrence, changed: set[str]) -> Recurrence:
        check_name("A recurring job's name", recurrence.name)
        if "until" in changed and not 0 <= (recurrence.until or 0) <= LATEST_TIME:
            raise InvalidError(
                f"A recurring job must end between 1970 and {format_time(LATEST_TIME, time_zone('UTC'))}", field="until"
            )
        for other in self._all.values():
            if (other.owner, other.name) == (recurrence.owner, recurrence.name) and other.id != recurrence.id:
                raise AlreadyExistsError(
                    f"{other.owner} already has a recurring job named {other.name!r}", field="name"
                )
        spec = recurrence.spec
        if spec and "spec" in changed:
            if spec.after or spec.start_at or spec.deadline:
                raise InvalidError("A recurring job can't have a dependency, a start time or a deadline")
            queue = self._submitter.check(recurrence.owner, spec)
            check_array_files(spec)
            self._core.backends.check_variables(self._with_new_variables(recurrence.id, spec), queue)
            if spec.mail_to:
                check_sendmail(self._core.config.jobs.sendmail)
        if not changed & _TIMING:
            return recurrence
        now = self._core.clock.now()
        first_time = next(replace(recurrence, runs=0).times_after(now), None)
        if first_time is None and changed & {"schedule", "until"}:
            raise InvalidError("The schedule has no time left at which to run", field="schedule")
        return recurrence.rescheduled(now)

    def _with_new_variables(self, number: int, spec: JobSpec) -> JobSpec:
        """Without the stored ones, which can't be read or removed one by one, and so must not block a change."""
        stored = self._all.get(number)
        if stored is None or stored.spec is None:
            return spec
        known = set(stored.spec.environment)
        return replace(spec, environment=tuple(entry for entry in spec.environment if entry not in known))

    def _update(self, permit: Permit, verb: str, recurrence: Recurrence) -> Update:
        return Update(self._core, permit, verb, f"recurring job {recurrence.name!r}")

    def _put(self, recurrence: Recurrence) -> None:
        self._all[recurrence.id] = recurrence
        self._uploads.hold(recurrence)
        self._earliest = min(self._earliest, recurrence.next_due or math.inf)
        self._core.journal.put_document("recurrence", str(recurrence.id), recurrence)

    def _fire_due(self, now: float) -> float:
        if self._core.journal.failure:
            return math.inf  # the journal's next try comes by here again
        if now < self._last_looked:
            self._reschedule_all(now)
        self._last_looked = now
        if now >= self._earliest:
            turn = Turn()
            for recurrence in list(self._all.values()):
                if recurrence.next_due is not None and recurrence.next_due <= now:
                    self._fire(recurrence, recurrence.next_due, now)
                    if turn.is_over or self._core.has_full_share:
                        self._core.journal.hurry()  # the rest follow that commit
                        break
            self._earliest = min((each.next_due or math.inf for each in self._all.values()), default=math.inf)
        return self._earliest

    def _reschedule_all(self, now: float) -> None:
        """At start, or after the clock was set back, a time that lies ahead may be too late."""
        for recurrence in list(self._all.values()):
            if recurrence.next_due and recurrence.next_due > now:
                sooner = recurrence.rescheduled(now)
                if sooner != recurrence:
                    self._put(sooner)

    def _fire(self, recurrence: Recurrence, due: float, now: float) -> None:
        last, is_unfinished = recurrence.last_submission or 0, self._core.system.is_unfinished
        busy = is_unfinished(Dependency(last)) or is_unfinished(Dependency(last, whole_array=True))
        submission, obstacle = None, recurrence.why_skipped(now, self._core.started_at, busy)
        refusal = None
        if obstacle is None and not self._accounts.may_submit(recurrence.owner):
            obstacle = "its owner may no longer submit jobs"
        if obstacle is None:
            assert recurrence.spec
            spec = replace(recurrence.spec, name=recurrence.spec.name or recurrence.name)
            if spec.windows and spec.time_zone is None:
                spec = replace(spec, time_zone=recurrence.time_zone)
            try:
                origin = f"Recurring job {recurrence.name}"
                submission = self._submitter.enter(Permit(recurrence.owner), spec, origin, recurrence.id).id
            except JsimError as error:
                obstacle = "it was refused"
                refusal = str(error)
        note = None
        if obstacle:
            note = Cause(Code.RUN_SKIPPED, (format_time(due, time_zone(recurrence.time_zone)), obstacle), refusal)
        self._put(recurrence.after_occurrence(now, submission, note))


def _keep_swept_fields(before: JobSpec, after: JobSpec) -> None:
    """A sweep would overwrite such a change in each run, or no longer find its place."""
    if before.sweep is None or after.sweep is not before.sweep:
        return
    for field in ("array", *(str(place.path[0]) for place in before.sweep.places)):
        if getattr(before, field) != getattr(after, field):
            raise InvalidError(
                f"The {field} of this recurring job can't be changed, because its sweep sets it", field=field
            )


def _as_seen_by(caller: Caller, recurrence: Recurrence) -> Recurrence:
    if caller.may_manage(recurrence.owner):
        return recurrence
    return replace(
        recurrence, spec=recurrence.spec and public_spec(recurrence.spec), note=public_cause(recurrence.note)
    )
