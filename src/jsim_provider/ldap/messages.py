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
    """The scope is EVERYTHING, or a DN: that entry, with the associations of which it is the second end."""

    scope: str


class Put(Struct, tag=True):
    records: list[str]


class End(Struct, tag=True):
    """What was in the scope at its beginning, and has not been put since, no longer exists."""

    scope: str


Step = Begin | Put | End


class Answer(Struct):
    failure: str | None = None  # the connection is given up, and the next request must begin EVERYTHING
    refusal: str | None = None  # of single entries
