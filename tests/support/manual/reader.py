"""Someone who does what a page says, block by block, at the top of a clone."""

import pwd
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pywbem

from jsim_provider.client import Client
from jsim_provider.state_folder import StateFolder
from support import BIN, ROOT


class Reader:
    def __init__(self, name):
        self.account = pwd.getpwnam(name)
        self.home = Path(self.account.pw_dir)
        self.folder = StateFolder(self.home / ".local/state/jsim")
        path = f"{BIN}:/usr/bin:/bin:/usr/sbin:/sbin"
        self.environment = {"PATH": path, "HOME": str(self.home), "USER": name, "LANG": "C.UTF-8"}
        self.starts_server = True  # unless the page does that itself
        self.typed = None  # a file with what is typed at a prompt
        self.server = None
        self.printed = []
        self._log = Path("/run/servers.log")
        self.own(ROOT)

    def own(self, *paths):
        for path in paths:
            shutil.chown(path, self.account.pw_uid, self.account.pw_gid)

    def save(self, path, text):
        (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o600)
        self.own(path)

    @property
    def _user(self):
        return {"user": self.account.pw_uid, "group": self.account.pw_gid, "extra_groups": [], "env": self.environment}

    def sh(self, script):
        """Variables last from one call to the next, as in one terminal."""
        whole = f"test ! -e ~/.variables || . ~/.variables; set -a\n{script}\nexport -p > ~/.variables"
        typed = self.typed.read_bytes() if self.typed and self.typed.exists() else b""
        with tempfile.TemporaryFile("w+", errors="replace") as screen:  # a daemon would keep a pipe open
            try:
                command = ["bash", "-e", "-o", "pipefail", "-c", whole]
                subprocess.run(command, input=typed, stdout=screen, stderr=screen, check=True, timeout=90, **self._user)
            finally:
                screen.seek(0)
                self.printed.append(screen.read())
                print(f"$ {script}\n{self.printed[-1][:5000]}", flush=True)
        return self.printed[-1]

    def start_server(self, line):
        """In another terminal."""
        with self._log.open("ab") as log:
            server = subprocess.Popen(shlex.split(line), stdout=subprocess.PIPE, stderr=log, **self._user)
        assert server.stdout.readline(), self._log.read_text()
        return server

    def restart_server(self, line="jsim serve"):
        self.stop_server()
        self.server = self.start_server(line)

    def stop_server(self):
        if self.server:
            self.server.terminate()
            assert self.server.wait(30) == 0
            assert "Traceback" not in self._log.read_text(), self._log.read_text()

    def follow(self, blocks):
        for block in blocks:
            if block.mark == "saved as":
                self.save(block.detail, block.text)
            elif block.mark == "output":
                self.saw(*block.text.splitlines(), text=self.printed[-1])
            elif block.language == "toml":
                self.sh(f"mkdir -p {self.folder.path}; chmod 700 {self.folder.path}")
                self.save(self.folder.config, block.text)
                self.restart_server()
            elif block.text.startswith("jsim serve"):
                self.restart_server(block.text)
            else:
                if self.starts_server and not self.server:
                    self.restart_server()
                ways = {"sh": self.sh, "python": self._python, "xml": self._job, "sql": self._queries}
                ways[block.language](block.text)

    def _python(self, text):
        self.save("example.py", text)
        self.sh("pytest -q -p no:cacheprovider example.py" if "def test_" in text else "python example.py")

    def _job(self, text):
        self.save("example.xml", text)
        self.sh("jsim run -f example.xml")

    def _queries(self, text):
        url, user, password, _ = self.folder.address()
        connection = pywbem.WBEMConnection(url, (user, password))
        for query in text.split("\n\n"):
            if "FROM CIM_Inst" in query:
                values = {"Name": "example", "Query": query, "QueryLanguage": "WQL"}
                connection.CreateInstance(pywbem.CIMInstance("CIM_IndicationFilter", values), "interop")
            else:
                connection.ExecQuery("WQL", query)

    def saw(self, *lines, text=None):
        """In this order. White space may differ, and … is any text within a line."""
        text = "".join(self.printed) if text is None else text
        text = "\n".join(" ".join(line.split()) for line in text.splitlines())
        for line in lines:
            found = re.search(".*".join(map(re.escape, " ".join(line.split()).split("…"))), text)
            assert found, f"{line!r} was not printed"
            text = text[found.end() :]

    def failed_jobs(self):
        if not self.folder.is_locked():
            return []
        with Client(self.folder.address()) as client:
            return client.jobs(states=["failed"])
