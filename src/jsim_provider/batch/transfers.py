"""Files that are brought to a job, taken from it, or filled in for it."""

import hashlib
import posixpath
import re
from collections.abc import Iterable
from itertools import pairwise

from msgspec import Struct

from jsim_provider.errors import InvalidError
from jsim_provider.formats.kept_files import Creation

# The schemes of a URI that staging is built for; "client" stands for a URI that has none.
SCHEMES = frozenset({"client", "file", "ftp", "gsiftp", "http", "https", "sftp"})

APPENDING_SCHEMES = frozenset({"client", "file", "ftp", "sftp"})


class Credential(Struct, frozen=True):
    """A login for a transfer. Its repr hides the password."""

    user: str
    password: str

    def __repr__(self) -> str:
        return f"Credential(user={self.user!r}, password=***)"


class StagedFile(Struct, frozen=True, omit_defaults=True):
    """Sources and targets are alternatives, tried in turn until one works.

    A URI with no scheme names a file of the client's, and the empty URI the one called `name`.
    A file with no source, content or target stays where it is, to be fetched.
    """

    name: str  # relative, and never through ".."
    sources: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    content: bytes | None = None  # in place of sources
    file_system: str | None = None  # the job's own folder if None
    creation: Creation = "overwrite"
    delete_on_termination: bool | None = None
    credential: Credential | None = None
    upload: str | None = None  # where the server keeps the client's files; only the server sets it

    @property
    def is_input(self) -> bool:
        """Whether it is put in place before the job runs."""
        return bool(self.sources) or self.content is not None

    @property
    def client_sources(self) -> list[str]:
        """The names of the client's files that it may come from."""
        return [uri or self.name for uri in self.sources if scheme_of(uri) == "client"]

    @property
    def client_target(self) -> str | None:
        """The name under which the client is to fetch it, if it is to."""
        return next((uri or self.name for uri in self.targets if scheme_of(uri) == "client"), None)


class TemplateFile(Struct, frozen=True, omit_defaults=True):
    """A staged file in which a sweep replaces tokens."""

    name: str
    file_system: str | None = None


class Substitution(Struct, frozen=True):
    """A change to make in a file after stage-in."""

    file: TemplateFile
    token: str
    value: str


def scheme_of(uri: str) -> str:
    """In lower case; "client" for a URI that has none."""
    found = re.match(r"[A-Za-z][A-Za-z0-9+.-]*(?=:)", uri)
    if found is None:
        return "client"
    return found[0].lower()


def check_inputs(files: Iterable[StagedFile]) -> None:
    """Refuse an input that would lie inside another, unless the other may be a folder, as only a `file` source can."""
    inputs = {
        (file.file_system or "", *posixpath.normpath(file.name).split("/")): file for file in files if file.is_input
    }
    for outer, inner in pairwise(sorted(inputs)):  # in this order, what lies inside a name comes right after it
        if inner[: len(outer)] == outer and "file" not in map(scheme_of, inputs[outer].sources):
            file, inside = inputs[outer].name, inputs[inner].name
            raise InvalidError(f"The input {file[:80]!r} is a file, so it can't hold the input {inside[:80]!r}")


def stored_name(client_name: str) -> str:
    """Of an uploaded file, whose own name may be any path."""
    return hashlib.sha256(client_name.encode(errors="surrogatepass")).hexdigest()


def shown_uri(uri: str) -> str:
    """The URI without its user, password and query, any of which may be a secret."""
    return re.sub(r"(?s)\?.*", "?***", re.sub(r"(?s)//.*@", "//***@", uri, count=1))


def fill_template(file: TemplateFile, content: bytes, substitutions: Iterable[Substitution]) -> bytes:
    """Replace the file's tokens in one pass, longest first, so that no value is taken for a token."""
    values = {each.token.encode(): each.value.encode() for each in substitutions if each.file == file}
    if not values:
        return content
    tokens = b"|".join(re.escape(token) for token in sorted(values, key=len, reverse=True))
    return re.sub(tokens, lambda found: values[found[0]], content)
