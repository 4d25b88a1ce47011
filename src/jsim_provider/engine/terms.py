"""Checking the new terms that a user gives to jobs which exist."""

from jsim_provider.batch.job import STARTED, Job
from jsim_provider.batch.revisions import Terms, with_terms
from jsim_provider.engine.core import Core
from jsim_provider.engine.sharing import require_allowed
from jsim_provider.errors import RefusedError

OPEN_TO_STARTED_JOBS = frozenset({"wall_seconds", "priority"})


class TermsCheck:
    """One request's terms, which must pass the same checks for each job as its submission did."""

    def __init__(self, core: Core, terms: Terms) -> None:
        self._core = core
        self.terms = terms
        self._passed: object = None

    def revised(self, job: Job) -> Job:
        """The job on these terms. Raises a JsimError if it can't have them, and perhaps NotYetKnownError."""
        system = self._core.system
        destination = system.queue(self.terms.get("queue") or job.queue)
        revised = with_terms(job, self.terms, system.queue(job.queue), destination)
        destination.check_priority(revised.priority)
        if job.state in STARTED:
            self._check_started(revised)
            return revised
        likeness = revised.submission, revised.revision, destination
        if likeness != self._passed or job.submission.spec.sweep:  # most jobs of an array are alike
            require_allowed(job.owner, destination)
            system.admit_to(destination, revised.spec, self._core.clock.now())
            destination.check_limits(revised.spec)
            self._core.backends.check(revised.spec, job.owner, destination)
            if destination.name != job.queue:
                self._core.backends.check_variables(revised.spec, destination)
            self._passed = likeness
        return revised

    def suit(self, job: Job) -> bool:
        """Whether a job in this state can be given these terms at all."""
        return job.state not in STARTED or self.terms.keys() <= OPEN_TO_STARTED_JOBS

    def _check_started(self, job: Job) -> None:
        if not self.suit(job):
            raise RefusedError(f"Job {job.id} has started, so only its wall time and its priority can be changed")
        if "wall_seconds" in self.terms:
            queue = self._core.system.queue(job.queue)
            queue.check_limits(job.spec)
            self._core.backend_of(job).check_wall_change(self._core.backends.order(job, queue))
