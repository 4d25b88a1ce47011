"""Which login reaches which server."""

from collections.abc import Callable

from jsim_provider.backends.forward.route import Target
from jsim_provider.backends.forward.session import PeerSession
from jsim_provider.config import Config
from jsim_provider.errors import DeniedError


class Sessions:
    """One session for each server and owner, made when it is first needed."""

    def __init__(self, config: Config, on_return: Callable[[], None]) -> None:
        self._config = config
        self._on_return = on_return
        self._sessions: dict[tuple[str, str], PeerSession] = {}

    def of(self, target: Target, owner: str) -> PeerSession:
        """Raises JsimError if the configuration lacks the server, or an account there for the owner."""
        name = target.server
        server = target.settings(self._config)
        if owner not in server.accounts:
            raise DeniedError(f"{owner} has no account on {name} (hosts.servers.{name}.accounts)")
        if (name, owner) not in self._sessions:
            self._sessions[name, owner] = PeerSession(name, server, owner, self._on_return)
        return self._sessions[name, owner]

    async def close(self) -> None:
        """Hang up. The jobs there go on."""
        for session in self._sessions.values():
            await session.close()
