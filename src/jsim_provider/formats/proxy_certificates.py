"""Proxy certificates (RFC 3820): short-lived ones that a certificate's holder signs, to act in the holder's name.

A chain runs from the newest proxy, through any earlier ones, to the holder's own certificate. Whether an authority
vouches for the holder is not judged here.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtensionOID, NameOID
from pyasn1.codec.der import decoder, encoder
from pyasn1.error import PyAsn1Error
from pyasn1.type import namedtype, univ

from jsim_provider.errors import InvalidError
from jsim_provider.formats.subjects import slashed

MAX_CERTIFICATES = 8
MIN_RSA_BITS = 2048
# All that cryptography raises for a certificate that is malformed or outlandish. It parses each part on first use.
MALFORMED = (
    ValueError,
    TypeError,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)

_PROXY_CERT_INFO = x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14")
_INHERIT_ALL = "1.3.6.1.5.5.7.21.1"
_LIMITED = "1.3.6.1.4.1.3536.1.1.1.9"  # Globus's policy for a proxy that moves files, and starts no jobs
_UNDERSTOOD = (_PROXY_CERT_INFO, ExtensionOID.KEY_USAGE, ExtensionOID.BASIC_CONSTRAINTS)
_ALTERNATIVE_NAMES = (ExtensionOID.SUBJECT_ALTERNATIVE_NAME, ExtensionOID.ISSUER_ALTERNATIVE_NAME)
_CLOCK_SKEW = timedelta(minutes=5)

# RFC 3820, 3.8
_POLICY = univ.Sequence(
    componentType=namedtype.NamedTypes(
        namedtype.NamedType("policyLanguage", univ.ObjectIdentifier()),
        namedtype.OptionalNamedType("policy", univ.OctetString()),
    )
)
_INFO = univ.Sequence(
    componentType=namedtype.NamedTypes(
        namedtype.OptionalNamedType("pCPathLenConstraint", univ.Integer()),
        namedtype.NamedType("proxyPolicy", _POLICY),
    )
)


class Chain(NamedTuple):
    """Proxies that have been checked, the newest first, and the certificate that they stand for."""

    proxies: tuple[x509.Certificate, ...]
    holder: x509.Certificate
    is_limited: bool

    @property
    def expires_at(self) -> datetime:
        """When the first of its certificates does."""
        return min(each.not_valid_after_utc for each in (*self.proxies, self.holder))


class _Terms(NamedTuple):
    language: str
    most_below: int | None  # how many proxies may descend from this one


def read_certificates(pem: bytes) -> list[x509.Certificate]:
    """Those in PEM text, which may also hold a key. Raises InvalidError."""
    try:
        return x509.load_pem_x509_certificates(pem)
    except MALFORMED:
        raise InvalidError("It holds no X.509 certificate in PEM form, or a damaged one") from None


def checked_chain(certificates: Sequence[x509.Certificate]) -> Chain:
    """Follow the first certificate to its holder's, as in RFC 3820, 4.1. Raises InvalidError.

    The others may come in any order. If the first is no proxy, it is the holder's. `require_current` checks the dates.
    """
    if len(certificates) > MAX_CERTIFICATES:
        raise InvalidError(f"A chain may have at most {MAX_CERTIFICATES} certificates")
    try:
        return _follow(certificates)
    except (*MALFORMED, PyAsn1Error):
        raise InvalidError("A certificate of the chain is malformed, or uses an unknown algorithm") from None


def require_current(chain: Chain) -> None:
    """Raises InvalidError if a certificate of the chain has expired, or is not valid yet."""
    now = datetime.now(UTC)
    for each in (*chain.proxies, chain.holder):
        if each.not_valid_after_utc < now:
            raise InvalidError(f"{slashed(each.subject)} expired at {each.not_valid_after_utc:%Y-%m-%d %H:%M} UTC")
        if each.not_valid_before_utc > now:
            raise InvalidError(f"{slashed(each.subject)} is not valid yet")


def _follow(certificates: Sequence[x509.Certificate]) -> Chain:
    current = certificates[0]
    proxies: list[x509.Certificate] = []
    is_limited = False
    # A proxy's name is longer than its issuer's, so this comes to an end.
    while _is_proxy(current):
        terms = _terms_of(current)
        if terms.language not in (_INHERIT_ALL, _LIMITED):
            raise InvalidError("The proxy is independent or restricted, and so lacks its holder's rights")
        if terms.most_below is not None and len(proxies) > terms.most_below:
            raise InvalidError("The chain has more proxies than the path length of one of them allows")
        issuer = next((each for each in certificates if each.subject == current.issuer), None)
        if issuer is None:
            raise InvalidError("A proxy must come with the certificate that signed it")
        _check_form(current)
        _check_issuer(current, issuer)
        is_limited = is_limited or terms.language == _LIMITED
        proxies.append(current)
        current = issuer
    if any(_is_old_proxy_of(current, each) for each in certificates):
        raise InvalidError("The proxy has a form from before RFC 3820; make one without -old or -draft")
    for each in (*proxies, current):
        key = each.public_key()
        if isinstance(key, rsa.RSAPublicKey) and key.key_size < MIN_RSA_BITS:
            raise InvalidError(f"An RSA key needs at least {MIN_RSA_BITS} bits")
    return Chain(tuple(proxies), current, is_limited)


def _is_proxy(certificate: x509.Certificate) -> bool:
    return any(each.oid == _PROXY_CERT_INFO for each in certificate.extensions)


def _is_old_proxy_of(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    """Such a one lacks ProxyCertInfo, and would pass for a holder's own certificate."""
    extends_its_name = certificate.issuer == issuer.subject and certificate.subject.rdns[:-1] == issuer.subject.rdns
    return extends_its_name and issuer.issuer != issuer.subject and _is_signing_end_entity(issuer)


