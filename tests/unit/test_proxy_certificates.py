"""The rules of RFC 3820, on chains that Globus's tools would not make. test_grid_proxies.py has theirs."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from jsim_provider.errors import InvalidError
from jsim_provider.formats.proxy_certificates import checked_chain, require_current

INFO = x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14")
FULL = bytes.fromhex("300c300a06082b06010505071501")
LAST = bytes.fromhex("300f020100300a06082b06010505071501")  # with a path length of 0
LIMITED = bytes.fromhex("300f300d060b2b060104019b5001010109")
AUTHORITY = x509.BasicConstraints(True, None)
ONLY_ENCIPHERS = x509.KeyUsage(False, False, True, False, False, False, False, False, False)


class Issued(NamedTuple):
    key: ec.EllipticCurvePrivateKey
    chain: list[x509.Certificate]


def issue(issuer=None, *extensions, info=FULL, critical=True, subject=None, hours=(-1, 1), signer=None):
    """A proxy, or with no issuer a holder's certificate."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    above = name = x509.Name.from_rfc4514_string("CN=Ann,O=Grid")
    if issuer:
        above = issuer.chain[0].subject
        name = x509.Name.from_rfc4514_string(subject or f"CN=1,{above.rfc4514_string()}")
    period = [now + timedelta(hours=each) for each in hours]
    builder = x509.CertificateBuilder(above, name, key.public_key(), x509.random_serial_number(), *period)
    if issuer:
        builder = builder.add_extension(x509.UnrecognizedExtension(INFO, info), critical)
    for extension in extensions:
        builder = builder.add_extension(extension, True)
    certificate = builder.sign(signer or (issuer.key if issuer else key), hashes.SHA256())
    return Issued(key, [certificate, *(issuer.chain if issuer else ())])


def test_a_chain_leads_to_its_holder_in_any_order_and_ends_with_its_shortest_link():
    newest, earlier, holder = issue(issue(issue(hours=(-1, 9)), hours=(-1, 2)), info=LAST, hours=(-1, 5)).chain
    chain = checked_chain([newest, holder, earlier])
    assert chain == ((newest, earlier), holder, False)
    assert chain.expires_at == earlier.not_valid_after_utc


def test_what_descends_from_a_limited_proxy_is_limited():
    assert checked_chain(issue(issue(issue(), info=LIMITED)).chain).is_limited


UNSOUND = {
    "one more CN": lambda: issue(issue(), subject="CN=1,CN=Bob,O=Grid").chain,
    "with one more CN": lambda: issue(issue(), subject="OU=1,CN=Ann,O=Grid").chain,
    "issuer's with one more CN": lambda: issue(issue(), subject="CN=2,CN=1,CN=Ann,O=Grid").chain,
    "not signed by": lambda: issue(issue(), signer=issue().key).chain,
    "must come with": lambda: issue(issue()).chain[:1],
    "path length": lambda: issue(issue(issue(), info=LAST)).chain,
    "must be critical": lambda: issue(issue(), critical=False).chain,
    "malformed": lambda: issue(issue(), info=FULL[:-2]).chain,
    "alternative names": lambda: issue(issue(), x509.SubjectAlternativeName([x509.DNSName("example.org")])).chain,
    "unknown critical": lambda: issue(issue(), x509.InhibitAnyPolicy(0)).chain,
    "proxy may not be an authority": lambda: issue(issue(), AUTHORITY).chain,
    "issuer may not be an authority": lambda: issue(issue(None, AUTHORITY)).chain,
    "proxy may not .* key usage": lambda: issue(issue(), ONLY_ENCIPHERS).chain,
    "issuer may not .* key usage": lambda: issue(issue(None, ONLY_ENCIPHERS)).chain,
    "at most 8": lambda: issue().chain * 9,
    "CN=Ann/CN=1 expired": lambda: issue(issue(issue(), hours=(-2, -1))).chain,
    "not valid yet": lambda: issue(issue(), hours=(1, 2)).chain,
}


@pytest.mark.parametrize("words", UNSOUND)
def test_an_unsound_chain_is_refused(words):
    with pytest.raises(InvalidError, match=words):
        require_current(checked_chain(UNSOUND[words]()))
