"""The HTTP status of each refusal."""

from jsim_provider.errors import DeniedError, InvalidError, JsimError, NotFoundError, UnsupportedError
from jsim_provider.server.exchange import Exchange, HttpError
from jsim_provider.staging.uploads import TooLargeError

_STATUSES = {InvalidError: 400, DeniedError: 403, NotFoundError: 404, TooLargeError: 413, UnsupportedError: 422}


def http_status(error: JsimError | HttpError) -> int:
    if isinstance(error, HttpError):
        return error.status
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 409)


def require_method(exchange: Exchange, *allowed: str) -> None:
    if exchange.method not in allowed:
        raise HttpError(405, f"This path takes {' or '.join(allowed)}", [(b"allow", ", ".join(allowed).encode())])
