"""Who is calling: HTTP Basic, with an issued token or, on a server run by root, a Unix password."""

import asyncio
import binascii
import hmac
import importlib.util
import logging
import os
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from jsim_provider.config.batch import UsersConfig
from jsim_provider.engine import LOCAL_TOKEN_PREFIX, TOKEN_PREFIX, Accounts, Caller
from jsim_provider.errors import DeniedError
from jsim_provider.host.socket_owner import Endpoint, plain_address
from jsim_provider.host.unix_users import password_stamp
from jsim_provider.server.exchange import Exchange, HttpError
from jsim_provider.server.peers import is_this_host
from jsim_provider.server.throttle import Throttle
from jsim_provider.wire.gateways import PRINCIPAL_HEADER, read_principal

logger = logging.getLogger(__name__)

# PAM takes tens of milliseconds, so its answer is kept this long.
PAM_TRUST_SECONDS = 60
_OPEN_TO_JOBS = ("/cimom", "/files/")
_WRONG = "The user name or the password is wrong, or the account is closed"
_CHALLENGE = [(b"www-authenticate", b'Basic realm="jsim", charset="UTF-8"')]


class Verified(NamedTuple):
    """A Unix password that PAM accepted: its keyed digest, and until when that counts, by the monotonic clock."""

    digest: bytes
    expires_at: float


class Authenticator:
    """Turns a name and a password into a Caller for every interface, and slows down those who guess."""

    def __init__(self, accounts: Accounts, config: UsersConfig) -> None:
        self._accounts = accounts
        self._config = config
        self._throttle = Throttle()
        self._uses_pam = config.pam and os.geteuid() == 0
        if self._uses_pam and importlib.util.find_spec("pam") is None:
            logger.warning("Unix passwords are not accepted, only tokens: the extra `pam` is not installed")
            self._uses_pam = False
        self._pam_threads = ThreadPoolExecutor(16, "jsim-pam")  # its own, for PAM sleeps after a failure
        self._key = secrets.token_bytes(32)
        self._verified: dict[str, Verified] = {}

    async def caller(self, exchange: Exchange) -> Caller:
        """Who sent this request, which then counts against their connections. Raises HttpError otherwise."""
        scheme, _, encoded = exchange.headers.get(b"authorization", b"").partition(b" ")
        try:
            name, _, password = binascii.a2b_base64(encoded).decode().partition(":")
        except ValueError:
            name = ""
            password = ""
        if scheme.lower() != b"basic" or not name:
            raise HttpError(401, "This server needs a user name and a password", _CHALLENGE)
        admits_jobs = exchange.path.startswith(_OPEN_TO_JOBS)
        caller = await self.sign_in(
            name, password, client=exchange.client, server=exchange.server, admits_jobs=admits_jobs
        )
        if PRINCIPAL_HEADER in exchange.headers:
            caller = self._spoken_for(exchange, name, password)
        exchange.count_against(caller.as_submitter().name)
        return caller

    def _spoken_for(self, exchange: Exchange, gateway: str, token: str) -> Caller:
        if not exchange.path.startswith("/cimom"):
            raise HttpError(403, "A gateway speaks for others only in CIM-XML")
        try:
            return self._accounts.spoken_for(gateway, token, read_principal(exchange.headers[PRINCIPAL_HEADER]))
        except DeniedError as error:
            raise HttpError(403, str(error)) from None

    async def sign_in(
        self, name: str, password: str, client: Endpoint, server: Endpoint, admits_jobs: bool = False
    ) -> Caller:
        """Check a token, a job's credential or a Unix password. Raises HttpError with 401, 403 or 429."""
        if password.startswith(LOCAL_TOKEN_PREFIX) and not is_this_host(plain_address(client[0])):
            raise HttpError(401, "This token is good only on the server's own host", _CHALLENGE)
        # A token can't be guessed, so the right one never waits.
        caller = self._accounts.authenticate(name, password)
        if caller:
            return caller
        job = self._accounts.authenticate_job(name, password)
        if job:
            if admits_jobs:
                return job
            raise HttpError(
                403, "A delegated credential may not do this: it only submits and manages its job's children"
            )
        if self._throttle.is_calm and self._was_verified(name, password):
            return self._unix_caller(name)
        attempts = self._throttle.attempts_from(client, server)
        async with attempts.take_turn():
            if self._was_verified(name, password) or await self._verify(name, password):
                return self._unix_caller(name)
            self._throttle.failed(attempts)
        logger.warning("Failed login as %r from %s", name[:64], client[0])
        raise HttpError(401, _WRONG, _CHALLENGE)

    def _digest(self, name: str, password: str) -> bytes:
        """It changes when the password does, or the account is locked."""
        return hmac.digest(self._key, password_stamp(name) + password.encode(), "sha256")

    def _was_verified(self, name: str, password: str) -> bool:
        known = self._verified.get(name)
        return bool(
            known
            and known.expires_at > time.monotonic()
            and hmac.compare_digest(known.digest, self._digest(name, password))
        )

    async def _verify(self, name: str, password: str) -> bool:
        if not self._uses_pam or not password or password.startswith(TOKEN_PREFIX) or "\0" in name + password:
            return False
        loop = asyncio.get_running_loop()
        digest = self._digest(name, password)
        if not await loop.run_in_executor(self._pam_threads, _ask_pam, self._config.pam_service, name, password):
            return False
        self._verified[name] = Verified(digest, time.monotonic() + PAM_TRUST_SECONDS)
        return True

    def _unix_caller(self, name: str) -> Caller:
        caller = self._accounts.caller_by_password(name)
        if caller is None:
            raise HttpError(401, _WRONG, _CHALLENGE)
        return caller


def _ask_pam(service: str, name: str, password: str) -> bool:
    """Checks the account too: one that has expired is refused."""
    import pam

    # An upgrade without the extra can leave python-pam 2.0.0, which gives PAM's code: not zero for a wrong password.
    return pam.PamAuthenticator().authenticate(name, password, service, resetcreds=False) is True
