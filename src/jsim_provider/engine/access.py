"""Who may do and see what."""

from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from jsim_provider.batch.causes import Cause
from jsim_provider.batch.expansion import job_spec
from jsim_provider.batch.job import Job, Outcome, Submission
from jsim_provider.batch.notation import Target
from jsim_provider.batch.option_values import BLANK
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.states import Cancelled, Failed, Phase, Started, Unfit
from jsim_provider.errors import DeniedError
from jsim_provider.host.unix_users import own_name
from jsim_provider.options.declaration import Audience
from jsim_provider.options.lookup import SPEC_OPTIONS

Role = Literal["viewer", "user", "administrator"]

# A field of JobSpec that is no option's is private.
_PUBLIC_FIELDS = [option.spec_field for option in SPEC_OPTIONS if option.audience is Audience.EVERYONE]
_PRIVATE_DEFAULTS = {name: value for name, value in asdict(BLANK).items() if name not in _PUBLIC_FIELDS}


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


class Permit(NamedTuple):
    """Shows that a right has been checked. Every change takes one, and the `require_` methods of Caller give them."""

    name: str  # for the audit log
    is_refusable: bool = True

    @classmethod
    def automatic(cls, name: str = "jsim") -> "Permit":
        """For what the server does by itself. That is not refused while the store can't be written: it waits."""
        return cls(name, is_refusable=False)


class Caller(Struct, frozen=True):
    """Who has made a request. Each `require_` method raises DeniedError unless the caller has that right."""

    name: str
    role: Role
    delegation: Delegation | None = None

    @property
    def is_administrator(self) -> bool:
        """The account that runs the server always is."""
        return self.role == "administrator"

    def may_manage(self, owner: str) -> bool:
        """Whether the caller may control what this user owns, and read what is private about it."""
        return self.role == "administrator" or (self.role == "user" and self.name == owner)

    def may_control(self, submission: Submission) -> bool:
        """Whether the caller may control these jobs, and read what is private about them."""
        return self._towards(submission).may_manage(submission.owner)

    def as_submitter(self) -> "Caller":
        """The user for whom this caller prepares and submits jobs."""
        if self.delegation:
            return Caller(self.delegation.owner, "user")
        return self

    def _towards(self, submission: Submission) -> "Caller":
        """A job stands for its owner towards its own children, and no others."""
        if self.delegation and submission.origin == self.delegation.origin:
            return self.as_submitter()
        return self

    def require_administrator(self, action: str) -> Permit:
        """`action` completes "Only an administrator may …"."""
        if not self.is_administrator:
            raise DeniedError(f"Only an administrator may {action}")
        return Permit(self.name)

    def require_server_owner(self, action: str) -> Permit:
        """For what amounts to acting as the account that runs the server."""
        if self.name != own_name() or not self.is_administrator:
            raise DeniedError(f"Only {own_name()}, who runs the server, may {action}")
        return Permit(self.name)

    def require_account(self) -> Permit:
        """Anyone but a job's credential."""
        if self.delegation:
            raise DeniedError(f"The credential of job {self.delegation.job} is only for that job's own child jobs")
        return Permit(self.name)

    def require_submitter(self) -> Permit:
        """A user or an administrator."""
        permit = self.require_account()
        if self.role == "viewer":
            raise DeniedError(f"{self.name} has a read-only account, and may not submit jobs")
        return permit

    def require_manager(self, owner: str, subject: str) -> Permit:
        """The owner of something other than a job, or an administrator."""
        permit = self.require_account()
        if self.role == "viewer":
            forbidden = f"control {subject} or see its private details, such as output"
            raise DeniedError(f"{self.name} has a read-only account, and may not {forbidden}")
        if not self.may_manage(owner):
            raise DeniedError(f"{subject.capitalize()} belongs to {owner}")
        return permit

    def require_control(self, submission: Submission, target: Target) -> Permit:
        """The one check for a job or an array: its owner, an administrator, or the job that submitted it."""
        self._towards(submission).require_manager(submission.owner, str(target))
        return Permit(self.name)

    def require_control_of(self, job: Job) -> Permit:
        """As `require_control`, for one job."""
        return self.require_control(job.submission, Target(job.id))

    def require_owner(self, job: Job, verb: str = "enter") -> Permit:
        """For what amounts to acting as the job's owner, which an administrator may not."""
        permit = self.require_manager(job.owner, f"job {job.id}")
        if self.name != job.owner:
            raise DeniedError(f"Only {job.owner}, its owner, may {verb} job {job.id}")
        return permit


class Withheld(Submission):
    """A submission as others than its owner see it."""

    __slots__ = ()


def public_spec(spec: JobSpec) -> JobSpec:
    """With only the options that everyone may see."""
    return replace(spec, **_PRIVATE_DEFAULTS)


def public_cause(cause: Cause | None) -> Cause | None:
    """The cause, if there is one, as those see it who may not manage its job."""
    if cause is None:
        return None
    return cause.without_private_part()


def _public_outcome(outcome: Outcome) -> Outcome:
    if outcome.cause is None and outcome.leftovers is None:
        return outcome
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
    spec = whole.spec
    if sweep_index is not None:
        spec = job_spec(whole.spec, sweep_index)
    return Withheld(whole.id, whole.owner, whole.submitted_at, public_spec(spec), whole.origin, whole.recurrence)


def as_seen_by(caller: Caller, job: Job) -> Job:
    """The job itself for those who may control it, and for others a copy with nothing private in it."""
    if caller.may_control(job.submission):
        return job
    sweep_index = None
    if job.submission.spec.sweep:
        sweep_index = job.array_index
    return replace(
        job,
        submission=_withheld(job.submission, sweep_index),
        phase=_public_phase(job.phase),
        outcomes=tuple(map(_public_outcome, job.outcomes)),
    )
