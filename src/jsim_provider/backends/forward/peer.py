"""The calls that one server makes to another that it forwards to, whatever the protocol."""

import os
import stat
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, NamedTuple
from xml.etree.ElementTree import ParseError

from jsim_provider.backends.forward.description import Description
from jsim_provider.backends.forward.offer import Offer
from jsim_provider.backends.forward.terminal import FarLine
from jsim_provider.backends.remote import OutOfReachError
from jsim_provider.batch.job import Outcome
from jsim_provider.batch.spec import JobSpec
from jsim_provider.client.transport import CertificateError, RedirectedError, UnreachableError
from jsim_provider.errors import JsimError, UnsupportedError
from jsim_provider.wire.frames import Greeting, Kind

SILENCE_SECONDS = 20  # only a checkpoint takes long, so silence means that the server is lost
NO_CHECKPOINTS = "Its protocol carries no checkpoints"


class UntrustedError(OutOfReachError):
    """An outage for jobs, but one that lasts until somebody mends a certificate or the settings."""


Instruction = Literal["hold", "release", "suspend", "resume", "cancel", "kill", "delete"]


class Sighting(NamedTuple):
    """An unfinished job."""

    state: str
    status: str
    status_code: str
    host: str | None
    running_since: float | None
    cpu_milliseconds: int
    peak_memory: int | None


class Piece(NamedTuple):
    """Of a job's output."""

    data: bytes
    preceding_checksum: int | None = None  # where a restart from a checkpoint may have rewritten what comes before


class Ending(NamedTuple):
    """A finished job."""

    outcome: Outcome
    was_cancelled: bool


@contextmanager
def reaching() -> Iterator[None]:
    """Raises OutOfReachError in place of any failure that is not the other server's own refusal."""
    try:
        yield
    except CertificateError as error:
        problem = f"Its certificate is not trusted ({error.reason}); check the settings url and ca_file"
        raise UntrustedError(problem) from error
    except (JsimError, ParseError) as error:
        # What is not one of our refusals may come from a proxy in between.
        if type(error) in (UnreachableError, RedirectedError, JsimError, ParseError):
            raise OutOfReachError(str(error)) from error
        raise


class InputFile(NamedTuple):
    """A file of the job's working directory, to be sent with it."""

    name: str
    is_executable: bool
    content: IO[bytes]


class Sent(NamedTuple):
    """What a job was sent with, for a protocol that brings back files and not a whole sandbox."""

    folder: str  # the working directory, within the sandbox
    pack: Callable[[IO[bytes]], None]  # writes it as a tar archive
    scratch: Path  # a folder for temporary files


def regular_files(files: IO[bytes]) -> Iterator[InputFile]:
    """Those of a tar archive. Read each before taking the next."""
    with tarfile.open(fileobj=files) as archive:
        for member in archive:
            if member.isfile() or member.islnk():
                content = archive.extractfile(member)
                assert content
                yield InputFile(os.path.normpath(member.name), bool(member.mode & stat.S_IXUSR), content)


class Peer(ABC):
    """One connection. Its calls block, and raise OutOfReachError or the other server's refusal."""

    @abstractmethod
    def close(self) -> None:
        """Hang up. The jobs there go on."""

    @abstractmethod
    def check_route(self, queue: str | None, via: Sequence[str]) -> str:
        """Gives what tells this server from one that is set up anew in its place, and gives out the same IDs."""

    @abstractmethod
    def offer(self, needs: JobSpec) -> Offer:
        """Whether the server would take such a job now."""

    @abstractmethod
    def submit(self, spec: JobSpec, request_id: str, files: IO[bytes] | None, scratch: Path) -> str:
        """Gives the job's ID there. `files` is a tar archive of the working directory."""

    @abstractmethod
    def unfinished(self, job_ids: Collection[str]) -> dict[str, Sighting]:
        """At least those of these jobs that are unfinished, by their IDs. It reaches the server even for none."""

    @abstractmethod
    def look(self, job_id: str) -> Sighting | Ending:
        """One job as it is now. Raises NotFoundError if the server has none with that ID."""

    @abstractmethod
    def control(self, job_id: str, action: Instruction) -> None:
        """Raises RefusedError if the job is in no state for that."""

    @abstractmethod
    def read(self, job_id: str, stream: str, offset: int) -> Piece:
        """At most CHUNK_BYTES of a job's output."""

    @abstractmethod
    def fetch(self, job_id: str, files: IO[bytes], sent: Sent) -> None:
        """Write the job's sandbox as a tar archive."""

    # What a protocol may lack

    def describe(self) -> Description:
        """What the server says of itself."""
        raise UnsupportedError("Its protocol has no description of a server")

    def settle(self, request_id: str) -> str | None:
        """The ID of the job that a submission made. If there is none, the server makes sure that none is made later."""
        raise UnsupportedError("Its protocol can't settle a request")

    def withdraw(self, job_id: str) -> bool:
        """Whether the job has never started there, and now never will."""
        return False

    def checkpoint(self, job_id: str) -> int:
        """Gives its number once it is on disk there. The connection is not to be used again."""
        raise UnsupportedError(NO_CHECKPOINTS)

    def open_line(self, job_id: str, kind: Kind, greeting: Greeting) -> FarLine:
        """To the daemon of a job that runs. It has connections of its own."""
        raise UnsupportedError("Its protocol carries no terminal")

    def depart(self, job_id: str) -> None:
        """Have the job take a checkpoint and end there. The connection is not to be used again."""
        raise UnsupportedError(NO_CHECKPOINTS)

    def fetch_checkpoint(self, job_id: str, state: IO[bytes]) -> None:
        """Write the state that a job left as it departed."""
        raise UnsupportedError(NO_CHECKPOINTS)

    def put_checkpoint(self, job_id: str, state: Path) -> None:
        """Have a held job begin with this state."""
        raise UnsupportedError(NO_CHECKPOINTS)
