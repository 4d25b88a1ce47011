"""The receiving end of a delegation (RFC 3820, 2.6): a new key, and the request for a proxy that certifies it."""

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import NameOID

from jsim_provider.errors import InvalidError
from jsim_provider.formats.proxy_certificates import MIN_RSA_BITS, checked_chain, read_certificates, require_current


class ProxyRequest:
    """Slow to make. The key is RSA, which all of Globus's tools take."""

    def __init__(self) -> None:
        self._key = rsa.generate_private_key(65537, MIN_RSA_BITS)
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "proxy")])  # the signer gives it its true name
        request = x509.CertificateSigningRequestBuilder(subject).sign(self._key, hashes.SHA256())
        self.pem = request.public_bytes(Encoding.PEM)

    def credential(self, chain_pem: bytes) -> bytes:
        """A proxy file as Globus writes one: the proxy, its key, and the rest of the chain. Raises InvalidError."""
        certificates = read_certificates(chain_pem)
        chain = checked_chain(certificates)
        require_current(chain)
        if not chain.proxies or chain.proxies[0].public_key() != self._key.public_key():
            raise InvalidError("The chain must begin with a proxy for the key of the open request")
        ordered = dict.fromkeys([*chain.proxies, chain.holder, *certificates])
        first, *rest = (each.public_bytes(Encoding.PEM) for each in ordered)
        key = self._key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        return b"".join([first, key, *rest])
