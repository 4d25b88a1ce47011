"""A real OpenPegasus or sfcb with jsim's provider in it, in a folder of its own.

JSIM_TEST_PEGASUS is a PEGASUS_HOME with bin, lib and repository, and JSIM_TEST_PEGASUS_HEADERS has its cmpift.h.
JSIM_TEST_SFCB is the prefix of an sfcb that was built with PAM.
"""

import os
import re
import shutil
import socket
import subprocess
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import pywbem

from support import eventually, program, reference_dir
from support.daemons import Daemons, free_ports

GATEWAY = "gateway"
GATEWAY_CONFIG = f'[users]\ngateways = ["{GATEWAY}"]\n'


def _location(variable, server):
    if variable not in os.environ:
        pytest.skip(f"no package has {server}; build it, and set {variable}")
    if os.geteuid() != 0:
        pytest.skip(f"signing in to {server} needs root")
    return Path(os.environ[variable])


def _without_empty_result(response, **_):
    """sfcb gives operations that return nothing an element that the DTD forbids, and pywbem refuses that."""
    if response.request.headers["CIMMethod"] in ("ModifyInstance", "DeleteInstance"):
        response._content = re.sub(rb"<IRETURNVALUE>\s*</IRETURNVALUE>", b"", response.content)


def log_in_gateway(jsim, folder):
    """Gives the gateway a new token, and saves it in the folder."""
    if GATEWAY not in [each.name for each in jsim.client.accounts()]:
        jsim.client.add_account(GATEWAY, "viewer")
    token = jsim.client.issue_token(GATEWAY)
    jsim.jsim("login", "--state-dir", folder, "--user", GATEWAY, jsim.address.url, input=token)


