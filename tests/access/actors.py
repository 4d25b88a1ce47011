"""One login, with a kept connection to each interface. Every way of saying no is raised as DeniedError."""

import subprocess
import sys
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

import pywbem
import requests
import zeep
from click.testing import CliRunner
from pywbem_mock import FakedWBEMConnection
from zeep.wsse.username import UsernameToken

from jsim_provider.cli.main import jsim
from jsim_provider.client.terminal import Line
from jsim_provider.errors import DeniedError
from jsim_provider.mock import attach
from jsim_provider.wire.frames import Greeting
from jsim_provider.wire.gateways import principal_header
from support import BIN
from support.console import Visitor
from support.soap import Soap

UNTHROTTLED = (sys.executable, Path(__file__).with_name("unthrottled.py"))


@contextmanager
def denials():
    try:
        yield
    except pywbem.AuthError as error:
        raise DeniedError(str(error)) from None
    except pywbem.HTTPError as error:
        if error.status != 403:
            raise
        raise DeniedError(str(error)) from None
    except pywbem.CIMError as error:
        if error.status_code != pywbem.CIM_ERR_ACCESS_DENIED:
            raise
        raise DeniedError(str(error)) from None
    except zeep.exceptions.Fault as error:
        if error.code != "wsse:FailedAuthentication" and error.detail.findtext(".//{*}kind") != "denied":
            raise
        raise DeniedError(str(error)) from None


def _text(response):
    if response.status_code in (401, 403):
        raise DeniedError(response.text)
    assert response.ok, (response.url, response.text)
    return response.text


class Actor:
    def __init__(self, stack, server, name, password):
        self._stack, self.server, self.name, self.password = stack, server, name, password
        self.address = server.address._replace(user=name, password=password)
        self.client = server.client_as(name, password)
        self.variables = {"JSIM_URL": self.address.url, "JSIM_USER": name, "JSIM_PASSWORD": password}

    @cached_property
    def wbem(self):
        connection = pywbem.WBEMConnection(self.address.url, (self.name, self.password) if self.name else None)
        connection.session.trust_env = False
        return self._stack.enter_context(connection)

    def speaking_for(self, principal):
        connection = pywbem.WBEMConnection(self.address.url, (self.name, self.password) if self.name else None)
        connection.session.trust_env = False
        connection.session.headers.update(principal_header(principal))
        return self._stack.enter_context(connection)

    @cached_property
    def mock(self):
        connection = FakedWBEMConnection()
        backing = self._stack.enter_context(closing(attach(connection, self.server.state)))
        backing.address = lambda: self.address
        return connection

    @cached_property
    def soap(self):
        soap = Soap(self.server, UsernameToken(self.name or "nobody", self.password))
        self._stack.enter_context(soap.session).auth = None
        return soap

    @cached_property
    def visitor(self):
        visitor = Visitor(self.server, self.name or "nobody", self.password or "none")
        self._stack.enter_context(visitor.http)
        return visitor

    @cached_property
    def session(self):
        session = self._stack.enter_context(requests.Session())
        session.trust_env, session.auth = False, (self.name, self.password) if self.name else None
        return session

    def http(self, path, method="GET", **options):
        return _text(self.session.request(method, self.address.url + path, **options))

    def page(self, path, /, **query):
        return _text(self.visitor.get(f"/console/{path}", **query))

    def form(self, path, /, **fields):
        return _text(self.visitor.post(f"/console/{path}", **fields))

    def cli(self, *words):
        """In this process, for an interpreter for each cell would take minutes."""
        result = CliRunner().invoke(jsim, list(map(str, words)), env=self.variables, catch_exceptions=False)
        if result.exit_code:
            raise DeniedError(result.output)
        return result.output

    def command(self, *words):
        """In a process of its own, for those that use the standard streams' descriptors."""
        environment = self.server.environment | self.variables
        done = subprocess.run([BIN / "jsim", *words], input="", capture_output=True, text=True, env=environment)
        if done.returncode:
            assert done.stderr.startswith("jsim: "), done
            raise DeniedError(done.stderr)
        return done.stdout

    def enter(self, job_id, verb, *command):
        Line(self.address, job_id, verb, Greeting("terminal", command=command)).close()
