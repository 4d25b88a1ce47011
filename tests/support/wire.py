"""CIM-XML requests written by hand, for what no client library will send."""

import base64
import http.client
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from lxml import etree

from support.servers import check_against_dtd

LOCAL_NAMESPACE = '<LOCALNAMESPACEPATH><NAMESPACE NAME="root"/><NAMESPACE NAME="cimv2"/></LOCALNAMESPACEPATH>'


def class_name(name):
    return f'<CLASSNAME NAME="{name}"/>'


def value(text):
    return f"<VALUE>{text}</VALUE>"


def message(call):
    return (
        '<?xml version="1.0" encoding="utf-8"?><CIM CIMVERSION="2.0" DTDVERSION="2.0">'
        f'<MESSAGE ID="0042" PROTOCOLVERSION="1.0"><SIMPLEREQ>{call}</SIMPLEREQ></MESSAGE></CIM>'
    )


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class Raw(NamedTuple):
    body: str
    headers: dict
    method: str = "POST"
    path: str = "/cimom"

    def edited(self, old, new):
        assert old in self.body
        return self._replace(body=self.body.replace(old, new))

    def with_headers(self, **changes):
        """None takes one away."""
        return self._replace(headers=self.headers | {name.replace("_", "-"): text for name, text in changes.items()})

    def head(self, server):
        login = basic(server.address.user, server.address.password)
        usual = {"Host": "localhost", "Authorization": login, "Content-Length": len(self.body.encode())}
        lines = "".join(f"{name}: {text}\r\n" for name, text in (usual | self.headers).items() if text is not None)
        return f"{self.method} {self.path} HTTP/1.1\r\n{lines}\r\n".encode()


def intrinsic(operation, **parameters):
    given = "".join(f'<IPARAMVALUE NAME="{name}">{xml}</IPARAMVALUE>' for name, xml in parameters.items())
    headers = {"CIMOperation": "MethodCall", "CIMMethod": operation, "CIMObject": "root/cimv2"}
    return Raw(message(f'<IMETHODCALL NAME="{operation}">{LOCAL_NAMESPACE}{given}</IMETHODCALL>'), headers)


def extrinsic(method, target_class, **parameters):
    given = "".join(f'<PARAMVALUE NAME="{name}">{xml}</PARAMVALUE>' for name, xml in parameters.items())
    target = f"<LOCALCLASSPATH>{LOCAL_NAMESPACE}{class_name(target_class)}</LOCALCLASSPATH>"
    headers = {"CIMOperation": "MethodCall", "CIMMethod": method, "CIMObject": f"root/cimv2:{target_class}"}
    return Raw(message(f'<METHODCALL NAME="{method}">{target}{given}</METHODCALL>'), headers)


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def xml(self):
        return etree.fromstring(self.body)

    @property
    def cim_status(self):
        assert self.status == 200, self
        return int(self.xml.xpath("string(//ERROR/@CODE)") or 0)


def connect(server):
    url = urlsplit(server.address.url)
    connection = socket.create_connection((url.hostname, url.port), timeout=60)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def read_answer(connection):
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        answer = Answer(response.status, response.headers, response.read())
    if answer.status == 200 and answer.body:
        check_against_dtd(answer.body)
    return answer


def ask(server, raw):
    with connect(server) as connection:
        connection.sendall(raw.head(server) + raw.body.encode())
        return read_answer(connection)
