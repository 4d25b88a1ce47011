"""One request of someone who is signed in."""

from typing import Any
from urllib.parse import parse_qsl

from jsim_provider.engine.access import Caller
from jsim_provider.errors import InvalidError
from jsim_provider.server.exchange import Exchange
from jsim_provider.server.parts import Parts
from jsim_provider.web.health import backend_health
from jsim_provider.web.rendering import render
from jsim_provider.web.replies import Reply

MAX_FORM_BYTES = 16 * 1024 * 1024
_MAX_FIELDS = 200


def parse_form(encoded: bytes, errors: str = "replace") -> dict[str, str]:
    """The values of a name that is given more than once are joined, one a line."""
    form: dict[str, str] = {}
    try:
        pairs = parse_qsl(encoded.decode(errors="replace"), True, errors=errors, max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise InvalidError(f"A form may have at most {_MAX_FIELDS} fields") from None
    for name, value in pairs:
        form[name] = f"{form[name]}\n{value}" if name in form else value
    return form


class Visit:
    def __init__(self, parts: Parts, exchange: Exchange, caller: Caller, has_session: bool) -> None:
        self.parts = parts
        self.engine = parts.services.engine
        self.zone = self.engine.core.system.zone
        self.exchange = exchange
        self.caller = caller
        self.has_session = has_session
        self.query = parse_form(exchange.query)
        self.is_refresh = b"x-console-refresh" in exchange.headers  # only the live parts of the page are used

    async def form(self) -> dict[str, str]:
        return parse_form(await self.exchange.body(MAX_FORM_BYTES))

    def number(self, name: str) -> int | None:
        text = self.query.get(name)
        if text and not (text.isdecimal() and len(text) < 20):
            raise InvalidError(f"{name} must be a whole number, not {text[:80]!r}")
        return int(text) if text else None

    def page(self, template: str, status: int = 200, /, **values: Any) -> Reply:
        down = [name for name, is_up in backend_health(self.engine).items() if not is_up]
        shared = {"visit": self, "caller": self.caller, "engine": self.engine, "zone": self.zone, "down": down}
        return render(template, status, **shared, **values)
