"""Signing answers as WS-Security does: the Body, a Timestamp, and a confirmation of the request's signature.

An attachment is signed as its base64, which is how a receiver of MTOM sees it. signxml would need all of that in
memory, so the signature is put together here.
"""

import asyncio
import base64
import hashlib
import os
import time
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from lxml import etree

from jsim_provider.errors import InvalidError, described
from jsim_provider.formats.proxy_certificates import MALFORMED, read_certificates
from jsim_provider.languages.reading import Element
from jsim_provider.soap.mime import INCLUDE_DATA, Attached
from jsim_provider.soap.writing import SOAP, WSS, WSSE, WSU
from jsim_provider.wire.xml_text import attribute

_LIFETIME_SECONDS = 300
_PIECE_BYTES = 3 << 18  # a multiple of three, so that the pieces' base64 can be joined
_DS = "http://www.w3.org/2000/09/xmldsig#"
_WSSE11 = "http://docs.oasis-open.org/wss/oasis-wss-wssecurity-secext-1.1.xsd"
_EXCLUSIVE = "http://www.w3.org/2001/10/xml-exc-c14n#"
_X509 = f"{WSS}x509-token-profile-1.0#X509v3"


def _canonical(element: Element) -> bytes:
    return etree.tostring(element, method="c14n", exclusive=True)


def _canonical_text(xml: str) -> bytes:
    """The exclusive form is the same wherever the element comes to stand."""
    return _canonical(etree.fromstring(xml))


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _reference(name: str, digest: bytes) -> str:
    return (
        f'<ds:Reference URI="#{name}"><ds:Transforms><ds:Transform Algorithm="{_EXCLUSIVE}"/></ds:Transforms>'
        '<ds:DigestMethod Algorithm="http://www.w3.org/2001/04/xmlenc#sha256"/>'
        f"<ds:DigestValue>{_base64(digest)}</ds:DigestValue></ds:Reference>"
    )


def _timestamp() -> str:
    now = time.time()
    created = datetime.fromtimestamp(now, UTC)
    expires = datetime.fromtimestamp(now + _LIFETIME_SECONDS, UTC)
    return (
        f'<wsu:Timestamp xmlns:wsu="{WSU}" wsu:Id="timestamp"><wsu:Created>{created:%Y-%m-%dT%H:%M:%SZ}</wsu:Created>'
        f"<wsu:Expires>{expires:%Y-%m-%dT%H:%M:%SZ}</wsu:Expires></wsu:Timestamp>"
    )


def _confirmation(signature_value: str | None) -> str:
    """It ties the answer to one request. With no Value, it says that no signature was accepted."""
    value = ""
    if signature_value:
        value = f' Value="{attribute("".join(signature_value.split()))}"'
    return f'<wsse11:SignatureConfirmation xmlns:wsse11="{_WSSE11}" xmlns:wsu="{WSU}" wsu:Id="confirmation"{value}/>'


def _with_body_named(envelope: bytes) -> tuple[Element, bytes]:
    """The envelope as a tree, and the canonical form of its Body."""
    root = etree.fromstring(envelope, etree.XMLParser(huge_tree=True))
    body = root[0]
    body.set(f"{{{WSU}}}Id", "body")
    return root, _canonical(body)


async def _digest_of_body(canonical: bytes, attached: Attached | None) -> bytes:
    before, _, after = canonical.partition(_canonical_text(INCLUDE_DATA))
    digest = await asyncio.to_thread(hashlib.sha256, before)

    def add_piece(descriptor: int, piece: range) -> None:
        digest.update(base64.b64encode(os.pread(descriptor, len(piece), piece.start)))

    if attached:
        for start in range(0, len(attached.span), _PIECE_BYTES):
            await asyncio.to_thread(add_piece, attached.file.fileno(), attached.span[start : start + _PIECE_BYTES])
    digest.update(after)
    return digest.digest()


