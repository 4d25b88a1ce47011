"""What the server and its directory writer say to each other: a line of JSON for each request and each answer."""

from msgspec import Struct

EVERYTHING = "*"


class Settings(Struct):
    """The first line, which has no answer."""

    url: str
    root: str
    root_digest: str
    bind_dn: str
    password_file: str
    ca_file: str | None
    timeout: float


class Begin(Struct, tag=True):
    """Opens a scope whose entries are about to be put afresh.

    The scope is EVERYTHING, or a DN: that entry, with the associations of which it is the second end.
    """

    scope: str


class Put(Struct, tag=True):
    """These LDIF records are current. The writer adds or changes the entries that differ from them."""

    records: list[str]


class End(Struct, tag=True):
    """What was in the scope at its beginning, and has not been put since, no longer exists."""

    scope: str


Command = Begin | Put | End


class Answer(Struct):
    """How one request, a list of commands, went. With neither field set, all of it was carried out."""

    failure: str | None = None  # the connection is given up, and the next request must begin EVERYTHING
    refusal: str | None = None  # of single entries
