"""Checking an X.509 signature. What comes out is parsed from the very bytes that were signed."""

import base64
import hashlib
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from lxml import etree
from pyasn1.codec.der import decoder
from pyasn1.error import PyAsn1Error
from pyasn1.type import univ
from signxml.algorithms import DigestAlgorithm, SignatureMethod
from signxml.exceptions import InvalidDigest, SignXMLException
from signxml.verifier import SignatureConfiguration, VerifyResult, XMLVerifier

from jsim_provider.config import Config
from jsim_provider.formats.proxy_certificates import MAX_CERTIFICATES
from jsim_provider.languages.reading import Element
from jsim_provider.server.trust import user_of
from jsim_provider.soap.faults import FaultError
from jsim_provider.soap.messages import BODY, HEADER, TIMESTAMP, Message
from jsim_provider.soap.writing import WSSE, WSU

MAX_REFERENCES = 10
MAX_PATH_BYTES = 64 << 10
_TOO_MANY = f"A signature may have at most {MAX_CERTIFICATES} certificates"
_PREFIXES = {"ds": "http://www.w3.org/2000/09/xmldsig#", "wsse": WSSE}
_ID = f"{{{WSU}}}Id"
_METHODS = frozenset(each for each in SignatureMethod if each.name.startswith(("RSA_", "ECDSA_", "SHA")))


class Signed(NamedTuple):
    """What a valid signature vouches for: who signed, and the Body and Timestamp as they were signed."""

    user: str
    body: Element
    timestamp: Element
    # Of the signer and all that is signed. A signature's value won't do: anyone can turn ECDSA's into another.
    identity: bytes


def verify(message: Message, signature: Element, config: Config) -> Signed:
    """Slow, and reads files. Raises FaultError, and what `user_of` does."""
    assert message.security is not None
    certificates = _certificates(message.security, signature)
    user = user_of(certificates, config.signers)
    references = [each.get("URI") for each in signature.iterfind("ds:SignedInfo/ds:Reference", _PREFIXES)]
    if len(references) > MAX_REFERENCES:
        raise FaultError("wsse:InvalidSecurity", f"A signature may have at most {MAX_REFERENCES} references")
    results = _results(message.envelope, certificates[0], config.soap.allow_sha1)

    def signed_copy(element: Element | None, tag: str) -> Element:
        """Of the element in its proper place, and not of a signed one that was moved elsewhere."""
        uri = None
        if element is not None:
            uri = f"#{element.get(_ID) or element.get('Id')}"
        for reference, result in zip(references, results, strict=True):
            if reference == uri and result.signed_xml is not None and result.signed_xml.tag == tag:
                return result.signed_xml
        raise FaultError("wsse:InvalidSecurity", "The signature must cover the Body and a Timestamp")

    body = signed_copy(message.body, BODY)
    timestamp = signed_copy(message.security.find(TIMESTAMP), TIMESTAMP)
    digests = (hashlib.sha256(result.signed_data).digest() for result in results)
    return Signed(user, body, timestamp, identity=results[0].signature_key + b"".join(digests))


def _certificates(security: Element, signature: Element) -> list[x509.Certificate]:
    """The signer's comes first."""
    holders = _holders(security, signature)
    if not holders:
        cause = "The signer's certificate must come with the message, as a BinarySecurityToken or in X509Data"
        raise FaultError("wsse:SecurityTokenUnavailable", cause)
    encoded: list[bytes] = []
    try:
        for holder in holders:
            encoded += _encoded_in(holder)
            if len(encoded) > MAX_CERTIFICATES:
                raise FaultError("wsse:InvalidSecurity", _TOO_MANY)
        return list(map(x509.load_der_x509_certificate, encoded))
    except (ValueError, x509.InvalidVersion, PyAsn1Error):
        raise FaultError("wsse:InvalidSecurityToken", "The token is not an X.509 certificate or path") from None


def _holders(security: Element, signature: Element) -> list[Element]:
    """The token that the signature points to and then any other certificates, or else its own X509Data."""
    pointer = signature.find("ds:KeyInfo/wsse:SecurityTokenReference/wsse:Reference", _PREFIXES)
    if pointer is None:
        return signature.findall("ds:KeyInfo//ds:X509Certificate", _PREFIXES)
    signers = []
    others = []
    for token in security.iterfind("wsse:BinarySecurityToken", _PREFIXES):
        if f"#{token.get(_ID)}" == pointer.get("URI"):
            signers.append(token)
        elif token.get("ValueType", "").endswith("#X509v3"):
            others.append(token)
    if not signers:
        return []
    return signers + others


def _encoded_in(holder: Element) -> list[bytes]:
    """Its certificates as DER, the signer's first. A PkiPath has them the other way round."""
    content = base64.b64decode(holder.text or "")
    if not holder.get("ValueType", "").endswith("#X509PKIPathv1"):
        return [content]
    if len(content) > MAX_PATH_BYTES:
        raise FaultError("wsse:InvalidSecurity", f"A certificate path may have at most {MAX_PATH_BYTES >> 10} KiB")
    path, rest = decoder.decode(content, asn1Spec=univ.SequenceOf(componentType=univ.Any()))
    if rest or not len(path):
        raise ValueError("not a PkiPath")
    return [bytes(each) for each in path][::-1]


def _results(envelope: Element, certificate: x509.Certificate, allow_sha1: bool) -> list[VerifyResult]:
    expected = SignatureConfiguration(
        location=f"./{HEADER}/{{{WSSE}}}Security/",
        expect_references=True,
        signature_methods=frozenset(each for each in _METHODS if allow_sha1 or "SHA1" not in each.name),
        digest_algorithms=frozenset(each for each in DigestAlgorithm if allow_sha1 or "SHA1" not in each.name),
    )
    if len(envelope.findall(f"{expected.location}ds:Signature", _PREFIXES)) > 1:
        raise FaultError("wsse:InvalidSecurity", "The message has more than one signature")
    try:
        results = XMLVerifier().verify(envelope, x509_cert=certificate, id_attribute="Id", expect_config=expected)
    except InvalidDigest:
        raise FaultError("wsse:FailedCheck", "The message was altered after it was signed") from None
    except (SignXMLException, InvalidSignature, UnsupportedAlgorithm, etree.LxmlError, ValueError, TypeError) as error:
        if "SHA1" in str(error) and not allow_sha1:
            cause = "SHA-1 is not accepted (soap.allow_sha1); sign and digest with SHA-256"
            raise FaultError("wsse:UnsupportedAlgorithm", cause) from None
        raise FaultError("wsse:FailedCheck", f"The signature is not valid: {str(error)[:300]}") from None
    assert isinstance(results, list)
    return results
