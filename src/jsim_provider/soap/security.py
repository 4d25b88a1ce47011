"""WS-Security: who sent a message, whether it is fresh, and which body to act on."""

import asyncio
import base64
import logging
import time
from datetime import UTC, datetime
from typing import NamedTuple

from jsim_provider.engine import Caller
from jsim_provider.errors import DeniedError
from jsim_provider.languages.reading import Element, local_name
from jsim_provider.server.exchange import Exchange, HttpError
from jsim_provider.server.parts import Parts
from jsim_provider.soap.faults import FaultError
from jsim_provider.soap.messages import INCLUDE, TIMESTAMP, Message, inlined, text_in
from jsim_provider.soap.mime import Package
from jsim_provider.soap.writing import WSSE, WSU

logger = logging.getLogger(__name__)

MAX_AGE_SECONDS = 300
CLOCK_SKEW_SECONDS = 60
SIGNATURE = "{http://www.w3.org/2000/09/xmldsig#}Signature"
_USERNAME_TOKEN = f"{{{WSSE}}}UsernameToken"
_CREATED = f"{{{WSU}}}Created"
_EXPIRES = f"{{{WSU}}}Expires"
_USERNAME = f"{{{WSSE}}}Username"
_PASSWORD = f"{{{WSSE}}}Password"
_NONCE = f"{{{WSSE}}}Nonce"


class Authenticated(NamedTuple):
    """Who sent a message, and the body to act on: of a signed message, the copy that the signature covers."""

    caller: Caller
    body: Element
    package: Package | None
    signature_value: str | None = None  # for a signed answer to confirm


def _children(parent: Element | None) -> dict[object, Element]:
    found: dict[object, Element] = {}
    if parent is None:
        return found
    for child in parent:
        if found.setdefault(child.tag, child) is not child and local_name(child) != "BinarySecurityToken":
            raise FaultError("wsse:InvalidSecurity", f"The Security header has more than one {local_name(child)[:80]}")
    return found


def _seconds(element: Element) -> float:
    try:
        moment = datetime.fromisoformat((element.text or "").strip())
    except ValueError:
        raise FaultError("wsse:InvalidSecurity", f"{local_name(element)} is not a date and time") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _fresh_until(dated: dict[object, Element]) -> float:
    """Refuses a Timestamp or a token that is stale, or from the future."""
    if _CREATED not in dated:
        raise FaultError("wsse:InvalidSecurity", "A Timestamp, or a token with a Nonce, needs its Created time")
    created = _seconds(dated[_CREATED])
    now = time.time()
    if created > now + CLOCK_SKEW_SECONDS:
        raise FaultError("wsse:InvalidSecurity", f"The message is dated {created - now:.0f} s ahead of the server")
    until = created + MAX_AGE_SECONDS
    if _EXPIRES in dated:
        until = min(until, _seconds(dated[_EXPIRES]))
    if until <= now:
        raise FaultError("wsse:MessageExpired", f"The message expired {now - until:.0f} s ago")
    return until


def _has_its_digest(include: Element) -> bool:
    file = next(include.iterancestors("{*}inputFile"), None)
    return file is not None and text_in(file, "sha256") is not None


class Security:
    """Authenticates messages by a UsernameToken or by an X.509 signature, and refuses stale and replayed ones."""

    def __init__(self, parts: Parts) -> None:
        self._engine = parts.services.engine
        self._authenticator = parts.authenticator

    async def authenticate(self, exchange: Exchange, message: Message) -> Authenticated:
        """HTTP's own login counts for nothing here: a browser would add it to any page's request."""
        header = _children(message.security)
        if SIGNATURE in header:
            if _USERNAME_TOKEN in header:
                raise FaultError("wsse:InvalidSecurity", "Send a UsernameToken or a signature, not both")
            try:
                return await self._by_signature(message, header[SIGNATURE])
            except FaultError as error:
                logger.warning("Refused a signed message from %s: %r", exchange.client[0], str(error))
                raise
        if _USERNAME_TOKEN not in header:
            raise FaultError("wsse:InvalidSecurity", "The message needs a WS-Security UsernameToken or signature")
        if TIMESTAMP in header:
            _fresh_until(_children(header[TIMESTAMP]))
        caller = await self._by_password(exchange, _children(header[_USERNAME_TOKEN]))
        return Authenticated(caller, message.body, message.package)

    async def _by_password(self, exchange: Exchange, token: dict[object, Element]) -> Caller:
        if _USERNAME not in token or _PASSWORD not in token:
            raise FaultError("wsse:InvalidSecurityToken", "A UsernameToken needs a Username and a Password")
        if not token[_PASSWORD].get("Type", "PasswordText").endswith("PasswordText"):
            cause = "The server keeps no password to check a digest against; send PasswordText"
            raise FaultError("wsse:UnsupportedSecurityToken", cause)
        name = (token[_USERNAME].text or "").strip()
        password = token[_PASSWORD].text or ""
        try:
            caller = await self._authenticator.sign_in(name, password, exchange.client, exchange.server)
        except HttpError as error:
            raise FaultError("wsse:FailedAuthentication", str(error)) from None
        if _NONCE in token:
            try:
                nonce = base64.b64decode(token[_NONCE].text or "")
            except ValueError:
                raise FaultError("wsse:InvalidSecurityToken", "The Nonce is not base64") from None
            await self._refuse_replay(b"nonce\0%b\0%b" % (name.encode(), nonce), _fresh_until(token))
        elif _CREATED in token:
            _fresh_until(token)
        return caller

    async def _by_signature(self, message: Message, signature: Element) -> Authenticated:
        config = self._engine.config
        if config.signers.ca_file is None:
            cause = "This server trusts no authority (certificates.ca_file or soap.ca_file)"
            raise FaultError("wsse:UnsupportedSecurityToken", cause)
        from jsim_provider.server.trust import TrustFilesError, mapped_caller
        from jsim_provider.soap.signatures import verify

        # No byte goes unsigned: an attachment is bound by its digest in the body, or else is part of the body.
        if not all(map(_has_its_digest, message.envelope.iterdescendants(INCLUDE))):
            message = await inlined(message)
        try:
            signed = await asyncio.to_thread(verify, message, signature, config)
            caller = mapped_caller(signed.user, self._engine.accounts)
        except DeniedError as error:
            raise FaultError("wsse:FailedAuthentication", str(error)) from None
        except TrustFilesError as error:
            raise FaultError("soap:Server", str(error)) from None
        await self._refuse_replay(signed.identity, _fresh_until(_children(signed.timestamp)))
        return Authenticated(caller, signed.body, message.package, signature.findtext("{*}SignatureValue"))

    async def _refuse_replay(self, identity: bytes, expires_at: float) -> None:
        if not await self._engine.replays.admit_once(identity, expires_at):
            raise FaultError("wsse:InvalidSecurity", "The message is a replay of one that was accepted before")
