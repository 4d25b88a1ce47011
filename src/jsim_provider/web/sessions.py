"""Who is signed in to the console.

A browser sends a host's cookies to every port, so another user's web server on this host may learn
ours. Hence a cookie is good only from the local account that signed in, and only for reading. A
change also needs the session's key, which the page keeps in storage that no other port can read.
"""

import hmac
import math
import secrets
import time
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from jsim_provider.engine import Accounts, Caller
from jsim_provider.host.socket_owner import local_user
from jsim_provider.host.unix_users import password_stamp

LINK_SECONDS = 300
IDLE_SECONDS = 12 * 3600
PASSWORD_SECONDS = 12 * 3600  # a directory does not tell us when a password changes
MAX_A_USER = 100  # sessions, and links


class Login(NamedTuple):
    """What someone signed in with, kept so that each request can check that it still holds."""

    name: str
    token: str | None  # None for a Unix password, which is not kept
    stamp: bytes = b""  # of that password
    ends_at: float = math.inf


@dataclass
class Grant:
    """A login that is good until a time. A sign-in link stands for one."""

    login: Login
    expires_at: float


@dataclass
class Session(Grant):
    """One browser's sign-in. `local_user` is the Unix user at the other end, if that is on this host."""

    local_user: int | None
    cookie: str = field(default_factory=secrets.token_urlsafe)
    key: str = field(default_factory=secrets.token_urlsafe)

    def has_key(self, request: Request) -> bool:
        """Whether the request carries the session's key, as one that changes anything must."""
        return hmac.compare_digest(request.headers.get("x-console-key", "").encode(), self.key.encode())


G = TypeVar("G", bound=Grant)


def _add(grants: dict[str, G], secret: str, grant: G) -> None:
    """Drops those that have expired, and the user's oldest if there are too many."""
    own = [each for each, other in grants.items() if other.login.name == grant.login.name]
    expired = [each for each, other in grants.items() if other.expires_at < time.time()]
    for each in {*own[: 1 - MAX_A_USER], *expired}:
        del grants[each]
    grants[secret] = grant


def _cookie_name(request: Request) -> str:
    _, port = request.scope["server"]
    return f"jsim-{port}"


def _cookie(request: Request) -> str:
    return request.cookies.get(_cookie_name(request), "")


def _local_user(request: Request) -> int | None:
    return local_user(request.scope["client"], request.scope["server"])


def set_cookie(request: Request, response: Response, session: Session | None) -> None:
    """Give the browser the session's cookie or, without a session, take it away."""
    is_secure = request.scope["scheme"] == "https"
    if session:
        response.set_cookie(_cookie_name(request), session.cookie, httponly=True, samesite="lax", secure=is_secure)
    else:
        response.delete_cookie(_cookie_name(request), httponly=True, samesite="lax", secure=is_secure)


class Sessions:
    """The sessions and the unused sign-in links. They are only in memory, so a restart signs everyone out."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._links: dict[str, Grant] = {}
        self._sessions: dict[str, Session] = {}

    def login(self, name: str, accepted_password: str) -> Login:
        """What to keep of a token or password that the authenticator has already accepted."""
        if self._accounts.authenticate(name, accepted_password):
            return Login(name, accepted_password)
        return Login(name, None, password_stamp(name), time.time() + PASSWORD_SECONDS)

    def caller(self, grant: Grant) -> Caller | None:
        """With the present role. None once the account has gone or its token or password was replaced."""
        name, token, stamp, ends_at = grant.login
        if min(grant.expires_at, ends_at) < time.time():
            return None
        if token:
            return self._accounts.authenticate(name, token)
        if stamp != password_stamp(name):
            return None
        return self._accounts.caller_by_password(name)

    def new_link(self, login: Login) -> str:
        """The secret code of a link that signs in once, within LINK_SECONDS."""
        code = secrets.token_urlsafe()
        _add(self._links, code, Grant(login, time.time() + LINK_SECONDS))
        return code

    def redeem(self, code: str) -> Login | None:
        """Use a link up. None if it is unknown, used or expired, or if its login no longer holds."""
        link = self._links.pop(code, None)
        if link and self.caller(link):
            return link.login
        return None

    def begin(self, request: Request, login: Login) -> Session:
        """Start a session for the browser that sent this request, in place of any that it had."""
        self.end(request)  # the new cookie takes the old one's place, so nobody could sign out of that
        session = Session(login, time.time() + IDLE_SECONDS, _local_user(request))
        _add(self._sessions, session.cookie, session)
        return session

    def end(self, request: Request) -> None:
        """End the session whose cookie came with this request. Giving up a right takes no further proof."""
        self._sessions.pop(_cookie(request), None)

    def find(self, request: Request) -> Session | None:
        """The request's session, if it holds and comes from the account that began it. Its idle time restarts."""
        session = self._sessions.get(_cookie(request))
        if session is None:
            return None
        if not self.caller(session):
            del self._sessions[session.cookie]
            return None
        if session.local_user != _local_user(request):
            return None
        session.expires_at = time.time() + IDLE_SECONDS
        return session
