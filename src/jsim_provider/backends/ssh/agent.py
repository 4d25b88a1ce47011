"""A shell on an SSH host that has read agent.sh, and the calls to its functions."""

import asyncio
import secrets
from collections import deque
from collections.abc import Callable
from importlib import resources
from typing import TYPE_CHECKING

from jsim_provider.backends.guard import GUARD
from jsim_provider.backends.remote import CHUNK_BYTES, OutOfReachError
from jsim_provider.backends.script import quoted
from jsim_provider.errors import RefusedError

if TYPE_CHECKING:
    from asyncssh import SSHClientProcess

LIBRARY = GUARD + (resources.files(__package__) / "agent.sh").read_bytes()
_ANSWER_SECONDS = 120
_MAX_ANSWER_BYTES = 4 * CHUNK_BYTES


class Agent:
    """Calls are answered in the order in which they were made, each up to a line that no output holds."""

    def __init__(self, process: "SSHClientProcess[bytes]") -> None:
        self._process = process
        self._boundary = secrets.token_hex(16).encode()
        self._waiting: deque[asyncio.Future[tuple[bytes, bytes]]] = deque()
        self._is_open = True
        process.stdin.write(LIBRARY)

    def send(self, function: str, *arguments: bytes | str | int) -> asyncio.Future[tuple[bytes, bytes]]:
        """The exit status and the output. The status is empty if the connection is lost."""
        answer = asyncio.get_running_loop().create_future()
        words = b" ".join(quoted(each if isinstance(each, bytes) else str(each).encode()) for each in arguments)
        if self._is_open and not self._process.is_closing():
            # In braces, so that a line that is cut short does nothing.
            line = b"{ %s %s; } </dev/null 2>&1; printf '%s%%03d' $?\n" % (function.encode(), words, self._boundary)
            self._process.stdin.write(line)
            self._waiting.append(answer)
        else:
            answer.set_result((b"", b""))
        return answer

    async def call(self, function: str, *arguments: bytes | str | int) -> bytes:
        try:
            status, output = await asyncio.wait_for(self.send(function, *arguments), _ANSWER_SECONDS)
        except TimeoutError:
            self._process.channel.get_connection().abort()
            raise OutOfReachError("the host's shell does not answer") from None
        if not status:
            raise OutOfReachError("the connection was lost")
        if status != b"000":
            raise RefusedError(output[:500].decode(errors="replace").strip() or f"{function} failed on the host")
        return output

    async def read_answers(self) -> None:
        """Until the shell has gone."""
        received, tail = bytearray(), len(self._boundary) + 3
        try:
            while len(received) < _MAX_ANSWER_BYTES and (data := await self._process.stdout.read(CHUNK_BYTES)):
                start = max(len(received) - tail, 0)
                received += data
                while 0 <= (end := received.find(self._boundary, start)) <= len(received) - tail and self._waiting:
                    if not (answer := self._waiting.popleft()).done():
                        answer.set_result((bytes(received[end + tail - 3 : end + tail]), bytes(received[:end])))
                    del received[: end + tail]
                    start = 0
        finally:
            self._is_open = False
            for answer in self._waiting:
                if not answer.done():
                    answer.set_result((b"", b""))
        raise OutOfReachError("the connection was lost")

    async def read_endings(self, on_end: Callable[[str], None]) -> None:
        while line := await self._process.stderr.readline():
            on_end(line.decode(errors="replace").strip())
