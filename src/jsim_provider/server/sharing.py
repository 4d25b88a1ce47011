"""Letting every user of this host find the server that root runs, and sign in by their Unix identity.

The kernel says who is at the other end of a Unix socket, and the answer is a token for that user. Who owns a TCP
connection would not do: a browser, a proxy or a forwarded port makes connections for others.
"""

import asyncio
import fcntl
import json
import logging
import os
import re
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from jsim_provider.config.server import ServerConfig
from jsim_provider.engine import Accounts
from jsim_provider.errors import DeniedError, RefusedError
from jsim_provider.host.socket_owner import peer_user
from jsim_provider.state_folder import Address, write_private
from jsim_provider.wire.shared_server import CA_FILE, LOCK, SOCKET, shared_folder

logger = logging.getLogger(__name__)

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


def _is_shared(config: ServerConfig) -> bool:
    """One that takes any free port was started for the occasion, as by `jsim run`, and not for everyone."""
    if config.shared is None:
        return os.geteuid() == 0 and config.port != 0
    if config.shared and os.geteuid() != 0:
        raise RefusedError("server.shared is only for a server that root runs")
    return config.shared


@asynccontextmanager
async def shared_with_host(config: ServerConfig, accounts: Accounts, address: Address) -> AsyncIterator[None]:
    """For the length of the block, if this server is to be shared. Failing is fatal only if the settings demand it."""
    folder = shared_folder()
    async with AsyncExitStack() as stack:
        if _is_shared(config) and folder:
            try:
                await _share(stack, folder, accounts, address)
            except (OSError, RefusedError) as error:
                problem = f"This server can't be shared with the host's users at {folder}: {error}"
                if config.shared:
                    raise RefusedError(problem) from None
                logger.warning("%s", problem)
        yield


async def _share(stack: AsyncExitStack, folder: Path, accounts: Accounts, address: Address) -> None:
    stack.callback(os.close, _take(folder))
    if address.ca_file:
        address = address._replace(ca_file=_publish_certificates(Path(address.ca_file), folder))
    listener = stack.enter_context(socket.socket(socket.AF_UNIX))
    (folder / SOCKET).unlink(missing_ok=True)
    listener.bind(str(folder / SOCKET))
    (folder / SOCKET).chmod(0o666)
    accounts.takes_local_tokens = True
    greet = partial(_greet, accounts, address)
    server = await asyncio.start_unix_server(greet, sock=listener, backlog=socket.SOMAXCONN)
    stack.callback(server.close)


def _take(folder: Path) -> int:
    """The folder is this server's until the descriptor returned is closed."""
    folder.mkdir(mode=0o755, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != 0 or status.st_mode & 0o022:
        raise RefusedError("it must be a folder that only root can write")
    folder.chmod(0o755)
    descriptor = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise RefusedError("another server is shared there") from None
    return descriptor


def _publish_certificates(source: Path, folder: Path) -> str:
    """Users can't read the state folder. Only the certificates are copied, for the file may hold a key too."""
    copy = folder / CA_FILE
    write_private(copy, b"\n".join(_CERTIFICATE.findall(source.read_bytes())) + b"\n")
    copy.chmod(0o644)
    return str(copy)


def _greet(accounts: Accounts, address: Address, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Nothing is read, and the answer fits the socket's buffer, so no client can hold a connection."""
    try:
        name, token = accounts.local_login(peer_user(writer.get_extra_info("socket")))
        answer = address._replace(user=name, password=token)._asdict()
    except DeniedError as error:
        answer = {"refusal": str(error)}
    writer.write(json.dumps(answer).encode())
    writer.close()
