"""One request of someone who is signed in."""

from typing import Any
from urllib.parse import unquote

from starlette.datastructures import FormData, QueryParams
from starlette.formparsers import FormParser, MultiPartException
from starlette.requests import Request
from starlette.responses import Response

from jsim_provider.engine import Caller
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.server.exchange import Exchange
from jsim_provider.server.parts import Parts
from jsim_provider.web.health import backend_health
from jsim_provider.web.rendering import render

MAX_FORM_BYTES = 16 * 1024 * 1024
_MAX_FIELDS = 200
_MAX_DIGITS = 19


def exchange_of(request: Request) -> Exchange:
    """The server's side of a request, which has its limits."""
    exchange: Exchange = request.state.exchange
    return exchange


async def read_form(request: Request, limit: int) -> dict[str, str]:
    """The fields of a URL-encoded body of at most `limit` bytes. `request.form` would also spool files to disk."""
    exchange_of(request).limit_body(limit)
    parser = FormParser(request.headers, request.stream(), max_fields=_MAX_FIELDS, max_part_size=limit)
    try:
        return _one_a_line(await parser.parse())
    except MultiPartException:  # no field can pass the limit on the whole body, so it is their number
        raise InvalidError(f"A form may have at most {_MAX_FIELDS} fields") from None


def _one_a_line(fields: FormData | QueryParams) -> dict[str, str]:
    """The values of a repeated name are joined."""
    values: dict[str, list[str]] = {}
    for name, value in fields.multi_items():
        values.setdefault(name, []).append(str(value))
    return {name: "\n".join(lines) for name, lines in values.items()}


class Visit:
    """What a page's handler is given: who asks, what they sent, and the engine."""

    def __init__(self, parts: Parts, request: Request, caller: Caller, *, has_session: bool) -> None:
        self.parts = parts
        self.engine = parts.services.engine
        self.zone = self.engine.zone
        self.request = request
        self.exchange = exchange_of(request)
        self.caller = caller
        self.has_session = has_session  # False for a script that came with HTTP Basic
        self.query = _one_a_line(request.query_params)
        self.is_refresh = "x-console-refresh" in request.headers  # only the live parts of the page are used

    def require_same_user(self) -> None:
        """Refuse a request from a page that was drawn for another user. A sign-in in one tab holds for all."""
        drawn_for = unquote(self.request.headers.get("x-console-user", ""))
        if drawn_for and drawn_for != self.caller.name:
            raise RefusedError(
                f"This page was opened as {drawn_for[:80]}, and you are now signed in as {self.caller.name}. "
                f"Reload it to go on as {self.caller.name}."
            )

    async def form(self) -> dict[str, str]:
        """The fields in the request's body, which can be read only once."""
        return await read_form(self.request, MAX_FORM_BYTES)

    def number(self, name: str) -> int | None:
        """A whole number from the query string; None if it is absent or empty."""
        text = self.query.get(name)
        if not text:
            return None
        if not text.isdecimal() or len(text) > _MAX_DIGITS:
            raise InvalidError(f"{name} must be a whole number, not {text[:80]!r}")
        return int(text)

    def page(self, template: str, status: int = 200, /, **values: Any) -> Response:
        """A template, drawn with these values and those that the frame round every page needs."""
        down = [name for name, is_up in backend_health(self.engine).items() if not is_up]
        return render(
            template, status, visit=self, caller=self.caller, engine=self.engine, zone=self.zone, down=down, **values
        )
