"""Files from clients. An upload is a set of them that grows until a submission takes it."""

import asyncio
import math
import os
import re
import secrets
import shutil
import time
from collections.abc import AsyncIterable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from jsim_provider.batch.transfers import stored_name
from jsim_provider.config.staging import StagingConfig
from jsim_provider.disk import sync
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.staging.places import explained, receiving
from jsim_provider.state_folder import StateFolder
from jsim_provider.units import format_size

UNCLAIMED_SECONDS = 24 * 3600
_WRITE_BYTES = 4 << 20
_BLOCK_BYTES = 4096


class TooLargeError(RefusedError):
    pass


class Uploads:
    def __init__(self, folder: StateFolder, config: StagingConfig) -> None:
        self._waiting = folder.path / "incoming"
        self._claimed = folder.uploads
        self._limit = config.max_upload
        self._used: dict[str, int] = {}  # bytes in each owner's unclaimed uploads, while some are arriving
        self._arriving: dict[str, int] = {}

    def claimed(self, key: str) -> Path:
        return self._claimed / key

    def _folder(self, owner: str, upload: str) -> Path:
        if not re.fullmatch(r"[\w-]{1,64}", upload, re.ASCII):
            raise InvalidError("An upload's name is 1 to 64 letters, digits, '-' and '_'")
        return self._waiting / stored_name(owner) / upload

    def waiting(self, owner: str, upload: str, name: str) -> Path:
        return self._folder(owner, upload) / stored_name(name)

    async def add(
        self, owner: str, upload: str, name: str, pieces: AsyncIterable[bytes], size: int, is_executable: bool
    ) -> None:
        folder = self._folder(owner, upload)
        self._arriving[owner] = self._arriving.get(owner, 0) + 1
        try:
            self._used.setdefault(owner, await asyncio.to_thread(self._prepare, folder))
            self._check(owner, size)
            await self._write(owner, folder / stored_name(name), pieces, is_executable)
        except OSError as error:
            raise RefusedError(f"The file could not be stored: {explained(error)}") from error
        finally:
            self._arriving[owner] -= 1
            if not self._arriving[owner]:
                self._used.pop(owner, None)

    def _check(self, owner: str, more: int) -> None:
        if self._used[owner] + more > self._limit:
            raise TooLargeError(f"A user's uploads that no job has yet may hold at most {format_size(self._limit)}")

    def drop_abandoned(self) -> float:
        """Gives the time when the next may be. Waits for the disk."""
        due = math.inf
        for each in self._waiting.glob("*/*"):
            with suppress(OSError):
                if (ends_at := each.stat().st_mtime + UNCLAIMED_SECONDS) <= time.time():
                    shutil.rmtree(each)
                else:
                    due = min(due, ends_at)
        return due

    def _prepare(self, folder: Path) -> int:
        """Gives the bytes that the owner has waiting."""
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)  # for the owner's stager, which is handed it open
        used = 0
        for each in folder.parent.glob("*/*"):
            with suppress(FileNotFoundError):
                used += max(each.stat().st_size, _BLOCK_BYTES)
        return used

    async def _write(self, owner: str, path: Path, pieces: AsyncIterable[bytes], is_executable: bool) -> None:
        with ExitStack() as stack:
            file = await asyncio.to_thread(stack.enter_context, receiving(str(path), durable=True))
            os.fchmod(file.fileno(), 0o755 if is_executable else 0o644)
            gathered = bytearray()
            async for piece in pieces:
                self._check(owner, len(piece))
                self._used[owner] += len(piece)
                gathered += piece
                if len(gathered) >= _WRITE_BYTES:
                    await asyncio.to_thread(file.write, gathered)
                    gathered = bytearray()
            await asyncio.to_thread(file.write, gathered)
            await asyncio.to_thread(stack.close)

    def claim(self, owner: str, upload: str | None, needed: Iterable[str]) -> str | None:
        """Take the upload for a submission, and give the key that it is kept under. Waits for the disk."""
        folder = self._folder(owner, upload) if upload else None
        for name in needed:
            if folder is None or not (folder / stored_name(name)).exists():
                raise InvalidError(f"The job needs the client's file {name[:200]!r}, which was not uploaded")
        if folder is None or not folder.exists():
            return None
        self._claimed.mkdir(exist_ok=True)
        folder.rename(self.claimed(key := secrets.token_hex(16)))
        sync(self._claimed, self._claimed.parent)
        return key

    def give_back(self, owner: str, upload: str, key: str) -> None:
        """The submission was refused, and may be made again."""
        self.claimed(key).rename(self._folder(owner, upload))

    def discard(self, owner: str, upload: str) -> None:
        shutil.rmtree(self._folder(owner, upload), ignore_errors=True)

    def remove(self, key: str) -> None:
        shutil.rmtree(self.claimed(key), ignore_errors=True)
