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
    """Copy the folder `here` into the host's folder `there`. After an OutOfReachError it may be repeated."""
    async with session.transfers:
        with tempfile.TemporaryFile(dir=session.host.context.folder.path) as archive:
            await asyncio.to_thread(pack, owner, here, archive)
            command = b"mkdir -p %s && cd %s && tar -xf -" % (quoted(there), quoted(there))
            await _on_host(session, command, archive, is_input=True)


async def fetch(session: Session, owner: str, here: bytes, there: bytes) -> None:
    """Replace what `here` holds with the host's folder `there`. Nothing here changes until all has arrived."""
    async with session.transfers:
        with tempfile.TemporaryFile(dir=session.host.context.folder.path) as archive:
            await _on_host(session, b"cd %s && tar -cf - ." % quoted(there), archive, is_input=False)
            await asyncio.to_thread(unpack, owner, here, archive, packed_at=there)


async def _on_host(session: Session, command: bytes, archive: IO[bytes], *, is_input: bool) -> None:
    import asyncssh

    await session.reach()
    assert session.connection
    try:
        # The login shell may be of any kind, but each takes a plain word in single quotes.
        line = b"exec sh -c " + quoted(command)
        async with session.connection.create_process(line, encoding=None) as process:
            complaint = asyncio.create_task(_complaint(process.stderr))
            try:
                if is_input:
                    await _feed(archive, process.stdin)
                process.stdin.write_eof()
            except BrokenPipeError:
                pass  # its exit status says why
            await _collect(process.stdout, archive)
            await process.wait_closed()
    except (ConnectionError, asyncssh.Error) as error:
        raise OutOfReachError(f"{session.host.name}: {error}") from error
    if process.returncode is None:
        raise OutOfReachError(f"{session.host.name}: the connection was lost")
    if process.returncode:
        raise RefusedError(await complaint)


async def _feed(archive: IO[bytes], stream: Any) -> None:
    while True:
        chunk = await asyncio.to_thread(archive.read, CHUNK_BYTES)
        if not chunk:
            return
        stream.write(chunk)
        await stream.drain()


async def _collect(stream: Any, archive: IO[bytes]) -> None:
    while True:
        chunk = await stream.read(CHUNK_BYTES)
        if not chunk:
            return
        await asyncio.to_thread(archive.write, chunk)


async def _complaint(stream: Any) -> str:
    import asyncssh

    start = b""
    try:
        while True:
            chunk = await stream.read(CHUNK_BYTES)
            if not chunk:
                break
            start = (start + chunk)[:500]
    except (ConnectionError, asyncssh.Error):
        pass
    return start.decode(errors="replace").strip()
