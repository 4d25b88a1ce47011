"""The console's paths, signing in, and the checks that every request passes."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from jsim_provider.errors import DeniedError, JsimError, NotFoundError
from jsim_provider.server.exchange import Exchange, HttpError
from jsim_provider.server.parts import Parts
from jsim_provider.server.refusals import http_status
from jsim_provider.web.forms import FormError
from jsim_provider.web.pages import job, job_control, jobs, model, output, overview, queues, recurring, submitting
from jsim_provider.web.rendering import render
from jsim_provider.web.replies import Download, Reply, data
from jsim_provider.web.sessions import Login, Session, Sessions, cookie_header
from jsim_provider.web.visit import Visit, parse_form

Handler = Callable[..., Awaitable[Reply | Download]]

# Below /console. Each # is a number, which the handler is given.
_HANDLERS: dict[str, Handler] = {
    "GET ": overview.show,
    "POST /drain": overview.drain,
    "GET /jobs": jobs.show,
    "POST /jobs": job_control.control,
    "GET /jobs/#": job.show,
    "GET /jobs/#/file": job.download_file,
    "GET /jobs/#/jsdl": job.download_description,
    "GET /jobs/#/output": output.more,
    "GET /jobs/#/output/download": output.download,
    "GET /submit": submitting.show_command,
    "POST /submit": submitting.submit_command,
    "GET /submit/file": submitting.show_document,
    "POST /submit/file": submitting.submit_document,
    "POST /uploads": submitting.upload,
    "POST /uploads/discard": submitting.discard_upload,
    "GET /queues": queues.show,
    "GET /queues/new": queues.show_new,
    "POST /queues/new": queues.create,
    "GET /queues/edit": queues.show_settings,
    "POST /queues/edit": queues.modify,
    "POST /queues/state": queues.set_state,
    "POST /queues/delete": queues.delete,
    "GET /recurring": recurring.show,
    "GET /recurring/new": recurring.show_new,
    "POST /recurring/new": recurring.create,
    "GET /recurring/#": recurring.show_settings,
    "POST /recurring/#": recurring.modify,
    "POST /recurring/#/state": recurring.set_state,
    "POST /recurring/#/delete": recurring.delete,
    "GET /model": model.show_classes,
    "GET /model/class": model.show_instances,
    "GET /model/instance": model.show_instance,
    "GET /model/associators": model.show_associators,
}
_NUMBER = re.compile(r"(?<=/)[0-9]{1,14}(?=/|$)")
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATIC = {
    f"GET /{file.name}": Reply(file.read_bytes(), f"{kind}; charset=utf-8")
    for suffix, kind in _TYPES.items()
    for file in Path(__file__).with_name("static").glob(f"*{suffix}")
}
_MAX_LOGIN_BYTES = 8192
_SIGN_IN_AGAIN = "Sign in again to make changes"


def _require_own_origin(exchange: Exchange) -> None:
    """Another port of this host is the same site to a browser, but not the same origin."""
    headers = exchange.headers
    if b"sec-fetch-site" in headers:
        is_own = headers[b"sec-fetch-site"] == b"same-origin"
    else:
        is_own = b"origin" not in headers or headers[b"origin"].partition(b"://")[2] == headers.get(b"host")
    if not is_own:
        raise DeniedError("The console takes forms only from its own pages")


class Console:
    """Answers the console's requests: finds out who asks, and calls the handler of the path."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._sessions = Sessions(parts.services.engine.accounts)

    async def __call__(self, exchange: Exchange) -> None:
        try:
            reply = await self._answer(exchange)
        except (JsimError, HttpError) as error:  # without an HttpError's headers, so never a Basic challenge
            errors = {"": str(error)}
            if isinstance(error, FormError):
                errors = error.by_field
            reply = data({"errors": errors}, http_status(error))
        await reply.send(exchange)

    async def _answer(self, exchange: Exchange) -> Reply | Download:
        method = exchange.method
        path = exchange.path.removeprefix("/console").rstrip("/")
        if method not in ("GET", "POST"):
            return data({"errors": {"": "The console takes GET and POST"}}, 405, [(b"allow", b"GET, POST")])
        if method == "POST":
            _require_own_origin(exchange)
        request = f"{method} {path.replace('#', '%23')}"
        match request:
            case "POST /link":
                code = self._sessions.new_link(await self._login(exchange))
                return data({"path": f"/console/enter?code={code}"})
            case "GET /enter":
                return self._enter(exchange)
            case "GET /sign-in":
                return render("sign_in", problem=None)
            case "POST /sign-in":
                session = self._sessions.begin(exchange, await self._login(exchange))
                return data({"key": session.key}, headers=[cookie_header(exchange, session)])
            case "POST /sign-out":
                self._sessions.end(exchange)
                return data({"next": "/"}, headers=[cookie_header(exchange, None)])
        return _STATIC.get(request) or await self._serve(exchange, request, self._sessions.find(exchange))

    async def _login(self, exchange: Exchange) -> Login:
        form = parse_form(await exchange.body(_MAX_LOGIN_BYTES))
        name, password = form.get("name", ""), form.get("password", "")
        await self._parts.authenticator.sign_in(name, password, exchange.client, exchange.server)
        return self._sessions.login(name, password)

    def _enter(self, exchange: Exchange) -> Reply:
        login = self._sessions.redeem(parse_form(exchange.query).get("code", ""))
        if login is None:
            return render("sign_in", 401, problem="This link has been used, or has expired.")
        session = self._sessions.begin(exchange, login)
        onward = (b"location", f"/#key={session.key}".encode())
        return Reply(b"", status=303, headers=[onward, cookie_header(exchange, session)])

    async def _serve(self, exchange: Exchange, request: str, session: Session | None) -> Reply | Download:
        is_read = request.startswith("GET")
        caller = None
        if session:
            caller = self._sessions.caller(session)
        if not is_read:
            if not session or not caller:
                raise HttpError(401, _SIGN_IN_AGAIN)
            if not session.has_key(exchange):
                raise HttpError(403, _SIGN_IN_AGAIN)
        # Basic is for scripts. A browser repeats one that it was given for another path, and can't sign out of it.
        if not caller and b"authorization" in exchange.headers and b"sec-fetch-site" not in exchange.headers:
            caller = await self._parts.authenticator.caller(exchange)
        if not caller:
            return render("sign_in", 401, problem=None)
        exchange.count_against(caller.name)
        visit = Visit(self._parts, exchange, caller, has_session=session is not None)
        try:
            handler = _HANDLERS.get(_NUMBER.sub("#", request))
            if handler is None:
                raise NotFoundError("The console has no such page")
            visit.require_same_user()
            await visit.engine.caught_up()
            return await handler(visit, *map(int, _NUMBER.findall(request)))
        except JsimError as error:
            if not is_read:
                raise
            return visit.page("refusal", http_status(error), status=http_status(error), message=str(error))
