"""A job's URI, which stays the same when the server's address or identity changes."""

from jsim_provider.batch.job import array_name
from jsim_provider.batch.notation import Target
from jsim_provider.errors import InvalidError, NotFoundError

_SCHEME = "urn:jsim:job:"


class ForeignUriError(NotFoundError):
    """The URI is of a job of the server that has this `identity`, if there is one."""

    def __init__(self, message: str, identity: str) -> None:
        super().__init__(message)
        self.identity = identity


class JobUris:
    """A URI has the identity that the server had when the job was submitted."""

    def __init__(self, identities: dict[str, float]) -> None:
        self._last_jobs = identities  # oldest first, each with the last job that it names

    def of(self, job_id: int, whole_array: bool = False) -> str:
        """The URI of a job, or of the whole array that begins with it."""
        identity = next(name for name, last_job in self._last_jobs.items() if job_id <= last_job)
        if whole_array:
            return f"{_SCHEME}{identity}:{array_name(job_id)}"
        return f"{_SCHEME}{identity}:{job_id}"

    def target(self, uri: str | None) -> Target:
        """A bare ID, as the other interfaces show it, will do as well."""
        text = (uri or "").strip()
        if ":" not in text:
            return Target.parse(text)
        identity, _, name = text.removeprefix(_SCHEME).partition(":")
        if text.startswith(_SCHEME) and identity in self._last_jobs and ":" not in name:
            target = Target.parse(name)
            if target.id <= self._last_jobs[identity]:
                return target
        refusal = f"{text[:200]!r} is not the URI of a job of this server"
        if text.startswith(_SCHEME):
            raise ForeignUriError(refusal, identity)
        raise NotFoundError(refusal)

    def job_id(self, uri: str | None) -> int:
        """As `target`, for an operation that takes one job: a whole array is refused."""
        target = self.target(uri)
        if target.whole_array:
            raise InvalidError(f"This operation takes one job, not the {target}")
        return target.id
