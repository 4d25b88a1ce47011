"""One owner's dealings with another server: its connections, and one poll for all of that owner's jobs."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import TypeVar

from jsim_provider.backends.forward.connecting import connect
from jsim_provider.backends.forward.peer import Peer, Sighting, UntrustedError
from jsim_provider.backends.remote import OutOfReachError, cancel
from jsim_provider.backends.tasks import fault_in_words, start_task
from jsim_provider.config.hosts import OtherServer
from jsim_provider.errors import DeniedError, JsimError

logger = logging.getLogger(__name__)

T = TypeVar("T")

_CONNECTIONS = 4
_POLL_SECONDS = 0.2
_OUTAGE_POLL_SECONDS = 1
_DENIED_POLL_SECONDS = 10  # a server locks out a user who fails to log in too often


class PeerSession:
    """Makes one owner's calls to another server off the event loop, and tells `watchers` of their jobs there."""

    def __init__(self, name: str, server: OtherServer, owner: str, on_return: Callable[[], None]) -> None:
        self.name = name
        self.server = server
        self._owner = owner
        self._on_return = on_return
        self._threads = ThreadPoolExecutor(_CONNECTIONS, f"forward-{name}")
        self._peers: dict[int, Peer] = {}  # by thread
        self._poller: asyncio.Task[None] | None = None
        self.problem: str | None = None  # why it can't be reached
        self.denial: str | None = None  # why the last poll's login failed
        self.turn = asyncio.Lock()  # keeps hand-overs in order
        # Each with its job's ID there, which two may share: a server that was set up anew gives them out again.
        self.watchers: dict[Callable[[Sighting | None], None], str] = {}

    async def call(self, action: Callable[[Peer], T]) -> T:
        """Run an action on a free connection. Raises OutOfReachError, and then polls until the server is back."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._call, action)
        except OutOfReachError as error:
            self.problem = f"{self.name}: {error}"
            self.keep_polling()
            raise OutOfReachError(self.problem) from error

    async def call_apart(self, action: Callable[[Peer], T]) -> T:
        """For an action that may take long. It has a connection of its own, and a failure is no outage."""

        def run() -> T:
            with closing(connect(self.server, self._owner)) as peer:
                return action(peer)

        threads = ThreadPoolExecutor(1, f"forward-{self.name}")
        try:
            return await asyncio.get_running_loop().run_in_executor(threads, run)
        finally:
            threads.shutdown(wait=False)

    def _call(self, action: Callable[[Peer], T]) -> T:
        thread = threading.get_ident()
        if thread in self._peers:
            with suppress(DeniedError, UntrustedError):  # its password or CA file may have been replaced since
                return self._call_peer(thread, action)
        self._peers[thread] = connect(self.server, self._owner)
        return self._call_peer(thread, action)

    def _call_peer(self, thread: int, action: Callable[[Peer], T]) -> T:
        try:
            return action(self._peers[thread])
        except (DeniedError, UntrustedError):
            self._peers.pop(thread).close()  # the next one reads the password and the CA file anew
            raise

    def keep_polling(self) -> None:
        """Start the poll unless it is running. It ends by itself when there is no watcher and no outage."""
        if self._poller is None or self._poller.done():
            self._poller = start_task(self._poll())

    async def _poll(self) -> None:
        while self.watchers or self.problem:
            began = time.monotonic()
            found = {}
            delay = _POLL_SECONDS
            try:
                found = await self._unfinished()
                self.denial = None
            except OutOfReachError:
                delay = _OUTAGE_POLL_SECONDS
            except JsimError as error:
                delay = _DENIED_POLL_SECONDS
                self.denial = f"{self.name}: {error}"
            except Exception as error:
                logger.exception("The poll of %s failed, and is tried again", self.name)
                delay = _OUTAGE_POLL_SECONDS
                self.problem = f"{self.name}: {fault_in_words(error)}"
            if self.problem and delay != _OUTAGE_POLL_SECONDS:
                self.problem = None
                self._on_return()
            for watcher, job_id in self.watchers.items():
                watcher(found.get(job_id))
            rest = min(4 * (time.monotonic() - began), _DENIED_POLL_SECONDS)  # a slow server is asked less often
            await asyncio.sleep(max(delay, rest))
        self.denial = None

    async def _unfinished(self) -> dict[str, Sighting]:
        job_ids = set(self.watchers.values())
        return await self.call(lambda peer: peer.unfinished(job_ids))

    async def close(self) -> None:
        """Stop polling, wait for the calls under way, and hang up. The jobs there go on."""
        if self._poller:
            await cancel([self._poller])
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
        for peer in self._peers.values():
            peer.close()
