"""Mail about jobs: which letters their changes call for, and the sending of each, once."""

import logging
import math
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from jsim_provider.batch import mail
from jsim_provider.batch.job import FINISHED, Job, array_name
from jsim_provider.batch.job_table import Change
from jsim_provider.engine.core import Core
from jsim_provider.engine.letters import letter_about
from jsim_provider.engine.once import Deed, Deeds, finished_wholes, new_key
from jsim_provider.errors import RefusedError
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.sendmail import TryLaterError, send_once

logger = logging.getLogger(__name__)

_LETTER = "letter"
_TOLD = "mailed events"
_KEEP_TRYING_SECONDS = 24 * 3600
_SHORTEST_WAIT_SECONDS = 0.5
_FINAL_EVENTS = frozenset({"end", "fail"})


class Letter(Deed, frozen=True):
    """A message that sendmail has yet to take."""

    recipients: tuple[str, ...]
    message: str


class Told(Struct):
    """The events that an unfinished job, or a whole array, has had its mail for."""

    subject: str  # the job's ID, or the array's
    events: set[str]


class Mail:
    """Writes the letters that jobs ask for, and sends them in order."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._told = {each.subject: each for each in core.store.documents(_TOLD, Told)}
        self._letters = Deeds(core, _LETTER, Letter, self._send)
        self._timed: set[int] = set()  # running jobs that want word of how much of their limit they have used
        self._next_share_at = 0.0
        core.events.on_change.append(self._note)
        core.events.alarms.append(self._tell_of_time_used)

    def start(self, jobs: Iterable[Job]) -> None:
        """Go on where the last server stopped, given the unfinished jobs that it left."""
        self._timed.update(job.id for job in jobs if job.submission.spec.mail_to and _is_timed(job))
        self._next_share_at = 0.0
        self._letters.start()

    def stop(self) -> None:
        """A sendmail that is running goes on."""
        self._letters.stop()

    def _note(self, changes: list[Change]) -> None:
        of_arrays: list[Change] = []
        for before, after in changes:
            if after is None or not after.submission.spec.mail_to:
                continue
            if after.cause and after.cause.code is Code.NOT_SAVED:  # its submitter was told that there is no such job
                continue
            if _is_timed(after):
                self._timed.add(after.id)
                self._next_share_at = 0.0
            if mail.is_for_whole_array(after.submission.spec):
                self._tell_of_member(before, after)
                of_arrays.append((before, after))
            else:
                self._tell_of_job(before, after)
        for job in finished_wholes(self._core, of_arrays):
            self._tell_of_array_end(job)

    def _tell_of_member(self, before: Job | None, after: Job) -> None:
        for event in mail.events_of(before, after):
            if event not in _FINAL_EVENTS:
                self._tell_once(after, event)

    def _tell_of_job(self, before: Job | None, after: Job) -> None:
        wanted = mail.wanted_events(after.submission.spec)
        for event in mail.events_of(before, after):
            if event == "begin" or after.state not in FINISHED:
                self._tell_once(after, event)
            elif event in wanted:
                self._write(after, event)
                break  # one letter for its end, whatever else that end is
        if after.state in FINISHED:
            self._forget(after)

    def _tell_of_array_end(self, job: Job) -> None:
        wanted = mail.wanted_events(job.submission.spec)
        if "end" in wanted or ("fail" in wanted and job.submission.failed):
            self._write(job, "end")
        self._forget(job)

    def _tell_once(self, job: Job, event: str) -> None:
        """Once for a whole array, or else once for each attempt."""
        spec = job.submission.spec
        if event not in mail.wanted_events(spec):
            return
        occasion = event
        if not mail.is_for_whole_array(spec):
            occasion = f"{event} {job.attempt}"
        told = self._told.setdefault(_subject(job), Told(_subject(job), set()))
        if occasion not in told.events:
            told.events.add(occasion)
            self._core.journal.put_document(_TOLD, told.subject, told)
            self._write(job, event)

    def _forget(self, job: Job) -> None:
        if self._told.pop(_subject(job), None):
            self._core.journal.delete_document(_TOLD, _subject(job))

    def _tell_of_time_used(self, now: float) -> float:
        if now < self._next_share_at:
            return self._next_share_at
        self._next_share_at = math.inf
        jobs = self._core.system.jobs
        self._timed = {job_id for job_id in self._timed if job_id in jobs and _is_timed(jobs[job_id])}
        for job in map(jobs.__getitem__, self._timed):
            limit = self._core.system.queue(job.queue).wall_limit(job.spec) or math.inf
            for event, share in mail.SHARES_OF_LIMIT.items():
                seconds_left = limit * share - (job.run_seconds(now) or 0)
                if seconds_left <= 0:
                    self._tell_once(job, event)
                else:  # a paused job gets no nearer, so it must not be looked at ever more often
                    self._next_share_at = min(self._next_share_at, now + max(seconds_left, _SHORTEST_WAIT_SECONDS))
        return self._next_share_at

    def _write(self, job: Job, event: str) -> None:
        key = new_key()
        now = self._core.clock.now()
        self._letters.add(Letter(key, now, job.submission.spec.mail_to, letter_about(job, event, key, now)))

    async def _send(self, letter: Letter, receipt: Path) -> bool:
        try:
            await send_once(self._core.config.jobs.sendmail, letter.recipients, letter.message.encode(), receipt)
        except (RefusedError, OSError) as error:
            is_fresh = self._core.clock.now() < letter.since + _KEEP_TRYING_SECONDS
            if is_fresh and isinstance(error, TryLaterError | OSError):
                logger.warning("Mail to %s will be tried again: %s", ", ".join(letter.recipients), error)
                return False
            logger.error("Mail to %s could not be sent: %s", ", ".join(letter.recipients), error)
        return True


def _subject(job: Job) -> str:
    if mail.is_for_whole_array(job.submission.spec):
        return array_name(job.submission.id)
    return str(job.id)


def _is_timed(job: Job) -> bool:
    return job.running_since is not None and not mail.SHARES_OF_LIMIT.keys().isdisjoint(job.spec.mail_events)
