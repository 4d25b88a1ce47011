"""What forwarding asks of another server. The client does it, and is loaded by name since it lies above backends."""

import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Literal, NamedTuple, Protocol

from jsim_provider.backends.remote import OutOfReachError
from jsim_provider.batch.job import Outcome
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config.hosts import OtherServer
from jsim_provider.errors import InvalidError


class UntrustedError(OutOfReachError):
    """An outage for jobs, but one that lasts until somebody mends a certificate or the settings."""


Instruction = Literal["hold", "release", "suspend", "resume", "cancel", "kill"]


class Sighting(NamedTuple):
    """An unfinished job."""

    state: str
    status: str
    host: str | None
    running_since: float | None
    cpu_milliseconds: int
    peak_memory: int | None


class Ending(NamedTuple):
    outcome: Outcome
    was_cancelled: bool


class Peer(Protocol):
    """One connection. Its calls block, and raise OutOfReachError or the other server's refusal."""

    def check_route(self, queue: str | None, via: Sequence[str]) -> str:
        """Gives the server's identity."""

    def submit(self, spec: JobSpec, request_id: str, files: IO[bytes] | None, scratch: Path) -> str:
        """`files` is a tar archive of the working directory."""

    def is_closed(self, queue: str) -> bool: ...

    def unfinished(self) -> dict[str, Sighting]: ...

    def look(self, job_id: str) -> Sighting | Ending: ...

    def control(self, job_id: str, action: Instruction) -> None: ...

    def read(self, job_id: str, stream: str, offset: int) -> bytes: ...

    def fetch(self, job_id: str, files: IO[bytes], scratch: Path) -> None: ...

    def close(self) -> None: ...


def connect(server: OtherServer, owner: str) -> Peer:
    try:
        peer: Peer = pkgutil.resolve_name("jsim_provider.client.peer:ServerPeer")(server, owner)
    except InvalidError as error:  # such as a missing CA file, which is no fault of a job's
        raise UntrustedError(str(error)) from error
    return peer
