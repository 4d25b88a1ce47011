"""Signing in with the certificate, or the grid proxy, that a client shows in the TLS handshake."""

import asyncio
import logging
import ssl

from jsim_provider.config import Config
from jsim_provider.config.certificates import CertificatesConfig
from jsim_provider.engine import Accounts, Caller
from jsim_provider.errors import DeniedError, InvalidError
from jsim_provider.formats.proxy_certificates import read_certificates
from jsim_provider.server.authentication import Authenticator
from jsim_provider.server.exchange import Exchange, HttpError
from jsim_provider.server.trust import TrustFilesError, mapped_caller, read_files, user_of
from jsim_provider.wire.gateways import PRINCIPAL_HEADER

logger = logging.getLogger(__name__)


def ask_for_certificates(context: ssl.SSLContext, config: CertificatesConfig) -> None:
    """A client may then show one. Raises InvalidError for a mistake in the site's files."""
    read_files(config)
    context.load_verify_locations(config.ca_file)
    context.verify_mode = ssl.CERT_OPTIONAL
    context.verify_flags = ssl.VERIFY_ALLOW_PROXY_CERTS | ssl.VERIFY_X509_PARTIAL_CHAIN
    # A ticket keeps only the first certificate, so a session that was resumed from one would lack a proxy's holder.
    context.options |= ssl.OP_NO_TICKET
    context.num_tickets = 0


def _shown_by(tls: ssl.SSLObject | None) -> bytes:
    """The client's certificates as PEM. The handshake has proved that it holds the key of the first."""
    if tls is None:
        return b""
    chain = tls._sslobj.get_unverified_chain()  # type: ignore[attr-defined]  # public from Python 3.13
    return "".join(each.public_bytes() for each in chain or ()).encode()


class CertificateAuthenticator(Authenticator):
    """Also admits a request with no password, by its connection's certificate. That is judged anew each time."""

    def __init__(self, accounts: Accounts, config: Config) -> None:
        super().__init__(accounts, config.users)
        self._roles = accounts
        self._trusted = config.certificates

    async def caller(self, exchange: Exchange) -> Caller:
        """A password that is sent counts in place of the certificate. Raises HttpError."""
        shown = b""
        if b"authorization" not in exchange.headers:
            shown = _shown_by(exchange.tls)
        if not shown:
            return await super().caller(exchange)
        if PRINCIPAL_HEADER in exchange.headers:
            raise HttpError(403, "A gateway speaks for others only with its issued token, not with a certificate")
        try:
            certificates = read_certificates(shown)
            caller = mapped_caller(await asyncio.to_thread(user_of, certificates, self._trusted), self._roles)
        except (DeniedError, InvalidError) as error:
            logger.warning("Refused a certificate from %s: %r", exchange.client[0], str(error))
            raise HttpError(403, str(error)) from None
        except TrustFilesError as error:
            raise HttpError(503, str(error)) from None
        exchange.count_against(caller.name)
        return caller