def _terms_of(proxy: x509.Certificate) -> _Terms:
    extension = proxy.extensions.get_extension_for_oid(_PROXY_CERT_INFO)
    info, rest = decoder.decode(extension.value.public_bytes(), asn1Spec=_INFO)
    if rest or not extension.critical:
        raise InvalidError("A proxy's ProxyCertInfo must be critical, and hold nothing more")
    most_below = None
    if info["pCPathLenConstraint"].isValue:
        most_below = int(info["pCPathLenConstraint"])
    return _Terms(str(info["proxyPolicy"]["policyLanguage"]), most_below)


def _check_form(proxy: x509.Certificate) -> None:
    """It may claim no name but its issuer's, and no power to vouch for others."""
    parts = proxy.subject.rdns
    added = [attribute.oid for part in parts[-1:] for attribute in part]
    if parts[:-1] != proxy.issuer.rdns or added != [NameOID.COMMON_NAME]:
        raise InvalidError("A proxy's subject must be its issuer's with one more CN")
    for extension in proxy.extensions:
        if extension.oid in _ALTERNATIVE_NAMES:
            raise InvalidError("A proxy may have no alternative names")
        if extension.critical and extension.oid not in _UNDERSTOOD:
            raise InvalidError(f"A proxy has the unknown critical extension {extension.oid.dotted_string}")
    if not _is_signing_end_entity(proxy):
        raise InvalidError("A proxy may not be an authority, and its key usage must allow digitalSignature")


def _check_issuer(proxy: x509.Certificate, issuer: x509.Certificate) -> None:
    if not _is_signing_end_entity(issuer):
        raise InvalidError("A proxy's issuer may not be an authority, and its key usage must allow digitalSignature")
    if isinstance(proxy.signature_hash_algorithm, (hashes.MD5, hashes.SHA1)):
        raise InvalidError("A proxy must be signed with SHA-256 or better")
    try:
        proxy.verify_directly_issued_by(issuer)
    except (InvalidSignature, ValueError):
        raise InvalidError("A proxy was not signed by the certificate that it names") from None


def _is_signing_end_entity(certificate: x509.Certificate) -> bool:
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.BasicConstraints) and extension.value.ca:
            return False
        if isinstance(extension.value, x509.KeyUsage) and not extension.value.digital_signature:
            return False
    return True


def limited_proxy(credential: bytes, request: bytes, seconds: float) -> bytes:
    """Sign a proxy for the key of a PKCS #10 request, and give its chain. All three are PEM. Raises InvalidError.

    `credential` has a chain and its first certificate's key. The new proxy lasts no longer than that chain.
    """
    chain = checked_chain(read_certificates(credential))
    require_current(chain)
    try:
        key = serialization.load_pem_private_key(credential, password=None)
        public_key = x509.load_pem_x509_csr(request).public_key()
    except MALFORMED:
        raise InvalidError("Signing a proxy takes a key with no passphrase, and a PKCS #10 request") from None
    if not isinstance(key, (rsa.RSAPrivateKey, ec.EllipticCurvePrivateKey)):
        raise InvalidError("Signing a proxy takes an RSA or ECDSA key")
    issuers = (*chain.proxies, chain.holder)
    serial = x509.random_serial_number() % 2**63 + 1  # it is also the CN, which has at most 64 characters
    own_part = x509.RelativeDistinguishedName([x509.NameAttribute(NameOID.COMMON_NAME, str(serial))])
    info = _INFO.clone()
    info["proxyPolicy"]["policyLanguage"] = _LIMITED
    now = datetime.now(UTC)
    seconds = min(seconds, (chain.expires_at - now).total_seconds())
    proxy = (
        x509.CertificateBuilder(public_key=public_key, serial_number=serial)
        .issuer_name(issuers[0].subject)
        .subject_name(x509.Name([*issuers[0].subject.rdns, own_part]))
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + timedelta(seconds=seconds))
        .add_extension(x509.UnrecognizedExtension(_PROXY_CERT_INFO, encoder.encode(info)), critical=True)
        .sign(key, hashes.SHA256())
    )
    return b"".join(each.public_bytes(serialization.Encoding.PEM) for each in (proxy, *issuers))
