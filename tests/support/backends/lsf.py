"""A cluster of one host, of LSF's open relative volclava, which is installed in the folder that JSIM_LSF_DIR names.

Its daemons listen on every address, so the tests must run in a network namespace that has only loopback.
Add 127.0.0.2/8 to that, or Slurm, which some tests compare with, finds no address.
"""

import os
import shutil
import signal
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from support import eventually
from support.accounts import unix_account
from support.backends import BaseSystem
from support.daemons import Daemons, free_ports

_FILES = {
    "lsf.conf": """
LSF_SERVERDIR={release}/sbin
LSF_BINDIR={release}/bin
LSF_ENVDIR={folder}
LSF_CONFDIR={folder}
LSB_CONFDIR={folder}
LSB_SHAREDIR={folder}/work
LSF_LOGDIR={folder}
LSF_LIM_PORT={ports[0]}
LSF_RES_PORT={ports[1]}
LSB_MBD_PORT={ports[2]}
LSB_SBD_PORT={ports[3]}
LSF_AUTH=eauth
LSB_MAILPROG=/bin/true
""",
    "lsf.cluster.volclava": """
Begin ClusterAdmins
Administrators = daemon
End ClusterAdmins
Begin Host
HOSTNAME model type server r1m RESOURCES
{host} IntelI5 linux 1 () ()
End Host
""",
    "lsb.params": """
Begin Parameters
DEFAULT_QUEUE = open
MBD_SLEEP_TIME = 1
SBD_SLEEP_TIME = 1
JOB_ACCEPT_INTERVAL = 0
End Parameters
""",
    "lsb.hosts": "Begin Host\nHOST_NAME MXJ\n{host} 8\nEnd Host\n",
    "lsb.queues": "Begin Queue\nQUEUE_NAME = open\nEnd Queue\nBegin Queue\nQUEUE_NAME = closed\nEnd Queue\n",
}


class System(BaseSystem):
    def __init__(self, folder):
        super().__init__(folder)
        self.release = Path(os.environ.get("JSIM_LSF_DIR", "/absent"))
        path = f"{self.release}/bin:{self.release}/sbin:{os.environ['PATH']}"
        self.daemons = Daemons(folder, {"PATH": path, "LSF_ENVDIR": str(folder), "LSB_NTRIES": "1"})
        self.cleanup = ExitStack()
        self.run = self.daemons.run
        self.config = (
            f'[clusters]\nspool = "{folder}/spool"\npoll = "0.2s"\nfile_delay = "1s"\n'
            f'[clusters.lsf]\nconfiguration = "{folder}"\ntools = "{self.release}/bin"\n'
        )

    def start(self):
        if not self.release.exists():
            pytest.skip("no package has LSF or a scheduler like it; JSIM_LSF_DIR names one that was built by hand")
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these tests in a network namespace"
        self.account = self.cleanup.enter_context(unix_account())
        settings = {
            "release": self.release,
            "folder": self.folder,
            "host": socket.gethostname(),
            "ports": free_ports(4),
        }
        for name, text in _FILES.items():
            (self.folder / name).write_text(text.format(**settings))
        for name in ("lsf.shared", "lsf.task", "lsb.users"):
            shutil.copy(self.release / "etc" / name, self.folder)
        (self.folder / "work/logdir").mkdir(parents=True)
        for each in ("work", "work/logdir"):
            shutil.chown(self.folder / each, "daemon")
        for daemon in ("lim", "res", "sbatchd"):
            self.daemons.start(daemon, daemon)
        eventually(lambda: " ok " in self.run("bhosts", check=False), 60)
        self.run("badmin", "qinact", "closed")

    def stop(self):
        self._signal(signal.SIGKILL)
        self.daemons.kill()
        self.cleanup.close()

    def create_queue(self, server, name, *options):
        server.client.create_queue(name, backend="lsf", backend_options=list(options))

    def _signal(self, number, name=None):
        """The daemons detach themselves, so they are known by their program and their configuration."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_daemon = Path(process.exe()).parent == self.release / "sbin" and name in (None, process.name())
                if is_daemon and process.environ().get("LSF_ENVDIR") == str(self.folder):
                    process.send_signal(number)

    def interrupt(self):
        self._signal(signal.SIGSTOP, "sbatchd")  # which would start the master again
        self._signal(signal.SIGKILL, "mbatchd")

    def restore(self):
        self._signal(signal.SIGCONT, "sbatchd")
        eventually(lambda: " ok " in self.run("bhosts", check=False), 60)
