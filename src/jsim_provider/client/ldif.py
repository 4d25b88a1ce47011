"""The server's instances as LDIF, which takes plain HTTP beside CIM-XML."""

from collections.abc import Iterator
from urllib.parse import urlencode

from jsim_provider.client.transport import HttpSession


class LdifConnection(HttpSession):
    """A session that fetches the server's LDIF export."""

    def ldif(self, base: str | None = None) -> Iterator[bytes]:
        """Raises UnreachableError if it is cut short."""
        path = "/ldif?" + urlencode({"base": base or ""}, errors="surrogateescape")
        return self.request("GET", path).accepted().pieces()
