"""Which of a queue's sites a job goes to, and what each lacks if it goes to none."""

import asyncio
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from jsim_provider.backends.forward.moving import carried_file
from jsim_provider.backends.forward.offer import Answer, Offer
from jsim_provider.backends.forward.peer import NO_CHECKPOINTS
from jsim_provider.backends.forward.route import Target, targets_of
from jsim_provider.backends.forward.sessions import Sessions
from jsim_provider.backends.forward.surveys import FRESH_SECONDS, Survey, Surveys
from jsim_provider.backends.protocol import BackendContext
from jsim_provider.batch.job import Job
from jsim_provider.batch.matching import HostFacts, merit
from jsim_provider.batch.placement import Busy
from jsim_provider.batch.queue import Queue
from jsim_provider.errors import RefusedError

# The rest wait here, in order of priority, while a site takes none.
_MOST_UNSENT = 8
_MOST_REMEMBERED = 10_000  # refusals and wishes; a job whose are forgotten only chooses afresh
_ASKING = Busy("its sites are being asked")

Offers = dict[Target, Offer]


class Chooser:
    """Decides from the sites' offers, and from what has been sent to them and refused since."""

    def __init__(self, context: BackendContext, sessions: Sessions, has_room: Callable[[], None]) -> None:
        self._config = context.config
        self._folder = context.folder
        self._sessions = sessions
        self._has_room = has_room
        self._surveys = Surveys(sessions, has_room)
        self._unsent: defaultdict[str, set[int]] = defaultdict(set)  # by server: the jobs on their way
        self._refusals = OrderedDict[tuple[int, int], Offers]()  # by the job, and the attempts that it has made
        self._wishes = OrderedDict[tuple[int, int], Target]()  # likewise: where a job was told to move
        self._reminder: asyncio.TimerHandle | None = None

    def obstacle(self, job: Job, queue: Queue) -> str | None:
        """What each site lacks, for a job that must wait while others of its queue may go."""
        survey = self._surveys.latest(job, queue)
        if survey is None or survey.newest_submission < job.submission.id:
            return None  # they are asked when its turn comes
        offers = self._offers(survey, job)
        if _takers(offers) or _are_all(offers, [Answer.NEVER]) or _hold_up_every_job(offers):
            return None
        if not self._surveys.is_fresh(survey, job):
            self._surveys.renew(job, queue, is_urgent=False)
        return _reasons(offers)

    def reserve(self, job: Job, queue: Queue) -> Target | Busy:
        """The job counts as on its way until `arrived`. Raises RefusedError if no site will ever take it."""
        survey = self._surveys.latest(job, queue)
        if survey is None:
            self._surveys.renew(job, queue, is_urgent=True)
            return _ASKING
        offers = self._offers(survey, job)
        if not self._surveys.is_fresh(survey, job):
            self._surveys.renew(job, queue, is_urgent=True)
            return _wait_for(offers)
        if _are_all(offers, [Answer.NEVER]):
            raise RefusedError(_reasons(offers))
        takers = _takers(offers)
        if not takers:
            self._remind()
            return _wait_for(offers)
        best = max(takers, key=lambda target: self._worth(job, target, offers[target]))
        wish = self._wishes.get((job.id, len(job.outcomes)))
        if wish is not None and wish in takers and carried_file(self._folder, job):
            best = wish
        if len(self._unsent[best.server]) >= _MOST_UNSENT:
            self._remind()
            return Busy(f"{best.server} has yet to take the jobs ahead of it")
        self._unsent[best.server].add(job.id)
        return best

    def _remind(self) -> None:
        """No site says when it opens, so the engine is to ask again once the offers are stale."""
        if self._reminder:
            self._reminder.cancel()
        self._reminder = asyncio.get_running_loop().call_later(FRESH_SECONDS, self._has_room)

    def has_better_site(self, job: Job, queue: Queue, present: Target) -> bool:
        """Whether the site that has the job would not take it now, and another would."""
        if len(targets_of(queue)) == 1:
            return False
        survey = self._surveys.latest(job, queue)
        if survey is None or not self._surveys.is_fresh(survey, job):
            self._surveys.renew(job, queue, is_urgent=False)
            return False
        takers = _takers(self._offers(survey, job))
        return bool(takers) and present not in takers

    def arrived(self, job: Job, server: str) -> None:
        """The job is no longer on its way there, whether or not the site has it."""
        if job.id in self._unsent.get(server, ()):
            self._unsent[server].remove(job.id)
            self._surveys.arrivals[server] += 1
            self._has_room()

    def prefer(self, job: Job, target: Target) -> None:
        """Have the next attempt of a started job go there, if this one departs and that site says yes."""
        self._wishes[job.id, job.attempt] = target
        if len(self._wishes) > _MOST_REMEMBERED:
            self._wishes.popitem(last=False)

    def note_closing(self) -> None:
        """A site has turned a job away that it may take later."""
        self._surveys.outdate()

    def note_refusal(self, job: Job, target: Target, reason: str) -> None:
        """The site has refused this job for good, for something that its offer did not cover."""
        refusals = self._refusals.setdefault((job.id, len(job.outcomes)), {})
        refusals[target] = Offer(Answer.NEVER, f"{target.server}: {reason}")
        if len(self._refusals) > _MOST_REMEMBERED:
            self._refusals.popitem(last=False)

    def _offers(self, survey: Survey, job: Job) -> Offers:
        offers = {target: self._as_of_now(survey, target, job.owner) for target in survey.offers}
        if carried_file(self._folder, job):
            offers |= self._without_checkpoints(offers)
        refusals = self._refusals.get((job.id, len(job.outcomes)), {})
        return {target: refusals.get(target, offer) for target, offer in offers.items()}

    def _without_checkpoints(self, targets: Iterable[Target]) -> Offers:
        soap_servers = {name for name, server in self._config.hosts.servers.items() if server.speaks_soap}
        unable = (target for target in targets if target.server in soap_servers)
        return {target: Offer(Answer.NEVER, f"{target.server}: {NO_CHECKPOINTS}") for target in unable}

    def _as_of_now(self, survey: Survey, target: Target, owner: str) -> Offer:
        offer = survey.offers[target]
        if offer.answer is not Answer.YES:
            return offer
        problem = self._sessions.of(target, owner).problem
        if problem:
            return Offer(Answer.NONE, problem)
        server = target.server
        uncounted = len(self._unsent[server]) + self._surveys.arrivals[server] - survey.arrivals[server]
        if offer.room is not None and offer.room <= uncounted:
            return Offer(Answer.CLOSED, f"{server}: Queue {target.queue!r} is full")
        return replace(offer, load=offer.load + uncounted)

    def _worth(self, job: Job, target: Target, offer: Offer) -> tuple[tuple[float, int, bool], float]:
        """The higher, the better: by Rank and SchedulingHint, and then by load."""
        settings = target.settings(self._config)
        host = offer.host or HostFacts(name=target.server)
        scheduler = settings.scheduler or host.scheduler or offer.backend
        host = replace(host, volumes=(*host.volumes, *settings.volumes), scheduler=scheduler)
        return merit(job.spec, host, time.time()), -offer.load / max(offer.slots, 1)

    async def close(self) -> None:
        """Stop asking."""
        if self._reminder:
            self._reminder.cancel()
        await self._surveys.close()


def _takers(offers: Offers) -> list[Target]:
    return [target for target, offer in offers.items() if offer.answer is Answer.YES]


def _are_all(offers: Offers, answers: Collection[Answer]) -> bool:
    return all(offer.answer in answers for offer in offers.values())


def _hold_up_every_job(offers: Offers) -> bool:
    return _are_all(offers, [Answer.CLOSED, Answer.NONE])


def _reasons(offers: Offers) -> str:
    return "; ".join(offer.reason for offer in offers.values())


def _wait_for(offers: Offers) -> Busy:
    """Every viewer sees it, so it has no reason that is particular to a job."""
    if _are_all(offers, [Answer.NONE]):
        return Busy(f"no site can be reached ({_reasons(offers)})", is_outage=True)
    if _hold_up_every_job(offers):
        return Busy(f"no site takes jobs now ({_reasons(offers)})")
    return _ASKING
