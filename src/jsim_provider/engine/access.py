"""Who may do and see what."""

from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec.structs import replace

from jsim_provider.batch.causes import Cause
from jsim_provider.batch.expansion import job_spec
from jsim_provider.batch.job import Job, Outcome, Submission
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.states import Cancelled, Failed, Phase, Started, Unfit
from jsim_provider.errors import DeniedError
from jsim_provider.host.unix_users import own_name
from jsim_provider.options.declaration import Audience
from jsim_provider.options.lookup import SPEC_OPTIONS

Role = Literal["viewer", "user", "administrator"]

# A field of JobSpec that is no option's is private.
_PUBLIC_FIELDS = [option.spec_field for option in SPEC_OPTIONS if option.audience is Audience.EVERYONE]


class Delegation(NamedTuple):
    """What a job's credential stands for."""

    job: int
    owner: str

    @property
    def origin(self) -> str:
        """Of its children. Only the server writes origins, so this is what makes a job its child."""
        return f"Job {self.job}"

    @property
    def caller(self) -> "Caller":
        """A viewer with a name that no account can have, so that all is closed to it that is not opened by name."""
        return Caller(f"job:{self.job}", "viewer", self)


class Caller(NamedTuple):
    name: str
    role: Role
    delegation: Delegation | None = None

    @property
    def is_administrator(self) -> bool:
        return self.role == "administrator"

    def may_manage(self, owner: str) -> bool:
        """Whether the caller may control this owner's jobs, and read what is private about them."""
        return self.role == "administrator" or (self.role == "user" and self.name == owner)

    def as_submitter(self) -> "Caller":
        """The user for whom this caller prepares and submits jobs."""
        return Caller(self.delegation.owner, "user") if self.delegation else self

    def towards(self, submission: Submission) -> "Caller":
        """A job stands for its owner towards its own children, and no others."""
        is_parent = self.delegation and submission.origin == self.delegation.origin
        return self.as_submitter() if is_parent else self

    def require_administrator(self, action: str) -> None:
        if not self.is_administrator:
            raise DeniedError(f"Only an administrator may {action}")

    def require_server_owner(self, action: str) -> None:
        """For what amounts to acting as the account that runs the server."""
        if self.name != own_name() or not self.is_administrator:
            raise DeniedError(f"Only {own_name()}, who runs the server, may {action}")

    def require_account(self) -> None:
        if self.delegation:
            raise DeniedError(f"The credential of job {self.delegation.job} is only for that job's own child jobs")

    def require_submitter(self) -> None:
        self.require_account()
        if self.role == "viewer":
            raise DeniedError(f"{self.name} has a read-only account, and may not submit jobs")

    def require_manager(self, owner: str, subject: str) -> None:
        self.require_account()
        if self.role == "viewer":
            forbidden = f"control {subject} or see its private details, such as output"
            raise DeniedError(f"{self.name} has a read-only account, and may not {forbidden}")
        if not self.may_manage(owner):
            raise DeniedError(f"{subject.capitalize()} belongs to {owner}")

    def require_owner(self, owner: str, subject: str, verb: str = "enter") -> None:
        """For what amounts to acting as the owner, which an administrator may not."""
        self.require_manager(owner, subject)
        if self.name != owner:
            raise DeniedError(f"Only {owner}, its owner, may {verb} {subject}")


class Withheld(Submission):
    """A submission as others than its owner see it."""

    __slots__ = ()


def public_spec(spec: JobSpec) -> JobSpec:
    return JobSpec(**{name: getattr(spec, name) for name in _PUBLIC_FIELDS})


def public_cause(cause: Cause | None) -> Cause | None:
    """The cause, if there is one, as those see it who may not manage its job."""
    if cause is None:
        return None
    return cause.without_private_part()


def _public_outcome(outcome: Outcome) -> Outcome:
    return replace(outcome, cause=public_cause(outcome.cause), leftovers=public_cause(outcome.leftovers))


def _public_phase(phase: Phase) -> Phase:
    if isinstance(phase, Unfit):
        return replace(phase, obstacle=phase.obstacle.without_private_part())
    if isinstance(phase, (Failed, Cancelled)):
        return replace(phase, cause=public_cause(phase.cause))
    if isinstance(phase, Started) and phase.attempt.stop:
        stop = replace(phase.attempt.stop, cause=phase.attempt.stop.cause.without_private_part())
        return replace(phase, attempt=replace(phase.attempt, stop=stop))
    return phase


@lru_cache(maxsize=16)  # the jobs of an array, which are listed together, share one
def _withheld(whole: Submission, sweep_index: int | None) -> Withheld:
    spec = public_spec(whole.spec if sweep_index is None else job_spec(whole.spec, sweep_index))
    return Withheld(whole.id, whole.owner, whole.submitted_at, spec, whole.origin, whole.recurrence)


def as_seen_by(caller: Caller, job: Job) -> Job:
    whole = job.submission
    if caller.towards(whole).may_manage(whole.owner):
        return job
    return replace(
        job,
        submission=_withheld(whole, job.array_index if whole.spec.sweep else None),
        phase=_public_phase(job.phase),
        outcomes=tuple(map(_public_outcome, job.outcomes)),
    )
