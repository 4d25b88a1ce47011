"""A real `jsim serve` on a scratch state folder, and the real clients pointed at it."""

import functools
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pywbem
from lxml import etree

from jsim_provider.client import Client
from jsim_provider.state_folder import StateFolder
from jsim_provider.state_folder.file_tags import FileTags
from jsim_provider.store.database import SQL
from support import BIN, eventually


@functools.cache
def _dtd():
    folder = os.environ.get("JSIM_REFERENCE_DIR")
    return etree.DTD(str(Path(folder) / "dmtf/DSP0203_2.4.0.dtd")) if folder else None


def check_against_dtd(body):
    """Where DMTF's DTD is at hand, as it is in CI."""
    if dtd := _dtd():
        dtd.assertValid(etree.fromstring(body, etree.XMLParser(huge_tree=True)))


def _check_response(response, **_):
    if response.ok:
        check_against_dtd(response.content)


class Server:
    port = 0

    def __init__(self, state, slots=2, config="", prefix=()):
        self.state = Path(state)
        self.folder = StateFolder(state)
        self.slots = slots
        self.prefix = prefix  # a command that runs the server, such as prlimit
        self.process = None
        self._clients = []
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("JSIM_", "PYWBEMCLI_"))}
        self.environment = inherited | {"JSIM_STATE_DIR": str(state), "JSIM_SHARED_DIR": ""}
        if config:
            self.folder.create()
            self.folder.config.write_text(config)

    def start(self):
        self.log = self.state.with_suffix(".log")
        with self.log.open("ab") as log:
            command = [*self.prefix, BIN / "jsim", "serve", "--port", str(self.port), "--slots", str(self.slots)]
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=self.environment)
        with self.process.stdout:
            assert self.process.stdout.readline(), self.log.read_text()
        self.address = self.folder.address()
        self.client = self.client_as(self.address.user, self.address.password)
        return self

    def client_as(self, user, password):
        self._clients.append(Client(self.address._replace(user=user, password=password)))
        return self._clients[-1]

    def wbem(self, user=None, password=None, **options):
        """A pywbem connection whose every response is checked against the DTD."""
        credentials = (user or self.address.user, password or self.address.password)
        connection = pywbem.WBEMConnection(self.address.url, credentials, ca_certs=self.address.ca_file, **options)
        connection.session.trust_env = False  # or REQUESTS_CA_BUNDLE would overrule ca_certs
        connection.session.hooks["response"].append(_check_response)
        self._clients.append(connection)
        return connection

    def run(self, program, *arguments, code=0, env=None, text=True, **options):
        """One of the installed commands, which must exit with `code`."""
        environment = self.environment | (env or {})
        done = subprocess.run([BIN / program, *arguments], capture_output=True, text=text, env=environment, **options)
        assert done.returncode == code, done
        return done

    def jsim(self, *arguments, **options):
        return self.run("jsim", *arguments, **options)

    def pywbemcli(self, *arguments, **options):
        url, user, password, ca_file = self.address
        trust = ["--ca-certs", ca_file] if ca_file else []
        env = {"HOME": str(self.state.parent)}
        return self.run("pywbemcli", "-s", url, "-u", user, "-p", password, *trust, *arguments, env=env, **options)

    def shell(self, script, **options):
        """Submit a shell script, and give its ID."""
        return self.client.submit(["sh", "-c", script], **options).id

    def finished(self, job_id):
        assert not self.client.wait(job_id, timeout=60).unfinished
        return self.client.job(job_id)

    def reaches(self, job_id, state):
        return eventually(lambda: (job := self.client.job(job_id)).state == state and job)

    def first_output(self, job_id):
        return eventually(lambda: self.client.output(job_id))

    def _stem(self, job_id):
        with closing(sqlite3.connect(self.folder.database)) as database:
            return FileTags(database.execute(SQL["file_tags"])).stem(int(job_id))

    def output_path(self, job_id, attempt=1, stream="stdout"):
        return self.folder.output / str(int(job_id) // 1000) / f"{self._stem(job_id)}.{attempt}.{stream}"

    def sandbox_path(self, job_id):
        return self.folder.sandboxes / self._stem(job_id) / "files"

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log.read_text()

    def close(self):
        """Leaves no process behind, and fails if the server or a runner logged a traceback."""
        if self.process is None:
            return
        if self.process.poll() is not None:
            self.start()
        unfinished = self.client.kill_all(timeout=60).unfinished
        for client in self._clients:
            client.close()
        self.stop()
        for log in (self.log, self.folder.runners / "log"):
            assert "Traceback" not in log.read_text(), log.read_text()
        assert not unfinished
