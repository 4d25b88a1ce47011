"""Deleting on another server what was forwarded there, once the job has been deleted here.

Each forwarded job has a file that lists its attempts there. Deleting the job moves that file to a second folder,
where it waits until the other servers have answered, across outages and restarts.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from jsim_provider.backends.forward.peer import Peer, Sighting
from jsim_provider.backends.forward.session import PeerSession
from jsim_provider.backends.remote import cancel
from jsim_provider.backends.tasks import start_task
from jsim_provider.batch.job import Job
from jsim_provider.config import Config
from jsim_provider.errors import JsimError, NotFoundError, RefusedError
from jsim_provider.state_folder import StateFolder

logger = logging.getLogger(__name__)

# A copy of the state folder drops all that is named `forwarded-*`, and so deletes nothing of the original's.
_KEPT = "forwarded-jobs"
_DELETED = "forwarded-deleted"
_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 300


class Remain(msgspec.Struct, frozen=True):
    """One attempt as another server has it."""

    server: str  # its name in the configuration
    identity: str
    owner: str  # here
    job_id: str  # there


def note_remain(folder: StateFolder, job: Job, remain: Remain) -> None:
    """Remember where an attempt went. Noting it twice does no harm, and nor is a failure the job's."""
    path = folder.path / _KEPT / folder.file_tags.stem(job.id)
    try:
        path.parent.mkdir(0o700, exist_ok=True)
        with path.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(remain))
    except OSError as error:
        logger.warning("Job %d will stay on %s when it is deleted here: %s", job.id, remain.server, error)


def _remains_in(path: Path) -> list[Remain]:
    remains = []
    for line in path.read_bytes().splitlines():
        with suppress(msgspec.DecodeError):  # empty, or cut short by a crash
            remains.append(msgspec.json.decode(line, type=Remain))
    return remains


def _delete_there(remain: Remain, peer: Peer) -> bool:
    """False if it has to end first, as one does that was given up during an outage."""
    if peer.check_route(None, []) != remain.identity:  # a server that was set up anew has other jobs by these IDs
        return True
    with suppress(NotFoundError):
        if isinstance(peer.look(remain.job_id), Sighting):
            with suppress(RefusedError):  # it has just ended
                peer.control(remain.job_id, "kill")
            return False
        peer.control(remain.job_id, "delete")
    return True


class Remains:
    """Carries deletions to the other servers, whether or not a queue still forwards to them."""

    def __init__(self, folder: StateFolder, config: Config) -> None:
        self._folder = folder
        self._servers = config.hosts.servers
        self._has_news = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        """Begins with what an earlier server left undone."""
        self._tasks = [start_task(self._keep_deleting())]

    async def close(self) -> None:
        """The next server deletes what is left."""
        await cancel(self._tasks)

    async def delete(self, jobs: Sequence[Job]) -> None:
        """Call it for any jobs that have left the store. It does not wait for another server."""
        if not (self._folder.path / _KEPT).exists():
            return
        try:
            if await asyncio.to_thread(self._mark_deleted, jobs):
                self._has_news.set()
        except OSError as error:
            logger.warning("Deleted jobs stay on other servers: %s", error)

    def _mark_deleted(self, jobs: Sequence[Job]) -> bool:
        has_any = False
        for job in jobs:
            path = self._folder.path / _KEPT / self._folder.file_tags.stem(job.id)
            if job.attempt and path.exists():
                (self._folder.path / _DELETED).mkdir(0o700, exist_ok=True)
                path.rename(self._folder.path / _DELETED / path.name)
                has_any = True
        return has_any

    async def _keep_deleting(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            self._has_news.clear()
            if await self._delete_marked():
                pause = _FIRST_PAUSE_SECONDS
                await self._has_news.wait()
                continue
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _delete_marked(self) -> bool:
        """Whether none is left."""
        sessions: dict[tuple[str, str], PeerSession | None] = {}
        is_done = True
        try:
            for path in await asyncio.to_thread(list, (self._folder.path / _DELETED).glob("*")):
                remains = await asyncio.to_thread(_remains_in, path)
                if all([await self._delete_one(remain, sessions) for remain in remains]):
                    path.unlink()
                else:
                    is_done = False
        except OSError as error:
            logger.warning("Deleted jobs are still on other servers: %s", error)
            is_done = False
        finally:
            for session in filter(None, sessions.values()):
                await session.close()
        return is_done

    async def _delete_one(self, remain: Remain, sessions: dict[tuple[str, str], PeerSession | None]) -> bool:
        """In `sessions`, an account that has failed is None, and is not tried again in this round."""
        key = remain.server, remain.owner
        server = self._servers.get(remain.server)
        if server is None or remain.owner not in server.accounts:  # it may be put back
            return False
        if key not in sessions:
            sessions[key] = PeerSession(remain.server, server, remain.owner, on_return=self._has_news.set)
        session = sessions[key]
        if session is None:
            return False
        try:
            return await session.call(partial(_delete_there, remain))
        except JsimError as error:
            logger.warning("Deleted jobs of %s are still on %s: %s", remain.owner, remain.server, error)
            await session.close()
            sessions[key] = None
            return False
