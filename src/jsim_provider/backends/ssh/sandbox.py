"""Carrying a job's sandbox to an SSH host and back."""

import asyncio
import tempfile
from typing import IO, Any

from jsim_provider.backends.archives import pack, unpack
from jsim_provider.backends.remote import CHUNK_BYTES, OutOfReachError
from jsim_provider.backends.script import quoted
from jsim_provider.backends.ssh.host import Session
from jsim_provider.errors import RefusedError


async def send(session: Session, owner: str, here: bytes, there: bytes) -> None:
    async with session.transfers:
        with tempfile.TemporaryFile(dir=session.host.context.folder.path) as archive:
            await asyncio.to_thread(pack, owner, here, archive)
            await _on_host(
                session, b"mkdir -p %s && cd %s && tar -xf -" % (quoted(there), quoted(there)), archive, True
            )


async def fetch(session: Session, owner: str, here: bytes, there: bytes) -> None:
    async with session.transfers:
        with tempfile.TemporaryFile(dir=session.host.context.folder.path) as archive:
            await _on_host(session, b"cd %s && tar -cf - ." % quoted(there), archive, False)
            await asyncio.to_thread(unpack, owner, here, archive)


async def _on_host(session: Session, command: bytes, archive: IO[bytes], is_input: bool) -> None:
    import asyncssh

    await session.reach()
    assert session.connection
    try:
        # The login shell may be of any kind, but each takes a plain word in single quotes.
        line = b"exec sh -c " + quoted(command)
        async with session.connection.create_process(line, encoding=None) as process:
            complaint = asyncio.create_task(_complaint(process.stderr))
            try:
                while is_input and (chunk := await asyncio.to_thread(archive.read, CHUNK_BYTES)):
                    process.stdin.write(chunk)
                    await process.stdin.drain()
                process.stdin.write_eof()
            except BrokenPipeError:
                pass  # its exit status says why
            while chunk := await process.stdout.read(CHUNK_BYTES):
                await asyncio.to_thread(archive.write, chunk)
            await process.wait_closed()
    except (ConnectionError, asyncssh.Error) as error:
        raise OutOfReachError(f"{session.host.name}: {error}") from error
    if process.returncode is None:
        raise OutOfReachError(f"{session.host.name}: the connection was lost")
    if process.returncode:
        raise RefusedError(await complaint)


async def _complaint(stream: Any) -> str:
    import asyncssh

    start = b""
    try:
        while chunk := await stream.read(CHUNK_BYTES):
            start = (start + chunk)[:500]
    except (ConnectionError, asyncssh.Error):
        pass
    return start.decode(errors="replace").strip()
