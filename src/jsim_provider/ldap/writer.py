"""The process that writes to the directory.

ldap3 blocks, and takes milliseconds of Python to encode an entry. In a thread it would hold the server's GIL.
"""

import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from ldap3.core.exceptions import LDAPException

from jsim_provider.errors import JsimError
from jsim_provider.ldap.ldif import COMMA, EQUALS, KEYS, attributes_of, digest, dn_and_digest, link_ends
from jsim_provider.ldap.messages import EVERYTHING, Answer, Begin, Command, End, Put, Settings
from jsim_provider.ldap.session import EntryRefusedError, Session

_NICENESS = 10
_LISTING_SHARE = 0.05  # of the time: no change is written while the subtree is listed


def _respelled(dn: str, their_root: str, our_root: str) -> str:
    """Directories differ in how they escape, and in the case that they give the base."""
    *rdns, _ = dn[: len(dn) - len(their_root)].replace("\\,", COMMA).split(",")
    names = (rdn.partition("=")[2].replace("\\=", "=").replace("=", EQUALS) for rdn in rdns)
    return "".join(f"{KEYS}={name}," for name in names) + our_root


class Writer:
    """Carries out the server's commands. It remembers what the directory holds, and writes only what differs."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._session: Session | None = None
        self._digests: dict[str, str] = {}  # of what the directory holds, by DN
        # The DNs of associations, by the digest of the DN at their first and at their second end.
        self._links: tuple[defaultdict[str, set[str]], ...] = (defaultdict(set), defaultdict(set))
        self._unconfirmed: dict[str, set[str]] = {}  # by scope
        self._list_at = 0.0
        self._refusal: str | None = None

    def answer(self, commands: list[Command]) -> Answer:
        """Carry out one request, connecting first if need be. A failure of the directory is answered, not raised."""
        self._refusal = None
        try:
            if self._session is None:
                self._session = Session(self._settings)
                self._list_at = 0.0
                self._session.open()
            for command in commands:
                match command:
                    case Begin(scope):
                        self._begin(self._session, scope)
                    case Put(records):
                        for record in records:
                            self._put(self._session, record)
                    case End(scope):
                        self._end(self._session, scope)
        except (LDAPException, JsimError, OSError) as error:
            if self._session:
                self._session.close()
            self._session = None
            self._unconfirmed.clear()
            return Answer(failure=str(error))
        return Answer(refusal=self._refusal)

    def _begin(self, session: Session, scope: str) -> None:
        if scope != EVERYTHING:
            self._unconfirmed[scope] = {scope, *self._links[1].get(digest(scope), ())}
            return
        if time.monotonic() >= self._list_at:
            self._list(session)
        self._unconfirmed[scope] = set(self._digests)

    def _list(self, session: Session) -> None:
        began = time.monotonic()
        listed = dict(session.digests())
        self._digests = {}
        self._links = (defaultdict(set), defaultdict(set))
        their_root = min(listed, key=len, default="")
        if listed and listed[their_root] != self._settings.root_digest:
            raise JsimError(
                f"{self._settings.root} is another server's; set ldap.name, or delete that entry with all below it"
            )
        for dn, content in listed.items():
            self._remember(_respelled(dn, their_root, self._settings.root), content)
        self._list_at = began + (time.monotonic() - began) / _LISTING_SHARE

    def _put(self, session: Session, record: str) -> None:
        dn, content = dn_and_digest(record)
        for unconfirmed in self._unconfirmed.values():
            unconfirmed.discard(dn)
        if self._digests.get(dn) != content:
            with self._passing_over_refusal(dn):
                if dn in self._digests:
                    session.update(dn, attributes_of(record))
                else:
                    session.add(dn, attributes_of(record))
                self._remember(dn, content)

    def _end(self, session: Session, scope: str) -> None:
        gone = self._unconfirmed.pop(scope)
        if scope in gone:
            gone.update(self._links[0].get(digest(scope), ()))
        for dn in sorted(gone & self._digests.keys(), key=len, reverse=True):  # children first
            with self._passing_over_refusal(dn):
                session.delete(dn)
                self._forget(dn)

    @contextmanager
    def _passing_over_refusal(self, dn: str) -> Iterator[None]:
        try:
            yield
        except EntryRefusedError as error:
            if dn == self._settings.root:
                raise
            self._refusal = self._refusal or str(error)

    def _remember(self, dn: str, content: str) -> None:
        self._digests[dn] = content
        for links, end in zip(self._links, link_ends(dn), strict=False):
            links[end].add(dn)

    def _forget(self, dn: str) -> None:
        del self._digests[dn]
        for links, end in zip(self._links, link_ends(dn), strict=False):
            links[end].remove(dn)
            if not links[end]:
                del links[end]


def main() -> None:
    """Answer requests from standard input until the server closes the pipe, or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(_NICENESS)
    requests = sys.stdin.buffer
    writer = Writer(msgspec.json.decode(requests.readline(), type=Settings))
    for request in requests:
        if not request.endswith(b"\n"):
            return
        answer = writer.answer(msgspec.json.decode(request, type=list[Command]))
        try:
            os.write(sys.stdout.fileno(), msgspec.json.encode(answer) + b"\n")
        except BrokenPipeError:
            return


if __name__ == "__main__":
    main()
