"""The one way to change what the server stores: a right, a writable store, an audit entry and a commit."""

from types import TracebackType
from typing import Self

from jsim_provider.engine.access import Permit
from jsim_provider.engine.core import Core


class Update:
    """One change, made inside `async with`, which ends once the change is on disk.

    It takes a Permit, so no change is made without a check of rights. Entering raises StoreError while the store can't
    be written. Unless the block raises, the audit log gets the verb and the subject, in the same commit as the change.
    So refuse first and change afterwards, with no `await` between the two. Entering recalls the waitlisted jobs, some
    of which may turn out to have started, so look at a job's state only inside the block.

    A plain `with` leaves the change in the open transaction, for a caller that has more to add or can't wait.
    """

    def __init__(self, core: Core, permit: Permit, verb: str | None = None, subject: str = "") -> None:
        self._core = core
        self._permit = permit
        self._verb = verb
        self._subject = subject

    def put_document(self, kind: str, key: str, document: object) -> None:
        """Store anything that msgspec can write as JSON, in place of an earlier document of this kind and key."""
        self._core.journal.put_document(kind, key, document)

    def delete_document(self, kind: str, key: str) -> None:
        """It is no error if there is none."""
        self._core.journal.delete_document(kind, key)

    def audit_now(self) -> None:
        """For a change that takes several commits: have the entry in the first of them."""
        if self._verb is not None:
            self._core.journal.audit(self._permit.name, self._verb, self._subject)
            self._verb = None

    def __enter__(self) -> Self:
        if self._permit.is_refusable:
            self._core.journal.require_writable()
        self._core.waitlisting.recall()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            self.audit_now()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            self.audit_now()
            await self._core.saved()


def audit(core: Core, permit: Permit, verb: str, subject: str) -> None:
    """Log a deed that changes nothing in the store, and so goes ahead even while the store can't be written."""
    core.journal.audit(permit.name, verb, subject)
