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
from typing import BinaryIO

from jsim_provider.backends.attempt import disk_reserve
from jsim_provider.batch.transfers import stored_name
from jsim_provider.config import Config
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.formats.units import format_size
from jsim_provider.host.disk import require_room, sync
from jsim_provider.host.files import explained, receiving
from jsim_provider.staging.upload_sizes import BLOCK_BYTES, UploadSizes, file_bytes, folder_bytes
from jsim_provider.state_folder import StateFolder

UNCLAIMED_SECONDS = 24 * 3600
_WRITE_BYTES = 4 << 20


class TooLargeError(RefusedError):
    """The file would take its user past the limit on uploads that no job has yet."""


class Uploads:
    """Keeps each user's uploads apart, within a limit, until a submission claims them or a day has passed."""

    def __init__(self, folder: StateFolder, config: Config) -> None:
        self._waiting = folder.path / "incoming"
        self._claimed = folder.uploads
        self._limit = min(config.staging.max_upload, config.limits.max_stored_output or config.staging.max_upload)
        self._reserve = disk_reserve(config)
        self._sizes = UploadSizes()

    def claimed(self, key: str) -> Path:
        """The folder of an upload that a submission has taken, by the key that `claim` gave."""
        return self._claimed / key

    def _folder(self, owner: str, upload: str) -> Path:
        if not re.fullmatch(r"[\w-]{1,64}", upload, re.ASCII):
            raise InvalidError("An upload's name is 1 to 64 letters, digits, '-' and '_'", field="transfers")
        return self._waiting / stored_name(owner) / upload

    def waiting(self, owner: str, upload: str, name: str) -> Path:
        """The path that a file has in an upload that no submission has taken. It may not exist."""
        return self._folder(owner, upload) / stored_name(name)

    async def add(
        self, owner: str, upload: str, name: str, pieces: AsyncIterable[bytes], size: int, is_executable: bool
    ) -> None:
        """Store one file, whole and on disk or not at all, in place of any of the same name.

        `size` is what the client announced; the limit holds for what really arrives too.
        """
        folder = self._folder(owner, upload)
        try:
            await self._write(folder / stored_name(name), pieces, size=size, is_executable=is_executable)
        except OSError as error:
            raise RefusedError(f"The file could not be stored: {explained(error)}") from error

    def _check(self, folder: Path, more: int) -> None:
        if self._sizes.of_user(folder) + more > self._limit:
            raise TooLargeError(f"A user's uploads that no job has yet may hold at most {format_size(self._limit)}")

    def drop_abandoned(self) -> float:
        """Delete the uploads that nobody claimed in time, and give the time when the next is due.

        Waits for the disk.
        """
        due = math.inf
        for each in self._waiting.glob("*/*"):
            with suppress(OSError):
                ends_at = each.stat().st_mtime + UNCLAIMED_SECONDS
                if ends_at <= time.time():
                    shutil.rmtree(each)
                    self._sizes.forget(each)
                else:
                    due = min(due, ends_at)
        return due

    async def _write(self, path: Path, pieces: AsyncIterable[bytes], *, size: int, is_executable: bool) -> None:
        folder = path.parent
        received = 0
        counted = 0
        mode = 0o644
        if is_executable:
            mode = 0o755
        try:
            with ExitStack() as stack:
                file = await asyncio.to_thread(self._begin, stack, path, size)
                os.fchmod(file.fileno(), mode)
                gathered = bytearray()
                async for piece in pieces:
                    self._check(folder, len(piece))
                    self._sizes.add(folder, len(piece))
                    counted += len(piece)
                    gathered += piece
                    if len(gathered) >= _WRITE_BYTES:
                        await asyncio.to_thread(self._append, file, gathered)
                        gathered = bytearray()
                replaced = await asyncio.to_thread(self._complete, stack, file, path=path, rest=gathered)
                received = max(counted, BLOCK_BYTES) - replaced
        finally:
            self._sizes.add(folder, received - counted)

    def _begin(self, stack: ExitStack, path: Path, size: int) -> BinaryIO:
        folder = path.parent
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)  # for the owner's stager, which is handed it open
        self._sizes.load(folder)
        self._check(folder, size)
        require_room(folder, size, self._reserve)
        return stack.enter_context(receiving(str(path), durable=True))

    def _append(self, file: BinaryIO, content: bytearray) -> None:
        require_room(file.fileno(), len(content), self._reserve)
        file.write(content)

    def _complete(self, stack: ExitStack, file: BinaryIO, *, path: Path, rest: bytearray) -> int:
        """Gives what the file that it replaces counted for."""
        self._append(file, rest)
        replaced = file_bytes(path)
        stack.close()
        return replaced

    def claim(self, owner: str, upload: str | None, needed: Iterable[str]) -> str | None:
        """Take the upload for a submission, and give the key that it is kept under. Waits for the disk."""
        folder = None
        if upload:
            folder = self._folder(owner, upload)
        for name in needed:
            if folder is None or not (folder / stored_name(name)).exists():
                raise InvalidError(
                    f"The job needs the client's file {name[:200]!r}, which was not uploaded", field="transfers"
                )
        if folder is None or not folder.exists():
            return None
        self._claimed.mkdir(exist_ok=True)
        key = secrets.token_hex(16)
        folder.rename(self.claimed(key))
        self._sizes.forget(folder)
        sync(self._claimed, self._claimed.parent)
        return key

    def give_back(self, owner: str, upload: str, key: str) -> None:
        """Undo `claim`, because the submission was refused and may be made again."""
        folder = self._folder(owner, upload)
        self.claimed(key).rename(folder)
        self._sizes.add(folder, folder_bytes(folder))

    def discard(self, owner: str, upload: str) -> None:
        """Delete an upload that no submission has taken. One that does not exist is no error."""
        folder = self._folder(owner, upload)
        shutil.rmtree(folder, ignore_errors=True)
        self._sizes.forget(folder)

    def remove(self, key: str) -> None:
        """Delete a claimed upload, once no job needs it."""
        shutil.rmtree(self.claimed(key), ignore_errors=True)
