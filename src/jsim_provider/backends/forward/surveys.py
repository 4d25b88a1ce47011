"""Asking a queue's sites for their offers. Jobs with the same needs share the answers for a moment."""

import asyncio
import logging
import math
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from jsim_provider.backends.forward.offer import Answer, Offer
from jsim_provider.backends.forward.route import Target, targets_of
from jsim_provider.backends.forward.session import PeerSession
from jsim_provider.backends.forward.sessions import Sessions
from jsim_provider.backends.remote import OutOfReachError, cancel
from jsim_provider.backends.tasks import fault_in_words, start_task
from jsim_provider.batch.job import Job
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import DeniedError, JsimError

logger = logging.getLogger(__name__)

FRESH_SECONDS = 1
_PATIENCE_SECONDS = 5  # with a site that is silent, once another would take the job
_DENIAL_SECONDS = 10  # before the next try, for a server locks out a user who fails to log in too often
_MOST_KEPT = 1000
_MOST_IN_BACKGROUND = 4


def needs_of(spec: JobSpec, queue: Queue) -> JobSpec:
    """A job that asks of a site what this one does. It has nothing of the command, its variables or its files."""
    return JobSpec(
        executable=b"/bin/sh",
        cpus=spec.cpus,
        memory_bytes=spec.memory_bytes,
        exclusive=spec.exclusive,
        resources=spec.resources,
        wall_seconds=queue.wall_limit(spec),
        cpu_milliseconds=queue.cpu_limit(spec),
        rlimits=spec.rlimits,
        requirements=spec.requirements,
        network=spec.network,
        fault_tolerance=spec.fault_tolerance,
        delegation=spec.delegation,
        open_session=spec.open_session,
        inout=spec.inout,
        x11=spec.x11,
        start_on_attach=spec.start_on_attach,
    )


class _Question(NamedTuple):
    owner: str
    targets: tuple[Target, ...]
    needs: JobSpec


class _Denial(NamedTuple):
    offer: Offer
    until: float


@dataclass
class Survey:
    """One round of asking. Each offer's reason begins with its site's name."""

    newest_submission: int  # when it began; a later job may count on what has happened at a site since
    refusals: int  # how many hand-overs had been refused by then
    arrivals: Counter[str]  # how many jobs each site had got by then, which its load therefore counts
    offers: dict[Target, Offer] = field(default_factory=dict)
    ended_at: float = math.inf


class Surveys:
    """Answers at once from what is known, and asks in the background. `on_news` is called when a round has ended."""

    def __init__(self, sessions: Sessions, on_news: Callable[[], None]) -> None:
        self._sessions = sessions
        self._on_news = on_news
        self._latest = OrderedDict[_Question, Survey]()  # the least recently used first
        self._under_way: dict[_Question, asyncio.Task[None]] = {}
        self._asking: dict[asyncio.Task[None], PeerSession] = {}
        self._laggards: set[PeerSession] = set()  # not waited for while another site would take the job
        self._denials: dict[PeerSession, _Denial] = {}
        self._newest_submission = 0
        self._refusals = 0
        self.arrivals = Counter[str]()  # by server

    def outdate(self) -> None:
        """A site has refused a job that it had offered to take."""
        self._refusals += 1

    def latest(self, job: Job, queue: Queue) -> Survey | None:
        """The last round for such a job, however old."""
        self._newest_submission = max(self._newest_submission, job.submission.id)
        question = _question(job, queue)
        if question not in self._latest:
            return None
        self._latest.move_to_end(question)
        return self._latest[question]

    def is_fresh(self, survey: Survey, job: Job) -> bool:
        """Whether the job may be sent, moved or failed on the strength of it."""
        if survey.newest_submission < job.submission.id or survey.refusals < self._refusals:
            return False
        return time.monotonic() < survey.ended_at + FRESH_SECONDS

    def renew(self, job: Job, queue: Queue, *, is_urgent: bool) -> None:
        """Begin a round unless one is under way. One that no queue waits for may be left to a later call."""
        question = _question(job, queue)
        if question in self._under_way:
            return
        if is_urgent or len(self._under_way) < _MOST_IN_BACKGROUND:
            self._under_way[question] = start_task(self._survey(question))

    async def _survey(self, question: _Question) -> None:
        survey = Survey(self._newest_submission, self._refusals, self.arrivals.copy())
        asked = self._ask_each(question, survey.offers)
        await self._wait_for(asked, survey.offers.values())
        survey.ended_at = time.monotonic()
        self._latest[question] = survey
        if len(self._latest) > _MOST_KEPT:
            self._latest.popitem(last=False)
        del self._under_way[question]
        self._on_news()

    def _ask_each(self, question: _Question, offers: dict[Target, Offer]) -> list[asyncio.Task[None]]:
        """Gives every site an entry in `offers`, which the tasks replace as the answers come."""
        asked = []
        for target in question.targets:
            try:
                session = self._sessions.of(target, question.owner)
            except JsimError as error:
                offers[target] = Offer(Answer.NEVER, f"{target.server}: {error}")
                continue
            denial = self._denials.get(session)
            if denial and time.monotonic() < denial.until:
                offers[target] = denial.offer
                continue
            offers[target] = Offer(Answer.NONE, session.problem or f"{target.server}: It has yet to answer")
            is_behind = session in self._laggards and session in self._asking.values()
            if not (session.problem or is_behind):
                task = start_task(self._ask(session, target, question.needs, offers))
                self._asking[task] = session
                task.add_done_callback(self._asking.pop)
                asked.append(task)
        return asked

    async def _ask(self, session: PeerSession, target: Target, needs: JobSpec, offers: dict[Target, Offer]) -> None:
        try:
            offer = await session.call(lambda peer: peer.offer(replace(needs, queue=target.queue)))
        except OutOfReachError as error:
            offers[target] = Offer(Answer.NONE, str(error))
        except DeniedError as error:  # no fault of the job's: an administrator can mend the login
            offers[target] = Offer(Answer.NOT_NOW, f"{target.server}: {error}")
            self._denials[session] = _Denial(offers[target], time.monotonic() + _DENIAL_SECONDS)
            self._laggards.add(session)  # a server takes its time over logins that keep failing
        except JsimError as error:
            offers[target] = Offer(Answer.NEVER, f"{target.server}: {error}")
        except Exception as error:
            logger.exception("%s could not be asked for an offer", target.server)
            offers[target] = Offer(Answer.NONE, f"{target.server}: {fault_in_words(error)}")
        else:
            offers[target] = replace(offer, reason=f"{target.server}: {offer.reason}")
            self._laggards.discard(session)

    async def _wait_for(self, asked: list[asyncio.Task[None]], offers: Collection[Offer]) -> None:
        prompt = [task for task in asked if self._asking[task] not in self._laggards]
        if prompt:
            _, overdue = await asyncio.wait(prompt, timeout=_PATIENCE_SECONDS)
            self._laggards.update(self._asking[task] for task in overdue)
        pending = {task for task in asked if not task.done()}
        while pending and not any(offer.answer is Answer.YES for offer in offers):
            _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)

    async def close(self) -> None:
        """Stop asking."""
        await cancel([*self._under_way.values(), *self._asking])


def _question(job: Job, queue: Queue) -> _Question:
    return _Question(job.owner, targets_of(queue), needs_of(job.spec, queue))
