"""From a certificate to a user. The files are read for every message, so an edit counts at once."""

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
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import NameOID
from cryptography.x509.verification import Criticality, ExtensionPolicy, PolicyBuilder, Store, VerificationError

from jsim_provider.config.soap import SoapConfig
from jsim_provider.errors import InvalidError
from jsim_provider.soap.faults import FaultError

logger = logging.getLogger(__name__)
T = TypeVar("T")

MIN_RSA_BITS = 2048
# OpenSSL escapes no quote or backslash in a subject, so one runs to the line's last quote.
_MAPPING = re.compile(rb'(?:"(.+)"|([^"\s]+))\s+([^\s,"]+)(?:\s*,[^"]*)?')
# OpenSSL's names, where RFC 4514 has none or another.
_LABELS = {
    NameOID.BUSINESS_CATEGORY: "businessCategory",
    NameOID.DN_QUALIFIER: "dnQualifier",
    NameOID.EMAIL_ADDRESS: "emailAddress",
    NameOID.GENERATION_QUALIFIER: "generationQualifier",
    NameOID.GIVEN_NAME: "GN",
    NameOID.INITIALS: "initials",
    NameOID.ORGANIZATION_IDENTIFIER: "organizationIdentifier",
    NameOID.POSTAL_CODE: "postalCode",
    NameOID.PSEUDONYM: "pseudonym",
    NameOID.SERIAL_NUMBER: "serialNumber",
    NameOID.STREET_ADDRESS: "street",
    NameOID.SURNAME: "SN",
    NameOID.TITLE: "title",
    NameOID.UNSTRUCTURED_NAME: "unstructuredName",
    x509.ObjectIdentifier("2.5.4.13"): "description",
    x509.ObjectIdentifier("2.5.4.41"): "name",
}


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


def _read(config: SoapConfig, setting: str, parse: Callable[[bytes], T]) -> T:
    path = getattr(config, setting)
    try:
        return parse(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise InvalidError(f"soap.{setting}: {path} can't be used: {getattr(error, 'strerror', error)}") from None


def read_files(config: SoapConfig) -> tuple[Store, dict[str, str], list[x509.CertificateRevocationList]]:
    """The authorities, the users by subject, and the revocation lists. Raises InvalidError, naming the setting."""
    lists = []
    if config.crl_file:
        lists = _read(config, "crl_file", _revocations)
    return _read(config, "ca_file", _authorities), _read(config, "grid_mapfile", parse_grid_map), lists


def _refusal(cause: str) -> FaultError:
    return FaultError("wsse:FailedAuthentication", cause)


def user_of(certificates: list[x509.Certificate], config: SoapConfig) -> str:
    """The first is the signer's, and the others may lead from it to an authority."""
    try:
        authorities, users, revocations = read_files(config)
    except InvalidError as error:
        logger.error("%s", error)
        raise FaultError(
            "soap:Server", "Signed messages can't be checked at present; the server's log says why"
        ) from None
    try:
        chain = _POLICY.store(authorities).build_client_verifier().verify(certificates[0], certificates[1:]).chain
    except (VerificationError, ValueError, x509.UnsupportedGeneralNameType) as error:
        raise _refusal(f"The certificate is not trusted: {str(error)[:300]}") from None
    key = chain[0].public_key()
    if isinstance(key, rsa.RSAPublicKey) and key.key_size < MIN_RSA_BITS:
        raise _refusal(f"An RSA key needs at least {MIN_RSA_BITS} bits")
    for certificate, issuer in pairwise(chain):
        for revoked in (each for each in revocations if each.issuer == issuer.subject):
            if revoked.get_revoked_certificate_by_serial_number(certificate.serial_number):
                raise _refusal(f"The certificate of {_slashed(certificate.subject)} is revoked")
            if revoked.next_update_utc and revoked.next_update_utc < datetime.now(UTC):
                raise _refusal(f"The server's revocation list for {_slashed(issuer.subject)} is out of date")
    subject = chain[0].subject
    if any(re.search(r"[/+][\w.]+=", str(each.value)) for each in subject):
        raise _refusal("The certificate's subject has a part that would read as several in a grid-mapfile")
    name = _slashed(subject)
    if name not in users:
        raise _refusal(f"{name} is not in the grid-mapfile")
    return users[name]


def _slashed(name: x509.Name) -> str:
    """As OpenSSL and grid-mapfiles write a subject: /O=Example/CN=Ann Smith."""
    text = ""
    for part in name.rdns:
        attributes = [f"{_LABELS.get(each.oid, each.rfc4514_attribute_name)}={each.value!s}" for each in part]
        text += "/" + "+".join(attributes)
    return text
