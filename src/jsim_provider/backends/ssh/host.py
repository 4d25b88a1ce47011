"""An SSH host: its slots, and one kept connection for each owner of jobs."""

import asyncio
import hashlib
import importlib
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from jsim_provider.backends.protocol import BackendContext
from jsim_provider.backends.remote import OutOfReachError, server_identity
from jsim_provider.backends.ssh.agent import Agent
from jsim_provider.backends.ssh.facts import FactReader
from jsim_provider.backends.tasks import fault_in_words, start_task
from jsim_provider.batch.matching import HostFacts
from jsim_provider.config.hosts import SshAccount, SshHost
from jsim_provider.errors import DeniedError, JsimError, RefusedError
from jsim_provider.host.unix_users import own_name

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection

logger = logging.getLogger(__name__)

_CONNECT_SECONDS = 15
_KEEPALIVE_SECONDS = 5
_FACTS_SECONDS = 5
_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 10
_REFUSAL_HOLDS_SECONDS = 30  # hosts ban an address that fails to log in too often
_TRANSFERS_AT_ONCE = 4  # OpenSSH allows ten channels on a connection


class Host:
    """One configured host, with what it last said of itself and the number of its slots that jobs have `taken`."""

    def __init__(self, name: str, settings: SshHost, context: BackendContext) -> None:
        self.name = name
        self.settings = settings
        self.context = context
        self.facts: HostFacts | None = None  # the latest, which stay while it is out of reach
        self.facts_at = 0.0
        self.taken = 0
        self.sessions: dict[str, Session] = {}

    def admits(self, owner: str) -> bool:
        """Only the account that runs the server, whose keys these are, needs no entry."""
        return owner in self.settings.accounts or owner == own_name()

    def session(self, owner: str) -> "Session":
        """The owner's connection, which is begun if need be. Raises DeniedError if the owner has no account here."""
        if not self.admits(owner):
            raise DeniedError(f"{owner} has no account on {self.name} (hosts.ssh.{self.name}.accounts)")
        if owner not in self.sessions:
            self.sessions[owner] = Session(self, owner)
        self.sessions[owner].keep_connected()
        return self.sessions[owner]

    @property
    def problem(self) -> str | None:
        """None while some connection to it works."""
        if any(session.agent for session in self.sessions.values()):
            return None
        return next((session.problem for session in self.sessions.values()), "not connected")


class Session:
    """One owner's connection to a host. It is made again whenever it is lost, and its attempts are then told."""

    def __init__(self, host: Host, owner: str) -> None:
        self.host = host
        self._owner = owner
        self._account = host.settings.accounts.get(owner, SshAccount())
        self.agent: Agent | None = None
        self.connection: SSHClientConnection | None = None
        self.problem = "connecting"
        self.is_refused = False  # trying again won't help
        self.folder = b""
        self.attempts: dict[str, Callable[[], None]] = {}  # by name: what to call when there may be news
        self.transfers = asyncio.Semaphore(_TRANSFERS_AT_ONCE)
        self.tried = asyncio.Event()
        self.task: asyncio.Task[None] | None = None

    def keep_connected(self) -> None:
        """Begin connecting in the background, unless that is under way. It never waits."""
        if self.task is None or self.task.done():
            self.is_refused = False
            self.problem = "connecting"
            self.task = start_task(self._keep_connected())

    async def reach(self) -> Agent:
        """The shell on the host, once the first try to connect is over. Raises OutOfReachError while there is none."""
        await self.tried.wait()
        if self.agent is None:
            raise OutOfReachError(f"{self.host.name}: {self.problem}")
        return self.agent

    async def _keep_connected(self) -> None:
        delay = _FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                await self._use_one_connection()
            except Exception as error:
                logger.exception("The connection to %s failed, and is tried again", self.host.name)
                self.is_refused = False
                self.problem = fault_in_words(error)
            self.agent = None
            self._announce()
            delay = min(delay * 2, _LONGEST_RETRY_SECONDS)
            if time.monotonic() - began > _CONNECT_SECONDS * 2:  # it had been working
                delay = _FIRST_RETRY_SECONDS
            if self.is_refused:
                await asyncio.sleep(_REFUSAL_HOLDS_SECONDS)
            else:
                await asyncio.sleep(delay)
            if self.is_refused and not self.attempts:
                return

    async def _use_one_connection(self) -> None:
        """Returns once it is lost or can't be made, with the reason in `problem`."""
        await asyncio.to_thread(importlib.import_module, "asyncssh")
        import asyncssh

        try:
            async with await self.connect() as self.connection:
                await self._serve(self.connection)
        except (OSError, ValueError, asyncssh.Error, JsimError) as error:
            self.is_refused = isinstance(error, asyncssh.PermissionDenied | RefusedError)
            self.problem = str(error) or "no answer"

    async def connect(self) -> "SSHClientConnection":
        """A new connection as the owner, for the caller to close."""
        import asyncssh

        settings = self.host.settings
        key = self._account.key or settings.key
        # Whatever keys the server's own account has, others get only one that is named for them or for the host.
        if key is None and self._owner != own_name():
            raise RefusedError(f"no key is set for {self._owner}")
        keys: Sequence[asyncssh.SSHKey] = ()  # asyncssh then looks for the account's usual ones
        try:
            if key:
                keys = [await asyncio.to_thread(asyncssh.read_private_key, key)]
        except (OSError, asyncssh.KeyImportError) as error:
            raise RefusedError(
                f"the key for {self._owner} can't be read: {getattr(error, 'strerror', error)}"
            ) from None
        try:
            known_hosts = await asyncio.to_thread(asyncssh.read_known_hosts, settings.known_hosts)
        except (OSError, ValueError) as error:
            raise OutOfReachError(f"known_hosts can't be read: {getattr(error, 'strerror', error)}") from None
        return await asyncssh.connect(
            settings.address or self.host.name,
            settings.port,
            username=self._account.user or self._owner,
            client_keys=keys,
            known_hosts=known_hosts,
            config=None,
            agent_path=None,
            preferred_auth="publickey",
            connect_timeout=_CONNECT_SECONDS,
            keepalive_interval=_KEEPALIVE_SECONDS,
        )

    async def _serve(self, connection: "SSHClientConnection") -> None:
        agent = Agent(await connection.create_process(f"exec sh -s {secrets.token_hex(8)}", encoding=None))
        work = [agent.read_answers(), agent.read_endings(self._on_end), self._attend(agent)]
        tasks = [asyncio.create_task(each) for each in work]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _attend(self, agent: Agent) -> None:
        host = self.host
        # Hosts may share a home folder, and servers and owners an account.
        own = "\0".join([server_identity(host.context.folder), host.name, self._owner]).encode()
        await agent.call("true")  # whatever the login printed comes before this answer
        listing = await agent.call("settle", f"{host.settings.folder}/{hashlib.sha256(own).hexdigest()[:16]}")
        self.folder, *names = listing.splitlines()
        for name in names:
            if name.decode(errors="replace") not in self.attempts:
                agent.send("discard", name)
        reader = FactReader(host.name, host.settings)
        while True:
            host.facts = reader.read(await agent.call("facts"))
            host.facts_at = time.time()
            if self.agent is None:
                self.agent = agent
                self.is_refused = False
                self._announce()
            await asyncio.sleep(_FACTS_SECONDS)

    def _on_end(self, name: str) -> None:
        nudge = self.attempts.get(name)
        if nudge:
            nudge()

    def _announce(self) -> None:
        self.tried.set()
        for nudge in self.attempts.values():
            nudge()
        self.host.context.listener.has_room()
