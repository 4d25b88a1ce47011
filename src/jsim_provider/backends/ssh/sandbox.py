"""Carrying a job's sandbox to an SSH host and back."""

import asyncio
import secrets
import tempfile
from contextlib import AsyncExitStack
from typing import IO, TYPE_CHECKING, Any

from jsim_provider.backends.archives import pack, unpack
from jsim_provider.backends.remote import CHUNK_BYTES, OutOfReachError
from jsim_provider.backends.script import quoted
from jsim_provider.backends.ssh.host import Session
from jsim_provider.errors import RefusedError

if TYPE_CHECKING:
    from asyncssh import SSHClientProcess

_SHELL = "exec sh -s"  # login shells differ in their quoting, so the command comes on the standard input
_MAX_COMPLAINT_BYTES = 400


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
    boundary = secrets.token_hex(16).encode()
    try:
        async with AsyncExitStack() as stack:
            process = await _start_shell(session, stack)
            complaint = asyncio.create_task(_complaint(process.stderr, boundary))
            # The shell reads this line whole, and the archive is sent only once it has.
            process.stdin.write(b"{ printf %s; printf %s >&2; %s; exit; }\n" % (boundary, boundary, command))
            received = await _after_greeting(process.stdout, boundary)
            try:
                if is_input:
                    await _feed(archive, process.stdin)
                process.stdin.write_eof()
            except BrokenPipeError:
                pass  # its exit status says why
            await asyncio.to_thread(archive.write, received)
            await _collect(process.stdout, archive)
            await process.wait_closed()
    except (ConnectionError, TimeoutError, asyncssh.Error) as error:
        raise OutOfReachError(f"{session.host.name}: {error}") from error
    if process.returncode is None:
        raise OutOfReachError(f"{session.host.name}: the connection was lost")
    if process.returncode:
        raise RefusedError(await complaint)


async def _start_shell(session: Session, stack: AsyncExitStack) -> "SSHClientProcess[bytes]":
    import asyncssh

    assert session.connection
    try:
        return await stack.enter_async_context(session.connection.create_process(_SHELL, encoding=None))
    except asyncssh.ChannelOpenError:  # sshd's MaxSessions is used up, and only trying tells
        connection = await stack.enter_async_context(await session.connect())
        return await stack.enter_async_context(connection.create_process(_SHELL, encoding=None))


async def _after_greeting(stream: Any, boundary: bytes) -> bytes:
    """Skip whatever the login prints. Gives what has been read beyond the boundary."""
    received = b""
    while boundary not in received:
        chunk = await stream.read(CHUNK_BYTES)
        if not chunk:
            raise ConnectionError("the login ended before the sandbox could be copied")
        received = received[-len(boundary) :] + chunk
    return received.partition(boundary)[2]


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


async def _complaint(stream: Any, boundary: bytes) -> str:
    import asyncssh

    start = b""
    try:
        start = await _after_greeting(stream, boundary)
        while True:
            chunk = await stream.read(CHUNK_BYTES)
            if not chunk:
                break
            start = (start + chunk)[:_MAX_COMPLAINT_BYTES]
    except (ConnectionError, asyncssh.Error):
        pass
    return start[:_MAX_COMPLAINT_BYTES].decode(errors="replace").strip()
