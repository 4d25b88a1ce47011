"""From a certificate to a user. The files are read for every request, so an edit counts at once."""

import codecs
import logging
import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from cryptography import x509
from cryptography.x509.verification import Criticality, ExtensionPolicy, PolicyBuilder, Store, VerificationError

from jsim_provider.config.certificates import CertificatesConfig
from jsim_provider.engine import Accounts, Caller
from jsim_provider.errors import DeniedError, InvalidError, JsimError
from jsim_provider.formats.proxy_certificates import MALFORMED, checked_chain, require_current
from jsim_provider.formats.subjects import slashed

logger = logging.getLogger(__name__)
T = TypeVar("T")

# OpenSSL escapes no quote or backslash in a subject, so one runs to the line's last quote.
_MAPPING = re.compile(rb'(?:"(.+)"|([^"\s]+))\s+([^\s,"]+)(?:\s*,[^"]*)?')


def _may_sign(policy: object, certificate: x509.Certificate, usage: x509.KeyUsage | None) -> None:
    if usage and not usage.digital_signature:
        raise ValueError("its key usage lacks digitalSignature")


def _may_issue(policy: object, certificate: x509.Certificate, usage: x509.KeyUsage | None) -> None:
    if usage and not usage.key_cert_sign:
        raise ValueError("its issuer's key usage lacks keyCertSign")


# The web's own policies ask for extensions that a person's certificate rarely has.
_POLICY = PolicyBuilder().extension_policies(
    ee_policy=ExtensionPolicy.permit_all().may_be_present(x509.KeyUsage, Criticality.AGNOSTIC, _may_sign),
    ca_policy=ExtensionPolicy.permit_all()
    .require_present(x509.BasicConstraints, Criticality.AGNOSTIC, None)
    .may_be_present(x509.KeyUsage, Criticality.AGNOSTIC, _may_issue),
)


@lru_cache(maxsize=1)
def _authorities(pem: bytes) -> Store:
    return Store(x509.load_pem_x509_certificates(pem))


@lru_cache(maxsize=1)
def _revocations(pem: bytes) -> list[x509.CertificateRevocationList]:
    blocks = re.findall(rb"-----BEGIN X509 CRL-----.*?-----END X509 CRL-----", pem, re.DOTALL)
    if not blocks:
        raise ValueError("it holds no CRL in PEM form")
    return list(map(x509.load_pem_x509_crl, blocks))


@lru_cache(maxsize=1)
def parse_grid_map(text: bytes) -> dict[str, str]:
    """A subject's first line counts, and the first user on it."""
    users: dict[str, str] = {}
    for number, line in enumerate(map(bytes.strip, text.removeprefix(codecs.BOM_UTF8).splitlines()), 1):
        if not line or line.startswith(b"#"):
            continue
        found = _MAPPING.fullmatch(line)
        if not found:
            raise ValueError(f'line {number} is not like "/O=Example/CN=Ann Smith" ann')
        subject = re.sub(rb'\\(?:x([0-9a-fA-F]{2})|([/+"\\]))', _unescaped, found[1] or found[2]).decode()
        users.setdefault(re.sub("/(?:Email|E)=", "/emailAddress=", subject), found[3].decode())
    return users


def _unescaped(escape: re.Match[bytes]) -> bytes:
    if escape[1]:
        return bytes([int(escape[1], 16)])
    return escape[2]


class TrustFilesError(JsimError):
    """The site's files can't be used just now, so nobody's certificate can be judged."""


def _read(config: CertificatesConfig, setting: str, parse: Callable[[bytes], T]) -> T:
    path = getattr(config, setting)
    try:
        return parse(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        problem = getattr(error, "strerror", error)
        raise InvalidError(f"{config.section}.{setting}: {path} can't be used: {problem}") from None


def read_files(config: CertificatesConfig) -> tuple[Store, dict[str, str], list[x509.CertificateRevocationList]]:
    """The authorities, the users by subject, and the revocation lists. Raises InvalidError, naming the setting."""
    lists = []
    if config.crl_file:
        lists = _read(config, "crl_file", _revocations)
    return _read(config, "ca_file", _authorities), _read(config, "grid_mapfile", parse_grid_map), lists


def user_of(certificates: list[x509.Certificate], config: CertificatesConfig) -> str:
    """The user who holds the first certificate's key. Slow, and raises DeniedError or TrustFilesError.

    The others may lead from a proxy to its holder, and from there to an authority.
    """
    try:
        authorities, users, revocations = read_files(config)
    except InvalidError as error:
        logger.error("%s", error)
        raise TrustFilesError("Certificates can't be checked at present; the server's log says why") from None
    holder = _holder(certificates)
    try:
        chain = _POLICY.store(authorities).build_client_verifier().verify(holder, certificates[1:]).chain
    except (VerificationError, *MALFORMED) as error:
        raise DeniedError(f"The certificate is not trusted: {str(error)[:300]}") from None
    for certificate, issuer in pairwise(chain):
        for revoked in (each for each in revocations if each.issuer == issuer.subject):
            if revoked.get_revoked_certificate_by_serial_number(certificate.serial_number):
                raise DeniedError(f"The certificate of {slashed(certificate.subject)} is revoked")
            if revoked.next_update_utc and revoked.next_update_utc < datetime.now(UTC):
                raise DeniedError(f"The server's revocation list for {slashed(issuer.subject)} is out of date")
    if any(re.search(r"[/+][\w.]+=", str(each.value)) for each in holder.subject):
        raise DeniedError("The certificate's subject has a part that would read as several in a grid-mapfile")
    name = slashed(holder.subject)
    if name not in users:
        raise DeniedError(f"{name} is not in the grid-mapfile")
    return users[name]


def _holder(certificates: list[x509.Certificate]) -> x509.Certificate:
    try:
        chain = checked_chain(certificates)
        require_current(chain)
    except InvalidError as error:
        raise DeniedError(f"The certificate is not trusted: {str(error)[:300]}") from None
    if chain.is_limited:  # or a job could sign in as its owner with the one that was delegated to it
        raise DeniedError("A limited proxy is for moving files, and does not sign in")
    return chain.holder


def mapped_caller(user: str, accounts: Accounts) -> Caller:
    """The user that `user_of` gave, with their role. Raises DeniedError if they have none."""
    caller = accounts.caller_named(user)
    if caller is None:
        raise DeniedError(f"The grid-mapfile names {user!r}, who may not use this server")
    return caller
