"""The open enumerations of the Pull operations (DSP0200, 5.4.2.24)."""

import secrets
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from jsim_provider.cim.limits import DEFAULT_TIMEOUT_SECONDS, MAX_OPEN_A_USER, MAX_TIMEOUT_SECONDS
from jsim_provider.cimxml.cursor import Cursor
from jsim_provider.wire.status import CimError, Status


@dataclass
class Enumeration:
    """One open enumeration: where it has got to, and when it expires, by the monotonic clock."""

    cursor: Cursor
    namespace: str
    pull_operation: str
    timeout: int
    expires_at: float
    busy: bool = False

    def is_open(self, now: float) -> bool:
        """Whether it has not expired. One that is in use never has."""
        return self.busy or self.expires_at > now

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """It does not expire meanwhile, and its timeout starts again afterwards."""
        self.busy = True
        try:
            yield
        finally:
            self.busy = False
            self.expires_at = time.monotonic() + self.timeout


class Enumerations:
    """Each user's open enumerations, by their contexts. Nobody can reach another's."""

    def __init__(self) -> None:
        self._by_user: dict[Hashable, dict[str, Enumeration]] = {}
        self._sweep_at = 0.0

    def open(self, user: Hashable, cursor: Cursor, namespace: str, pull_operation: str, timeout: int | None) -> str:
        """Start an enumeration and give its context. Refuses a timeout out of range, and a user with too many open."""
        if timeout is None:
            timeout = DEFAULT_TIMEOUT_SECONDS
        if not 0 < timeout <= MAX_TIMEOUT_SECONDS:
            raise CimError(
                Status.INVALID_OPERATION_TIMEOUT,
                f"OperationTimeout must be from 1 to {MAX_TIMEOUT_SECONDS} seconds",
            )
        now = time.monotonic()
        if now >= self._sweep_at:  # each job that has a credential is a user, and most never come back
            self._sweep_at = now + DEFAULT_TIMEOUT_SECONDS
            self._forget_expired(now)
        own = self._open_of(user, now)
        self._by_user[user] = own
        if len(own) >= MAX_OPEN_A_USER:
            raise CimError(
                Status.SERVER_LIMITS_EXCEEDED, f"A user may have at most {MAX_OPEN_A_USER} enumerations open"
            )
        context = secrets.token_hex(16)
        own[context] = Enumeration(
            cursor=cursor, namespace=namespace, pull_operation=pull_operation, timeout=timeout, expires_at=now + timeout
        )
        return context

    def _forget_expired(self, now: float) -> None:
        still_open = {user: self._open_of(user, now) for user in self._by_user}
        self._by_user = {user: own for user, own in still_open.items() if own}

    def _open_of(self, user: Hashable, now: float) -> dict[str, Enumeration]:
        return {key: each for key, each in self._by_user.get(user, {}).items() if each.is_open(now)}

    def find(self, user: Hashable, namespace: str, context: str) -> Enumeration:
        """The user's enumeration. Raises CimError unless it is open in this namespace, and not in use."""
        found = self._by_user.get(user, {}).get(context)
        if found is None or found.namespace != namespace or not found.is_open(time.monotonic()):
            raise CimError(Status.INVALID_ENUMERATION_CONTEXT, "The enumeration context is unknown, closed or expired")
        if found.busy:
            raise CimError(Status.FAILED, "Another request is still pulling from this enumeration")
        return found

    def close(self, user: Hashable, context: str) -> None:
        """Forget an enumeration, if it is still known."""
        self._by_user.get(user, {}).pop(context, None)
