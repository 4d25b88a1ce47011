import base64
from datetime import UTC, datetime

import pytest
from lxml import etree
from zeep.exceptions import Fault
from zeep.wsse.username import UsernameToken

from jsim_provider.soap.writing import WSSE, WSU
from support.soap import Soap


def asking(soap, job):
    return lambda field: getattr(soap.monitoring.getJobStatus(job), field)


def test_a_poll_sees_each_change_of_its_job(server):
    server.client.drain()
    job = server.client.submit(["true"], hold=True).id
    ask = asking(Soap(server), job)
    assert {ask("reason") for _ in range(3)} == {"Held until it is released"}
    server.client.release(job)
    assert {ask("reason") for _ in range(3)} == {"Waiting: the server is draining"}
    server.client.cancel(job)
    assert {ask("detail") for _ in range(3)} == {"cancelled"}
    server.client.delete(job)
    with pytest.raises(Fault, match="no job"):
        ask("detail")


def test_a_poll_ends_with_its_token(server):
    job = server.client.submit(["true"], hold=True).id
    login = UsernameToken("eve", server.client.add_account("eve"))
    ask = asking(Soap(server, login), job)
    assert {ask("detail") for _ in range(3)} == {"held"}
    server.client.remove_account("eve")
    with pytest.raises(Fault, match="password is wrong"):
        ask("detail")


def test_a_poll_with_a_nonce_is_never_repeated(server):
    job, soap = server.client.submit(["true"], hold=True).id, Soap(server)
    message = soap.message("getJobStatus", jobURI=job)
    token = message.find(".//{*}UsernameToken")
    etree.SubElement(token, f"{{{WSSE}}}Nonce").text = base64.b64encode(b"once")
    etree.SubElement(token, f"{{{WSU}}}Created").text = datetime.now(UTC).isoformat()
    assert soap.post(message).findtext("{*}detail") == "held"
    with pytest.raises(Fault, match="replay"):
        soap.post(message)