class AnswerSigner:
    """Holds the site's key. Making one raises InvalidError if its files can't be used."""

    def __init__(self, certificate_file: str, key_file: str | None) -> None:
        key_file = key_file or certificate_file
        problem = f"soap.certificate: {certificate_file} and its key in {key_file} can't be used"
        try:
            certificate = read_certificates(Path(certificate_file).read_bytes())[0]
            key = serialization.load_pem_private_key(Path(key_file).read_bytes(), password=None)
        except (OSError, InvalidError, *MALFORMED) as error:
            raise InvalidError(f"{problem}: {described(error)}") from None
        if not isinstance(key, (rsa.RSAPrivateKey, ec.EllipticCurvePrivateKey)):
            raise InvalidError(f"{problem}: the key must be RSA or ECDSA")
        if key.public_key() != certificate.public_key():
            raise InvalidError(f"{problem}: the key is not the certificate's")
        if certificate.not_valid_after_utc < datetime.now(UTC):
            raise InvalidError(f"{problem}: it expired on {certificate.not_valid_after_utc:%Y-%m-%d}")
        self._key = key
        self._token = _base64(certificate.public_bytes(serialization.Encoding.DER))
        self._method = "http://www.w3.org/2001/04/xmldsig-more#ecdsa-sha256"
        if isinstance(key, rsa.RSAPrivateKey):
            self._method = "http://www.w3.org/2001/04/xmldsig-more#rsa-sha256"

    async def signed(self, envelope: bytes, confirmed: str | None, attached: Attached | None = None) -> bytes:
        """One of our own envelopes, with a Security header. `confirmed` is the request's SignatureValue."""
        root, body = await asyncio.to_thread(_with_body_named, envelope)
        body_digest = await _digest_of_body(body, attached)
        return await asyncio.to_thread(self._with_header, root, body_digest, confirmed)

    def _with_header(self, root: Element, body_digest: bytes, confirmed: str | None) -> bytes:
        parts = {"timestamp": _timestamp(), "confirmation": _confirmation(confirmed)}
        references = [_reference("body", body_digest)]
        for name, xml in parts.items():
            references.append(_reference(name, hashlib.sha256(_canonical_text(xml)).digest()))
        signed_info = (
            f'<ds:SignedInfo xmlns:ds="{_DS}"><ds:CanonicalizationMethod Algorithm="{_EXCLUSIVE}"/>'
            f'<ds:SignatureMethod Algorithm="{self._method}"/>{"".join(references)}</ds:SignedInfo>'
        )
        value = _base64(self._signature_of(_canonical_text(signed_info)))
        header = (
            f'<soap:Header xmlns:soap="{SOAP}"><wsse:Security xmlns:wsse="{WSSE}">{"".join(parts.values())}'
            f'<wsse:BinarySecurityToken xmlns:wsu="{WSU}" wsu:Id="signer" ValueType="{_X509}" '
            f'EncodingType="{WSS}soap-message-security-1.0#Base64Binary">{self._token}</wsse:BinarySecurityToken>'
            f'<ds:Signature xmlns:ds="{_DS}">{signed_info}<ds:SignatureValue>{value}</ds:SignatureValue>'
            f'<ds:KeyInfo><wsse:SecurityTokenReference><wsse:Reference URI="#signer" ValueType="{_X509}"/>'
            "</wsse:SecurityTokenReference></ds:KeyInfo></ds:Signature></wsse:Security></soap:Header>"
        )
        root.insert(0, etree.fromstring(header))
        return etree.tostring(root, encoding="UTF-8", xml_declaration=True)

    def _signature_of(self, data: bytes) -> bytes:
        if isinstance(self._key, rsa.RSAPrivateKey):
            return self._key.sign(data, padding.PKCS1v15(), hashes.SHA256())
        # XML Signature has ECDSA's two numbers side by side, and not in DER.
        r, s = decode_dss_signature(self._key.sign(data, ec.ECDSA(hashes.SHA256())))
        size = (self._key.key_size + 7) // 8
        return r.to_bytes(size) + s.to_bytes(size)
