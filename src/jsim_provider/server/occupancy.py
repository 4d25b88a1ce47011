"""How many connections each user keeps busy. An idle one is not counted, since it gives way to any newcomer."""

from collections.abc import Hashable

from jsim_provider.server.exchange import HttpError

_RETRY_AFTER = [(b"retry-after", b"2")]


class CrowdedError(HttpError):
    """The request was not begun, because its user has too many others under way."""

    def __init__(self, message: str) -> None:
        super().__init__(503, message, _RETRY_AFTER)


class Occupancy:
    """Keeps connections free for other users, and keeps a user's waits from shutting out their own commands."""

    def __init__(self, *, in_all: int, for_a_user: int) -> None:
        self._in_all = in_all
        self._for_a_user = min(for_a_user, max(in_all // 2, 1))
        self._for_waits = self._for_a_user * 7 // 8
        self._users: dict[Hashable, str] = {}  # by request
        self._counts: dict[str, int] = {}

    def take(self, request: Hashable, user: str) -> None:
        """Count the request as the user's until it is given back, or raise CrowdedError."""
        if request in self._users:
            return
        count = self._counts.get(user, 0)
        if count >= self._for_a_user:
            raise CrowdedError(
                f"{user} has {count} requests under way, the most that one user may have "
                "(limits.max_connections, or half of the server's connections)"
            )
        self._users[request] = user
        self._counts[user] = count + 1

    def allow_wait(self, request: Hashable) -> None:
        """Raises CrowdedError unless a request that is counted may take long.

        A user's waits take no more than then remains free, so something remains however many users wait.
        """
        if request not in self._users:  # its client has left
            return
        user = self._users[request]
        free = self._in_all - len(self._users)
        if self._counts[user] > min(self._for_waits, free):
            raise CrowdedError(
                f"{user} has too many requests under way for another to wait (limits.max_connections); "
                "try again shortly, or ask without a Timeout"
            )

    def give_back(self, request: Hashable) -> None:
        """It has been answered, or its client has left."""
        user = self._users.pop(request, None)
        if user is not None:
            self._counts[user] -= 1
            if not self._counts[user]:
                del self._counts[user]
