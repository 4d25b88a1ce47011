"""The state folder: where it is, who holds it, and how to reach its server."""

import fcntl
import json
import os
import pwd
import struct
from pathlib import Path
from typing import Any, NamedTuple

from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.formats import slurm_commands
from jsim_provider.state_folder.file_tags import FileTags

# struct flock for the whole file. Locks of an open file description can be tested without being taken.
_FLOCK = struct.Struct("hhqqi4x")
_WRITE_LOCK = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)


class FolderInUseError(RefusedError):
    """Another server holds the state folder."""


class Address(NamedTuple):
    """Where a server answers, and how to log in to it."""

    url: str
    user: str
    password: str
    ca_file: str | None = None


class SavedAddress(Address):
    """An address from a state folder, with what tells its server from a stranger on the same loopback port."""

    host: str | None = None  # where it was saved
    gives_proof = False  # the server knows the password, and shows that it does
    listeners: tuple[int | None, ...] = ()  # otherwise, the user IDs that may listen on the port
    is_login = False
    certificate: str | None = None  # a file with a certificate and its key, which signs in in place of the password

    def _replace(self, **changes: Any) -> Address:  # type: ignore[override]
        """Nothing was saved about another address."""
        return Address(*self)._replace(**changes)


def certificate_of(address: Address) -> str | None:
    """The file that it signs in with, if it has no password."""
    if isinstance(address, SavedAddress):
        return address.certificate
    return None


class StateFolder:
    """The paths of one server's files: in `path`, or JSIM_STATE_DIR, or the user's default. It reads nothing yet."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        named = path or os.environ.get("JSIM_STATE_DIR")
        self.is_named = bool(named)  # and not simply the user's default
        self.path = Path(named or _default_path()).resolve()
        self.database = self.path / "jsim.db"
        self.credential = self.path / "credential"
        self.identity = self.path / "identity"
        self.seal = self.path / "seal"
        self.config = self.path / "jsim.toml"
        self.log = self.path / "server.log"
        self.runners = self.path / "runners"
        self.output = self.path / "output"
        self.sandboxes = self.path / "sandboxes"
        self.uploads = self.path / "uploads"
        self.renderings = self.path / "renderings"
        self.slurm_commands = self.path / slurm_commands.FOLDER_NAME
        self.given_config: tuple[Path, bytes] | None = None  # the file that is used in place of `config`, as read
        self.file_tags = FileTags()  # the engine loads them from the store
        self._connection = self.path / "connection.json"
        self._login = self.path / "login.json"
        self.lock_file = self.path / "lock"

    def create(self) -> None:
        """Make the folder if it is missing, and close it to others. Raises RefusedError if it is another user's."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.path.stat().st_uid != os.geteuid():
            raise RefusedError(f"The state folder {self.path} belongs to another user")
        self.path.chmod(0o700)

    def lock(self) -> int:
        """Take the folder for one server, until the descriptor returned is closed."""
        self.create()
        descriptor = os.open(self.lock_file, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _WRITE_LOCK)
        except BlockingIOError:
            os.close(descriptor)
            problem = f"Another jsim server is already using the state folder {self.path}"
            holder = _read_address(self._connection)
            if holder and holder.host:
                problem += f", on the host {holder.host}"
            raise FolderInUseError(problem) from None
        self.withdraw_address()
        return descriptor

    def is_locked(self) -> bool:
        """Whether a server holds the folder. Asking never keeps one from starting."""
        try:
            with self.lock_file.open("rb") as file:
                kind: int = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_OFD_GETLK, _WRITE_LOCK))[0]
        except FileNotFoundError:
            return False
        return kind != fcntl.F_UNLCK

    def wait_until_unlocked(self) -> None:
        """Block until the server that holds the folder has ended."""
        with self.lock_file.open("rb") as file:
            fcntl.fcntl(file, fcntl.F_OFD_SETLKW, _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, 0, 0, 0))

    def address(self) -> Address | None:
        """A dead server's address is not given out: a stranger may have taken its port."""
        address = _read_address(self._connection)
        if address and (self.is_locked() or not self.lock_file.exists()):
            return address
        return None

    def publish_address(self, address: Address) -> None:
        """Tell this user's clients where the server is. Call it once that answers."""
        _write_address(self._connection, address, host=os.uname().nodename)

    def saved_login(self) -> Address | None:
        """For a server that someone else runs."""
        return _read_address(self._login, is_login=True)

    def save_login(self, address: Address | None, listener: int | None = None) -> None:
        """`listener` is the user ID of whoever answers at a loopback address."""
        if address:
            self.create()
            certificate = certificate_of(address)
            _write_address(self._login, address, host=os.uname().nodename, listener=listener, certificate=certificate)
        else:
            self._login.unlink(missing_ok=True)

    def withdraw_address(self) -> None:
        """From now on clients find no server here."""
        self._connection.unlink(missing_ok=True)

    def output_file(self, job_id: int, attempt: int, stream: str) -> str:
        """Where a stream of an attempt is kept."""
        return f"{self.path}/{self.relative_output_file(job_id, attempt, stream)}"

    def relative_output_file(self, job_id: int, attempt: int, stream: str) -> str:
        """For a process that works in the state folder, and so follows it when it is moved."""
        return f"output/{job_id // 1000}/{self.file_tags.stem(job_id)}.{attempt}.{stream}"


def _default_path() -> str:
    """By the XDG Base Directory Specification, which ignores a relative path."""
    base = os.environ.get("XDG_STATE_HOME", "")
    if os.path.isabs(base):
        return f"{base}/jsim"
    home = os.environ.get("HOME", "")
    if not os.path.isabs(home):
        home = pwd.getpwuid(os.getuid()).pw_dir
    return f"{home}/.local/state/jsim"


def _read_address(path: Path, is_login: bool = False) -> SavedAddress | None:
    try:
        fields = json.loads(path.read_bytes())
        address = SavedAddress(fields["url"], fields["user"], fields["password"], fields.get("ca_file"))
        address.host = fields.get("host")
        address.is_login = is_login
        address.certificate = fields.get("certificate")
        address.gives_proof = address.host is not None and not is_login
        if address.host is None:  # an earlier jsim wrote it, or a person
            address.listeners = (0, path.stat().st_uid)
        else:
            address.listeners = (fields.get("listener"),)
        optional = (address.ca_file or "", address.host or "", address.certificate or "")
        if all(isinstance(each, str) for each in (*address[:3], *optional)):
            return address
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError):
        pass
    raise InvalidError(f"{path} must be JSON with the keys url, user and password, each a string")


def _write_address(path: Path, address: Address, **more: object) -> None:
    fields = {key: value for key, value in (address._asdict() | more).items() if value is not None}
    write_private(path, json.dumps(fields, indent=2).encode())


def write_private(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Replace a file in one step, readable by its owner alone."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def make_reachable(folder: Path) -> None:
    """Make the folder and its parents where they are missing, so that others may pass through but not list them."""
    for missing in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
        missing.mkdir(exist_ok=True)
        missing.chmod(0o711)
