"""The ways in which a query is refused."""

from jsim_provider.errors import InvalidError, RefusedError, UnsupportedError

_LONGEST_EXCERPT = 60


class UnknownLanguageError(UnsupportedError):
    """The operation does not take this language: CIM_ERR_QUERY_LANGUAGE_NOT_SUPPORTED."""


class BadQueryError(InvalidError):
    """The query is malformed, too large, or does not fit its class: CIM_ERR_INVALID_QUERY."""


class CostlyQueryError(RefusedError):
    """Judging one row took, or could take, more CPU time than its budget: CIM_ERR_SERVER_LIMITS_EXCEEDED."""


def excerpt(text: str) -> str:
    """A client's text, made short and printable for a message."""
    if len(text) > _LONGEST_EXCERPT:
        return f"{text[:_LONGEST_EXCERPT]!r}..."
    return repr(text)
