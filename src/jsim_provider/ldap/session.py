"""A connection to the directory, over TLS that is verified before the password is sent."""

import socket
import ssl
from collections.abc import Iterator
from math import ceil
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ldap3
from ldap3.core import results

from jsim_provider.errors import JsimError
from jsim_provider.ldap.ldif import DIGEST, ENTRY
from jsim_provider.ldap.messages import Settings

Attributes = dict[str, list[bytes]]

_OURS = f"(objectClass={ENTRY})"
_PAGED_RESULTS = "1.2.840.113556.1.4.319"  # RFC 2696
_PAGE_SIZE = 500
_SCHEMA_FAULTS = (
    results.RESULT_UNDEFINED_ATTRIBUTE_TYPE,
    results.RESULT_INVALID_ATTRIBUTE_SYNTAX,
    results.RESULT_OBJECT_CLASS_VIOLATION,
    results.RESULT_INVALID_DN_SYNTAX,
)
_ENTRY_FAULTS = (
    *_SCHEMA_FAULTS,
    results.RESULT_CONSTRAINT_VIOLATION,
    results.RESULT_NOT_ALLOWED_ON_NON_LEAF,
    results.RESULT_OTHER,
)
_ADVICE = {
    **dict.fromkeys(_SCHEMA_FAULTS, "; is the current `jsim export ldap-schema` loaded?"),
    results.RESULT_SIZE_LIMIT_EXCEEDED: "; lift the size limit for ldap.bind_dn",
    results.RESULT_NO_SUCH_OBJECT: "; does ldap.base exist, and may ldap.bind_dn see it?",
}


class EntryRefusedError(JsimError):
    """The directory will not take one entry. The connection is sound, and other entries may still be written."""


class _VerifiedTls(ldap3.Tls):  # type: ignore[misc]
    """ldap3 turns OpenSSL's check of the host off, and its own knows no IP addresses from Python 3.12 on."""

    def __init__(self, ca_file: str | None) -> None:
        super().__init__(validate=ssl.CERT_REQUIRED)
        self._context = ssl.create_default_context(cafile=ca_file)

    def wrap_socket(self, connection: Any, do_handshake: bool = False) -> None:
        connection.socket = self._context.wrap_socket(connection.socket, server_hostname=connection.server.host)


class Session:
    """Blocking operations on our entries.

    Each may raise EntryRefusedError. After any other JsimError, an OSError or an error of ldap3, close the session.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        url = urlsplit(settings.url)
        self._is_ldaps = url.scheme == "ldaps"
        timeout = ceil(settings.timeout)
        server = ldap3.Server(
            url.hostname,
            url.port,
            use_ssl=self._is_ldaps,
            get_info=ldap3.NONE,
            tls=_VerifiedTls(settings.ca_file),
            connect_timeout=timeout,
        )
        self._ldap = ldap3.Connection(
            server,
            user=settings.bind_dn,
            password=Path(settings.password_file).read_bytes().strip(),
            auto_referrals=False,  # a referral would take the password to another host
            check_names=False,
            return_empty_attributes=False,
            receive_timeout=timeout,
        )

    def open(self) -> None:
        """Connect, start TLS unless the URL is ldaps, and only then bind."""
        self._ldap.open()
        self._ldap.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if not self._is_ldaps and not self._ldap.start_tls(read_server_info=False):
            raise JsimError("StartTLS failed")
        self._ldap.bind(read_server_info=False)
        self._check(f"binding as {self._settings.bind_dn}")

    def close(self) -> None:
        """Drop the connection without an unbind, which a directory that has failed might not take."""
        if self._ldap.socket:
            self._ldap.socket.close()

    def _check(self, action: str, *harmless: int) -> None:
        """Raise unless the last operation succeeded, or ended with one of the harmless codes."""
        result = self._ldap.result
        code = result["result"]
        if code == results.RESULT_SUCCESS or code in harmless:
            return
        message = f"{action}: {result['description']}"
        if result["message"]:
            message += f" ({result['message']})"
        message += _ADVICE.get(code, "")
        if code in _ENTRY_FAULTS:
            raise EntryRefusedError(message)
        raise JsimError(message)

    def _search(self, dn: str, scope: str, attribute: str, **paging: Any) -> list[tuple[str, Attributes]]:
        self._ldap.search(
            dn, _OURS, search_scope=scope, dereference_aliases=ldap3.DEREF_NEVER, attributes=[attribute], **paging
        )
        self._check(f"reading {dn}", results.RESULT_NO_SUCH_OBJECT)
        entries = []
        for each in self._ldap.response:
            if each["type"] == "searchResEntry":
                attributes = {name.lower(): values for name, values in each["raw_attributes"].items()}
                entries.append((each["dn"], attributes))
        return entries

    def digests(self) -> Iterator[tuple[str, str]]:
        """The DN of each entry of ours, as the directory spells it, with the digest of its content."""
        cookie = None
        while True:
            page = self._search(self._settings.root, ldap3.SUBTREE, DIGEST, paged_size=_PAGE_SIZE, paged_cookie=cookie)
            control = self._ldap.result.get("controls", {}).get(_PAGED_RESULTS)
            for dn, attributes in page:
                yield dn, attributes.get(DIGEST, [b""])[0].decode()
            if not control or not control["value"]["cookie"]:
                return
            cookie = control["value"]["cookie"]

    def add(self, dn: str, attributes: Attributes) -> None:
        """Create an entry that does not exist, below one that does."""
        self._ldap.add(dn, attributes=attributes)
        self._check(f"adding {dn}")

    def update(self, dn: str, attributes: Attributes) -> None:
        """Write those of our attributes that differ, and leave others' alone. An entry that has gone is added."""
        found = self._search(dn, ldap3.BASE, ldap3.ALL_ATTRIBUTES)
        if not found:
            self.add(dn, attributes)
            return
        old = found[0][1]
        changes = {
            name: [(ldap3.MODIFY_REPLACE, attributes.get(name, []))]
            for name in old.keys() | attributes.keys()
            if name.startswith("jsim") and old.get(name) != attributes.get(name)
        }
        if changes:
            self._ldap.modify(dn, changes)
            self._check(f"modifying {dn}")

    def delete(self, dn: str) -> None:
        """Remove an entry that has no children. One that has already gone is no error."""
        self._ldap.delete(dn)
        self._check(f"deleting {dn}", results.RESULT_NO_SUCH_OBJECT)
