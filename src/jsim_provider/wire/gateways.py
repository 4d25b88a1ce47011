"""How a gateway, such as another WBEM server, says whose request it passes on."""

from urllib.parse import quote, unquote

PRINCIPAL_HEADER = b"jsim-principal"


def principal_header(principal: str) -> dict[str, str]:
    """The name is quoted, for HTTP clients leave out a header that is empty, and no name must not read as no header."""
    return {PRINCIPAL_HEADER.decode(): f'"{quote(principal, safe="", errors="surrogateescape")}"'}


def read_principal(value: bytes) -> str:
    """The name in that header. It is empty if the gateway has authenticated nobody."""
    return unquote(value.strip(b'"'))
