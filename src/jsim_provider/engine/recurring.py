"""Recurring jobs. An occurrence's job and the schedule's advance are one transaction, so none fires twice."""

import math
from itertools import islice
from typing import Any

from msgspec.structs import replace

from jsim_provider.batch.calendar import format_time, time_zone
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import Job
from jsim_provider.batch.queue import check_name
from jsim_provider.batch.recurrence import Recurrence
from jsim_provider.batch.spec import Dependency, JobSpec
from jsim_provider.engine.access import Caller, public_cause, public_spec
from jsim_provider.engine.accounts import Accounts
from jsim_provider.engine.control import Control
from jsim_provider.engine.core import Core
from jsim_provider.engine.pace import Turn
from jsim_provider.engine.submitting import Submitter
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
from jsim_provider.options.limits import LATEST_TIME

MAX_RECURRENCES_A_USER = 1000
_TIMING = frozenset({"schedule", "time_zone", "paused", "until", "max_runs"})


class Recurring:
    def __init__(self, core: Core, *, submitter: Submitter, accounts: Accounts, control: Control) -> None:
        self._core = core
        self._uploads = control.files.shared_uploads
        self._eraser = control.eraser
        self._accounts = accounts
        self._submitter = submitter
        self._all = {each.id: each for each in core.store.documents("recurrence", Recurrence)}
        for recurrence in self._all.values():
            self._uploads.hold(recurrence)
        self._last_id = max(core.store.documents("last recurrence", int), default=0)
        self._earliest = 0.0
        self._last_looked = math.inf
        core.alarms.append(self._fire_due)

    def all(self, caller: Caller) -> list[Recurrence]:
        return [_as_seen_by(caller, each) for each in self._all.values()]

    def get(self, caller: Caller, number: int | None) -> Recurrence | None:
        found = self._all.get(number or 0)
        return found and _as_seen_by(caller, found)

    def next_times(self, recurrence: Recurrence, count: int) -> list[float]:
        if recurrence.next_due is None:
            return []
        later = replace(recurrence, runs=recurrence.runs + 1).times_after(recurrence.next_due)
        return [recurrence.next_due, *islice(later, count - 1)]

    @once_known
    async def create(self, caller: Caller, settings: dict[str, Any]) -> Recurrence:
        """`settings` are fields of Recurrence, with at least the schedule."""
        caller.require_submitter()
        if sum(each.owner == caller.name for each in self._all.values()) >= MAX_RECURRENCES_A_USER:
            raise RefusedError(f"A user may have at most {MAX_RECURRENCES_A_USER} recurring jobs")
        number = self._last_id + 1
        defaults: dict[str, Any] = {"name": f"recurring-{number}", "time_zone": self._core.system.zone.key}
        recurrence = self._checked(Recurrence(id=number, owner=caller.name, **defaults | settings), {"spec", *_TIMING})
        self._last_id = number
        self._core.journal.put_document("last recurrence", "", number)
        await self._save(caller, "create", recurrence)
        return recurrence

    @once_known
    async def modify(self, caller: Caller, number: int, settings: dict[str, Any]) -> None:
        recurrence = self._managed(caller, number)
        if settings.get("spec") and caller.name != recurrence.owner:
            raise DeniedError(f"Its jobs run as {recurrence.owner}, so nobody else may change what they are")
        changed = (
            {*settings, "paused"}
            if (recurrence.spec is None) != (settings.get("spec", recurrence.spec) is None)
            else {*settings}
        )
        if recurrence.spec and settings.get("spec"):
            _keep_swept_fields(recurrence.spec, settings["spec"])
        await self._save(caller, "modify", self._checked(replace(recurrence, **settings), changed))
        await self._eraser.remove_unused_uploads()

    async def repeat_job(self, caller: Caller, number: int, job: Job) -> None:
        """Make the recurring job submit what this job was submitted with: of an array or a sweep, all of it."""
        caller.require_manager(job.owner, f"job {job.id}")
        spec = replace(job.submission.spec, hold=False, after=(), start_at=None, deadline=None)
        if spec.windows:  # they keep their meaning, whatever the zone of the schedule
            spec = replace(spec, time_zone=self._core.system.zone_of(spec).key)
        await self.modify(caller, number, {"spec": spec, "template": job.id})

    async def delete(self, caller: Caller, number: int) -> None:
        """Its jobs stay."""
        recurrence = self._managed(caller, number)
        journal = self._core.journal
        journal.require_writable()
        del self._all[number]
        self._uploads.let_go(number)
        journal.delete_document("recurrence", str(number))
        journal.audit(caller.name, "delete", f"recurring job {recurrence.name!r}")
        await journal.saved()
        await self._eraser.remove_unused_uploads()

    def _managed(self, caller: Caller, number: int) -> Recurrence:
        if number not in self._all:
            raise NotFoundError(f"There is no recurring job {number}")
        caller.require_manager(self._all[number].owner, f"recurring job {number}")
        return self._all[number]

    def _checked(self, recurrence: Recurrence, changed: set[str]) -> Recurrence:
        self._core.journal.require_writable()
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
        if "spec" in changed and (spec := recurrence.spec):
            if spec.after or spec.start_at or spec.deadline:
                raise InvalidError("A recurring job can't have a dependency, a start time or a deadline")
            queue = self._submitter.check(recurrence.owner, spec)
            self._core.backends.check_variables(self._with_new_variables(recurrence.id, spec), queue)
        if not changed & _TIMING:
            return recurrence
        now = self._core.clock.now()
        if next(replace(recurrence, runs=0).times_after(now), None) is None and changed & {
            "schedule",
            "until",
        }:
            raise InvalidError("The schedule has no time left at which to run", field="schedule")
        return recurrence.rescheduled(now)

    def _with_new_variables(self, number: int, spec: JobSpec) -> JobSpec:
        """Without the stored ones, which can't be read or removed one by one, and so must not block a change."""
        stored = self._all.get(number)
        if stored is None or stored.spec is None:
            return spec
        known = set(stored.spec.environment)
        return replace(spec, environment=tuple(entry for entry in spec.environment if entry not in known))

    async def _save(self, caller: Caller, verb: str, recurrence: Recurrence) -> None:
        self._put(recurrence)
        self._core.journal.audit(caller.name, verb, f"recurring job {recurrence.name!r}")
        await self._core.journal.saved()

    def _put(self, recurrence: Recurrence) -> None:
        self._all[recurrence.id] = recurrence
        self._uploads.hold(recurrence)
        self._earliest = min(self._earliest, recurrence.next_due or math.inf)
        self._core.journal.put_document("recurrence", str(recurrence.id), recurrence)

    def _fire_due(self, now: float) -> float:
        if self._core.journal.failure:
            return math.inf  # the journal's next try comes by here again
        if now < self._last_looked:  # at start, or after the clock was set back, a time that lies ahead may be too late
            for recurrence in list(self._all.values()):
                if (
                    recurrence.next_due
                    and recurrence.next_due > now
                    and (sooner := recurrence.rescheduled(now)) != recurrence
                ):
                    self._put(sooner)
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
                submission = self._submitter.enter(recurrence.owner, spec, origin, recurrence.id).id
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
