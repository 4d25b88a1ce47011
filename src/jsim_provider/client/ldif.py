"""The server's instances as LDIF, which takes plain HTTP beside CIM-XML."""

from collections.abc import Iterator
from urllib.parse import urlencode

from jsim_provider.client.files import FileConnection

_PIECE_BYTES = 1 << 18


class LdifConnection(FileConnection):
    def ldif(self, base: str | None = None) -> Iterator[bytes]:
        """Raises UnreachableError if it is cut short."""
        response = self._request("GET", "/ldif?" + urlencode({"base": base or ""}, errors="surrogateescape"))
        with self._reaching():
            while piece := response.read(_PIECE_BYTES):
                yield piece
