"""A job's URI, which stays the same when the server's address changes."""

from jsim_provider.batch.job import array_name
from jsim_provider.batch.notation import Target
from jsim_provider.errors import InvalidError, NotFoundError
from jsim_provider.store.store import Store

_SCHEME = "urn:jsim:job:"


class JobUris:
    def __init__(self, store: Store) -> None:
        self._prefix = f"{_SCHEME}{store.value('store_identity')}:"

    def of(self, job_id: int, whole_array: bool = False) -> str:
        return f"{self._prefix}{array_name(job_id) if whole_array else job_id}"

    def target(self, uri: str | None) -> Target:
        """A bare ID, as the other interfaces show it, will do as well."""
        name = (uri or "").strip().removeprefix(self._prefix)
        if ":" in name:
            raise NotFoundError(f"{name[:200]!r} is not the URI of a job of this server")
        return Target.parse(name)

    def job_id(self, uri: str | None) -> int:
        if (target := self.target(uri)).whole_array:
            raise InvalidError(f"This operation takes one job, not the {target}")
        return target.id
