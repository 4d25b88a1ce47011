"""The HTTP status of each refusal."""

from jsim_provider.errors import DeniedError, InvalidError, JsimError, NotFoundError, UnsupportedError
from jsim_provider.server.exchange import Exchange, HttpError
from jsim_provider.staging.uploads import TooLargeError

_STATUSES = {InvalidError: 400, DeniedError: 403, NotFoundError: 404, TooLargeError: 413, UnsupportedError: 422}


def http_status(error: JsimError | HttpError) -> int:
    """The status to answer with: 409 for a refusal that has none of its own."""
    if isinstance(error, HttpError):
        return error.status
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return status
    return 409


def require_method(exchange: Exchange, *allowed: str) -> None:
    """Refuse any other method with 405."""
    if exchange.method not in allowed:
        raise HttpError(405, f"This path takes {' or '.join(allowed)}", [(b"allow", ", ".join(allowed).encode())])
