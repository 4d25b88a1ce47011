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
_STATUS_DIGITS = 3
_MAX_ANSWER_BYTES = 4 * CHUNK_BYTES


def _shell_word(argument: bytes | str | int) -> bytes:
    if isinstance(argument, bytes):
        return quoted(argument)
    return quoted(str(argument).encode())


class Agent:
    """Calls are answered in the order in which they were made, each up to a line that no output holds."""

    def __init__(self, process: "SSHClientProcess[bytes]") -> None:
        self._process = process
        self._boundary = secrets.token_hex(16).encode()
        self._waiting: deque[asyncio.Future[tuple[bytes, bytes]]] = deque()
        self._is_open = True
        self._has_answered = False
        process.stdin.write(LIBRARY)

    def send(self, function: str, *arguments: bytes | str | int) -> asyncio.Future[tuple[bytes, bytes]]:
        """The exit status and the output. The status is empty if the connection is lost."""
        answer = asyncio.get_running_loop().create_future()
        words = b" ".join(map(_shell_word, arguments))
        if self._is_open and not self._process.is_closing():
            # In braces, so that a line that is cut short does nothing.
            line = b"{ %s %s; } </dev/null 2>&1; printf '%s%%03d' $?\n" % (function.encode(), words, self._boundary)
            self._process.stdin.write(line)
            self._waiting.append(answer)
        else:
            answer.set_result((b"", b""))
        return answer

    async def call(self, function: str, *arguments: bytes | str | int) -> bytes:
        """A function's output. Raises RefusedError if it failed, and OutOfReachError if no answer came."""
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
        """Hand each call its answer. Raises OutOfReachError once the shell has gone."""
        received = bytearray()
        try:
            while len(received) < _MAX_ANSWER_BYTES:
                data = await self._process.stdout.read(CHUNK_BYTES)
                if not data:
                    break
                searched = max(len(received) - len(self._boundary) - _STATUS_DIGITS, 0)
                received += data
                self._take_answers(received, searched)
        finally:
            self._is_open = False
            for answer in self._waiting:
                if not answer.done():
                    answer.set_result((b"", b""))
        if not self._has_answered:
            raise OutOfReachError("the login ended before the account's shell had started sh")
        raise OutOfReachError("the connection was lost")

    def _take_answers(self, received: bytearray, searched: int) -> None:
        """Remove the whole answers from the front. No boundary begins in the first `searched` bytes."""
        while self._waiting:
            output_end = received.find(self._boundary, searched)
            status_start = output_end + len(self._boundary)
            status_end = status_start + _STATUS_DIGITS
            if output_end < 0 or status_end > len(received):
                return
            self._has_answered = True
            answer = self._waiting.popleft()
            if not answer.done():
                answer.set_result((bytes(received[status_start:status_end]), bytes(received[:output_end])))
            del received[:status_end]
            searched = 0

    async def read_endings(self, on_end: Callable[[str], None]) -> None:
        """Call `on_end` with the name of each attempt that the host says has ended, until the shell has gone."""
        while True:
            line = await self._process.stderr.readline()
            if not line:
                return
            on_end(line.decode(errors="replace").strip())
