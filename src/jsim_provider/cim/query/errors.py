"""The ways in which a query is refused."""

from jsim_provider.errors import InvalidError, RefusedError, UnsupportedError

_LONGEST_EXCERPT = 60


class UnknownLanguageError(UnsupportedError):
    """CIM_ERR_QUERY_LANGUAGE_NOT_SUPPORTED."""


class BadQueryError(InvalidError):
    """CIM_ERR_INVALID_QUERY."""


class CostlyQueryError(RefusedError):
    """CIM_ERR_SERVER_LIMITS_EXCEEDED."""


def excerpt(text: str) -> str:
    """A client's text, made short and printable for a message."""
    return repr(text[:_LONGEST_EXCERPT]) + ("..." if len(text) > _LONGEST_EXCERPT else "")
