"""The console on Starlette: signing in, and the checks that every request passes."""

from functools import partial
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles

from jsim_provider.errors import DeniedError, JsimError
from jsim_provider.server.exchange import ClientGoneError, Exchange, HttpError
from jsim_provider.server.parts import Parts
from jsim_provider.server.refusals import http_status
from jsim_provider.web.forms import FormError
from jsim_provider.web.paths import HANDLERS, Handler
from jsim_provider.web.rendering import render
from jsim_provider.web.replies import data, guarded
from jsim_provider.web.sessions import Login, Sessions, set_cookie
from jsim_provider.web.visit import Visit, exchange_of, read_form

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


def _refusal(error: JsimError | HttpError | HTTPException) -> Response:
    """For the page's script. It goes without an HttpError's headers, so a browser is never asked for a Basic login."""
    if isinstance(error, HTTPException):
        return data({"errors": {"": error.detail}}, error.status_code)
    if isinstance(error, FormError):
        return data({"errors": error.by_field}, http_status(error))
    return data({"errors": {"": str(error)}}, http_status(error))


async def _show_sign_in(request: Request) -> Response:
    return render("sign_in", problem=None)


class Console:
    """Answers the console's requests: finds out who asks, and calls the handler of the path."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._sessions = Sessions(parts.services.engine.accounts)
        routes = [
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
            Route("/link", self._make_link, methods=["POST"]),
            Route("/enter", self._enter, methods=["GET"]),
            Route("/sign-in", _show_sign_in, methods=["GET"]),
            Route("/sign-in", self._sign_in, methods=["POST"]),
            Route("/sign-out", self._sign_out, methods=["POST"]),
        ]
        for method, path, handler in HANDLERS:
            routes.append(Route(path, partial(self._serve, handler), methods=[method]))
        self._router = Router(routes, redirect_slashes=False)

    async def __call__(self, exchange: Exchange) -> None:
        path = exchange.path.removeprefix("/console").rstrip("/") or "/"
        scope = {**exchange.scope, "path": path, "state": {"exchange": exchange}}
        send = guarded(exchange.send)
        if exchange.method not in ("GET", "POST"):  # not even HEAD, which would use up a sign-in link
            response = _refusal(HttpError(405, "The console takes GET and POST"))
            response.headers["allow"] = "GET, POST"
            return await response(scope, exchange.receive, send)
        try:
            if exchange.method == "POST":
                _require_own_origin(exchange)
            await self._router(scope, exchange.receive, send)
        except (JsimError, HttpError, HTTPException) as error:
            await _refusal(error)(scope, exchange.receive, send)
        except ClientDisconnect:
            raise ClientGoneError from None

    async def _login(self, request: Request) -> Login:
        form = await read_form(request, _MAX_LOGIN_BYTES)
        name = form.get("name", "")
        password = form.get("password", "")
        exchange = exchange_of(request)
        await self._parts.authenticator.sign_in(name, password, exchange.client, exchange.server)
        return self._sessions.login(name, password)

    async def _make_link(self, request: Request) -> Response:
        code = self._sessions.new_link(await self._login(request))
        return data({"path": f"/console/enter?code={code}"})

    async def _enter(self, request: Request) -> Response:
        login = self._sessions.redeem(request.query_params.get("code", ""))
        if login is None:
            return render("sign_in", 401, problem="This link has been used, or has expired.")
        session = self._sessions.begin(request, login)
        response = RedirectResponse(f"/#key={session.key}", 303)
        set_cookie(request, response, session)
        return response

    async def _sign_in(self, request: Request) -> Response:
        session = self._sessions.begin(request, await self._login(request))
        response = data({"key": session.key})
        set_cookie(request, response, session)
        return response

    async def _sign_out(self, request: Request) -> Response:
        self._sessions.end(request)
        response = data({"next": "/"})
        set_cookie(request, response, None)
        return response

    async def _serve(self, handler: Handler, request: Request) -> Response:
        exchange = exchange_of(request)
        is_read = request.method == "GET"
        session = self._sessions.find(request)
        caller = None
        if session:
            caller = self._sessions.caller(session)
        if not is_read:
            if not session or not caller:
                raise HttpError(401, _SIGN_IN_AGAIN)
            if not session.has_key(request):
                raise HttpError(403, _SIGN_IN_AGAIN)
        # Basic is for scripts. A browser repeats one that it was given for another path, and can't sign out of it.
        if not caller and "authorization" in request.headers and "sec-fetch-site" not in request.headers:
            caller = await self._parts.authenticator.caller(exchange)
        if not caller:
            return render("sign_in", 401, problem=None)
        exchange.count_against(caller.name)
        visit = Visit(self._parts, request, caller, has_session=session is not None)
        try:
            visit.require_same_user()
            await visit.engine.caught_up()
            return await handler(visit, *request.path_params.values())
        except JsimError as error:
            if not is_read:
                raise
            return visit.page("refusal", http_status(error), status=http_status(error), message=str(error))
