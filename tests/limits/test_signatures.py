"""The limits on a signed SOAP message, on a real server with capped memory."""

import copy

import pytest
import xmlsec
from limits.capped import capped_server, quickly
from zeep.wsse.signature import Signature

from jsim_provider.host.unix_users import own_name
from support.soap import Holder, Signer, Soap, fault


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("signed")


@pytest.fixture(scope="module")
def authority(folder):
    return Holder(folder, "Authority")


@pytest.fixture(scope="module")
def ann(folder, authority):
    return Holder(folder, "Ann", authority)


@pytest.fixture(scope="module")
def server(folder, authority):
    (mapfile := folder / "grid-mapfile").write_text(f'"/C=UK/O=Example Grid/CN=Ann" {own_name()}\n')
    server = capped_server(folder, f'[soap]\nca_file = "{authority.file}"\ngrid_mapfile = "{mapfile}"')
    yield server
    server.close()


def send_with(server, holder, name, count):
    """A sound signature that has so many of these elements."""
    soap = Soap(server, Signer(holder, Signature))
    message = soap.message("describeQueues")
    signature = message.find(".//{*}Signature")
    present = signature.findall(f".//{{http://www.w3.org/2000/09/xmldsig#}}{name}")
    for _ in range(count - len(present)):
        present[0].addnext(copy.deepcopy(present[0]))
    if name == "Reference":
        context = xmlsec.SignatureContext()
        context.key = xmlsec.Key.from_file(holder.key_file, xmlsec.KeyFormat.PEM)
        xmlsec.tree.add_ids(message, ["Id"])
        context.sign(signature)
    soap.post(message)


@pytest.mark.parametrize(("name", "most", "words"), [("Reference", 10, "references"), ("X509Certificate", 8, "cert")])
def test_the_parts_of_a_signature(server, ann, name, most, words):
    send_with(server, ann, name, most)
    with quickly(server), fault(f"at most {most} {words}", "wsse:InvalidSecurity"):
        send_with(server, ann, name, most + 1)


@pytest.mark.parametrize(
    ("within", "past", "words", "code"),
    [(280, 301, "expired", "wsse:MessageExpired"), (-59, -80, "ahead", "wsse:InvalidSecurity")],
)
def test_the_age_of_a_message(server, ann, within, past, words, code):
    assert Soap(server, Signer(ann, age=within, lifetime=3600)).monitoring.describeQueues()
    with fault(words, code):
        Soap(server, Signer(ann, age=past, lifetime=3600)).monitoring.describeQueues()
