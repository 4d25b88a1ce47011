"""The certificate that the server shows: the site's, or one that it makes and keeps in the state folder."""

import ipaddress
import logging
import socket
import ssl
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, NoReturn

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from jsim_provider.config.server import ServerConfig
from jsim_provider.errors import InvalidError, described
from jsim_provider.server.peers import own_addresses
from jsim_provider.state_folder import StateFolder, write_private

logger = logging.getLogger(__name__)

_LIFETIME = timedelta(days=3650)
_RENEW_WITHIN = timedelta(days=365)


class Identity(NamedTuple):
    """A certificate, and a TLS context that is ready to serve with it."""

    context: ssl.SSLContext
    certificate: x509.Certificate
    ca_file: str | None  # what a client must trust, if not the usual authorities


def site_identity(certificate: str, config: ServerConfig) -> Identity:
    """Load the site's own certificate. Raises InvalidError if it has expired, or if a file can't be used."""
    identity = _load(Path(certificate).absolute(), Path(config.key or certificate))
    if identity.certificate.not_valid_after_utc < datetime.now(UTC):
        raise InvalidError(f"{certificate} expired on {identity.certificate.not_valid_after_utc:%Y-%m-%d}")
    if not config.ca_file:
        return identity
    try:
        ssl.create_default_context(cafile=config.ca_file)
    except OSError as error:
        raise InvalidError(f"server.ca_file: {config.ca_file} can't be used: {error.strerror}") from None
    return identity._replace(ca_file=str(Path(config.ca_file).absolute()))


def generated_identity(folder: StateFolder, hosts: list[str]) -> Identity:
    """Clients hold copies of it, so it is replaced only if it lacks one of `hosts` or is near its end."""
    certificate_file = folder.path / "tls-certificate.pem"
    key_file = folder.path / "tls-key.pem"
    if certificate_file.exists():
        kept = _load(certificate_file, key_file)
        lasts = kept.certificate.not_valid_after_utc > datetime.now(UTC) + _RENEW_WITHIN
        if lasts and all(is_valid_for(kept.certificate, host) for host in hosts):
            return kept
        logger.warning("%s is made anew; clients on other hosts need the new one", certificate_file)
        certificate_file.unlink()  # so that a crash can't leave it beside another's key
    generate([*hosts, "localhost", socket.gethostname(), *map(str, own_addresses())], certificate_file, key_file)
    return _load(certificate_file, key_file)


def is_valid_for(certificate: x509.Certificate, host: str) -> bool:
    """Whether its alternative names cover this name or address, exactly or by a wildcard."""
    names: list[x509.GeneralName] = []
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            names += extension.value
    wanted = _general_name(host)
    if wanted in names:
        return True
    wildcard = f"*.{host.lower().partition('.')[2]}"
    return isinstance(wanted, x509.DNSName) and any(name.value == wildcard for name in names)


def generate(hosts: Iterable[str], certificate_file: Path, key_file: Path) -> None:
    """Self-signed, and no authority: whoever trusts it trusts it for these hosts alone."""
    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)
    serial = x509.random_serial_number()
    # A bundle of several servers' certificates is searched by subject.
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"jsim {serial:x}")])
    certificate = (
        x509.CertificateBuilder(
            issuer_name=subject, subject_name=subject, public_key=key.public_key(), serial_number=serial
        )
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(dict.fromkeys(map(_general_name, hosts))), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    write_private(key_file, key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    write_private(certificate_file, certificate.public_bytes(pem))


def _load(certificate_file: Path, key_file: Path) -> Identity:
    def refuse_passphrase() -> NoReturn:
        raise InvalidError(f"The key {key_file} has a passphrase, which a server can't ask for")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate_file, key_file, refuse_passphrase)
        chain = x509.load_pem_x509_certificates(certificate_file.read_bytes())
    except (OSError, ValueError) as error:
        raise InvalidError(
            f"The certificate {certificate_file} and key {key_file} can't be used: {described(error)}"
        ) from None
    holds_its_root = chain[-1].issuer == chain[-1].subject
    if holds_its_root:
        return Identity(context, chain[0], ca_file=str(certificate_file))
    return Identity(context, chain[0], ca_file=None)


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host.partition("%")[0]))
    except ValueError:
        return x509.DNSName(host.lower().encode("idna").decode())