class WbemServer(Daemons):
    """`accounts` are the Unix accounts that can sign in. With none, it authenticates nobody."""

    def __init__(self, folder, jsim, accounts, namespace, environment):
        folder.mkdir()
        super().__init__(folder, {"PATH": "/usr/bin:/bin"} | environment)
        self.accounts = accounts
        self.namespace = namespace
        (self.port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"
        self.built = folder / "built"
        self.login = folder / "login"
        log_in_gateway(jsim, self.login)
        self.build(jsim, namespace)
        # Both servers have fixed places for sockets and process IDs.
        (folder / "tmp").mkdir()
        mounts = 'mount --bind "$0" /var/tmp && exec "$@"'
        self.apart = [program("unshare"), "--mount", "sh", "-c", mounts, folder / "tmp"]

    def build(self, jsim, namespace):
        options = ["--output", self.built, "--login", self.login, "--namespace", namespace]
        jsim.jsim("cmpi", "build", "--headers", self.headers, *options)

    def wbem(self, account=None):
        credentials = account and (account.name, account.password)
        connection = pywbem.WBEMConnection(self.url, credentials, default_namespace=self.namespace, timeout=60)
        connection.session.trust_env = False
        connection.session.hooks["response"].append(_without_empty_result)
        return connection

    def _is_listening(self):
        assert self.running["server"].poll() is None, self.log()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def log(self):
        return "".join(each.read_text(errors="replace") for each in self.folder.glob("*.log"))

    def close(self):
        if self.running:
            self.shut_down()
        assert "Traceback" not in self.log(), self.log()

    def shut_down(self):
        processes = self.processes()
        try:
            self.running["server"].terminate()
            self.running["server"].wait(30)
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.running.pop("server").wait()


class Pegasus(WbemServer):
    interop = "root/PG_InterOp"

    @staticmethod
    def locate():
        return _location("JSIM_TEST_PEGASUS", "OpenPegasus")

    def __init__(self, folder, jsim, accounts, namespace="root/jsim", in_process=False):
        self.home = self.locate()
        self.headers = _location("JSIM_TEST_PEGASUS_HEADERS", "OpenPegasus")
        environment = {"PEGASUS_HOME": str(folder), "LD_LIBRARY_PATH": str(self.home / "lib")}
        super().__init__(folder, jsim, accounts, namespace, environment)
        self.in_process = in_process
        shutil.copytree(self.home / "repository", folder / "repository", ignore=shutil.ignore_patterns("root#cimv2"))
        for name in ("bin", "lib"):
            (folder / name).symlink_to(self.home / name)
        (folder / "cimserver.passwd").write_text("".join(map(self._password_line, accounts)))

    def install(self):
        self.boot()
        if self.namespace == "root/cimv2":  # where it has providers of its own for these
            for module in ("ComputerSystemModule", "OperatingSystemModule"):
                self.tool("cimprovider", "-r", "-m", module)
        self.tool("cimmof", "-aE", "-uc", "-aV", "-n", self.namespace, self.built / "pegasus-classes.mof")
        self.tool("cimmof", "-n", self.interop, self.built / "pegasus-registration.mof")
        return self

    def _password_line(self, account):
        crypt = subprocess.check_output([program("perl"), "-e", 'print crypt(shift, "js")', "--", account.password])
        return f"{account.name}:{crypt.decode()}\n"

    def tool(self, name, *arguments):
        return self.run(*self.apart, self.home / "bin" / name, *arguments)

    def boot(self):
        settings = {
            "daemon": "false",
            "enableHttpConnection": "true",
            "enableHttpsConnection": "false",
            "httpPort": self.port,
            "listenAddress": "127.0.0.1",
            "enableAuthentication": str(bool(self.accounts)).lower(),
            "forceProviderProcesses": str(not self.in_process).lower(),
            "providerDir": f"lib:{self.built}",
        }
        options = [f"{name}={value}" for name, value in settings.items()]
        self.start("server", *self.apart, self.home / "bin/cimserver", *options)
        eventually(self._is_listening)

    def unload(self):
        self.tool("cimprovider", "-d", "-m", "jsim_cmpi")
        self.tool("cimprovider", "-e", "-m", "jsim_cmpi")


class Sfcb(WbemServer):
    interop = "root/interop"
    idle_seconds = 2  # after which it unloads a provider

    @staticmethod
    def locate():
        return _location("JSIM_TEST_SFCB", "sfcb")

    def __init__(self, folder, jsim, accounts, namespace="root/jsim"):
        self.prefix = self.locate()
        self.headers = self.prefix / "include"
        environment = {
            "PATH": f"{self.prefix}/bin:/usr/bin:/bin",
            "LD_LIBRARY_PATH": f"{self.prefix}/lib:{self.prefix}/lib/sfcb:{folder}/built",
        }
        super().__init__(folder, jsim, accounts, namespace, environment)
        with zipfile.ZipFile(reference_dir() / "dmtf/cim_schema_2.49.0Final-MOFs.zip") as schema:
            schema.extractall(folder / "schema")
        (folder / "schema/cim_schema_2.49.0.mof").rename(folder / "schema/CIM_Schema.mof")
        shutil.copytree(self.prefix / "var/lib/sfcb/stage", folder / "stage")
        (folder / "registration").mkdir()

    def install(self):
        staged = ["-r", self.built / "jsim-sfcb.reg", self.built / "jsim-sfcb.mof"]
        self.run("sfcbstage", "-s", "stage", "-n", self.namespace, *staged)
        self.run("sfcbrepos", "-f", "-s", "stage", "-r", "registration", "-c", "schema")
        self.boot()
        return self

    def boot(self):
        settings = {
            "enableHttp": "true",
            "enableHttps": "false",
            "httpPort": self.port,
            "ip4AddrList": "127.0.0.1",
            "trimWhitespace": "false",
            "maxMsgLen": 10**9,
            "doBasicAuth": str(bool(self.accounts)).lower(),
            "basicAuthLib": "sfcBasicPAMAuthentication",
            "registrationDir": self.folder / "registration",
            "providerDirs": f"{self.prefix}/lib/sfcb {self.built}",
            "localSocketPath": "/var/tmp/local",
            "providerSampleInterval": 1,
            "providerTimeoutInterval": self.idle_seconds,
        }
        (self.folder / "sfcb.cfg").write_text("".join(f"{name}: {value}\n" for name, value in settings.items()))
        # It signals its whole process group as it stops.
        self.start("server", program("setsid"), *self.apart, self.prefix / "sbin/sfcbd", "-c", "sfcb.cfg")
        eventually(self._is_listening)

    def _has_provider(self):
        with suppress(psutil.NoSuchProcess):
            return any("jsim_cmpi" in each.path for process in self.processes() for each in process.memory_maps())
        return True

    def unload(self):
        eventually(lambda: not self._has_provider())
