"""A Grid Engine cell of one host, from the folder that .ci/setup.d/gridengine.sh fills, for an ordinary user.

Its daemons listen on every address, so they run in a network namespace. A relay on loopback leads to the master.
"""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil

from support import eventually, program, relay
from support.accounts import unix_account
from support.backends import BaseSystem
from support.daemons import Daemons

TOOLS = Path("/opt/jsim-gridengine/usr/lib/gridengine")
_DEFAULTS = Path("/opt/jsim-gridengine/usr/share/gridengine")
_EXECD_PORT = "6445"
_BOOTSTRAP = """\
admin_user none
default_domain none
ignore_fqdn true
spooling_method classic
spooling_lib libspoolc
spooling_params {folder}/default/common;{folder}/master
binary_path {folder}/bin
qmaster_spool_dir {folder}/master
security_mode none
listener_threads 2
worker_threads 2
scheduler_threads 1
"""
_QUEUE = {"slots": "8", "load_thresholds": "NONE", "pe_list": "smp", "shell": "/bin/sh"}
_SCHEDULER = {"schedule_interval": "0:0:1", "flush_submit_sec": "1", "flush_finish_sec": "1"}


def _changed(template, settings):
    """One of Grid Engine's lists of settings, with other values for some."""
    lines = template.replace("\\\n", "").splitlines()
    present = dict(line.split(None, 1) for line in lines if line and not line.startswith("#"))
    return "".join(f"{name} {value}\n" for name, value in (present | settings).items())


class System(BaseSystem):
    def __init__(self, folder):
        super().__init__(folder)
        self.cleanup = ExitStack()
        self.listener = self.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        port = self.listener.getsockname()[1]
        self.variables = {"SGE_ROOT": str(folder), "SGE_QMASTER_PORT": str(port), "SGE_EXECD_PORT": _EXECD_PORT}
        environment = {
            "PATH": f"{TOOLS}:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": str(TOOLS),
            "SGE_ND": "1",  # stay in the foreground
            "SGE_QMASTER_PIDFILE": f"{folder}/master.pid",
            "SGE_EXECD_PIDFILE": f"{folder}/execd.pid",
        }
        self.daemons = Daemons(folder, environment | self.variables)
        self.run = self.daemons.run
        self.config = (
            f'[clusters]\nspool = "{folder}/spool"\npoll = "0.2s"\nfile_delay = "1s"\n'
            f'[clusters.gridengine]\nconfiguration = "{folder}"\n'
            f'environment = {{ SGE_QMASTER_PORT = "{port}", SGE_EXECD_PORT = "{_EXECD_PORT}" }}\ntools = "{TOOLS}"\n'
        )

    def start(self):
        program(f"{TOOLS}/sge_qmaster")
        self.account = self.cleanup.enter_context(unix_account())
        self._make_cell()
        self._make_namespace()
        self.daemons.start("master", *self.inside, TOOLS / "sge_qmaster")
        # Not through the relay, which would take the connection too early, and leave qconf to wait out its timeout.
        eventually(lambda: self.run(*self.inside, "qconf", "-sm", check=False), 60)
        self.run("qconf", "-as", "localhost")
        self.configure("-Msconf", self.run("qconf", "-ssconf"), _SCHEDULER)
        self._add("-ap", "smp", {"slots": "99", "allocation_rule": "$pe_slots"})
        self._add("-aq", "open", _QUEUE | {"hostlist": "localhost"})
        self._add("-aq", "closed", _QUEUE | {"hostlist": "localhost", "initial_state": "disabled"})
        self.daemons.start("execd", *self.inside, TOOLS / "sge_execd")
        eventually(lambda: "lx-" in self.run("qhost"), 60)

    def _make_cell(self):
        folder = self.folder
        common = folder / "default/common"
        for each in (common, folder / "master", folder / "execd", folder / "bin", folder / "lib"):
            each.mkdir(parents=True)
        architecture = self.run(_DEFAULTS / "util/arch").strip()
        for each in ("bin", "lib"):
            (folder / each / architecture).symlink_to(TOOLS)
        (common / "bootstrap").write_text(_BOOTSTRAP.format(folder=folder))
        (common / "act_qmaster").write_text("localhost\n")
        (common / "host_aliases").write_text(f"localhost {socket.gethostname()}\n")
        self.run("spoolinit", "classic", "libspoolc", f"{common};{folder}/master", "init")
        settings = {"execd_spool_dir": f"{folder}/execd", "mailer": "/bin/true", "min_uid": "0", "min_gid": "0"}
        settings["reporting_params"] = "accounting=true reporting=false flush_time=00:00:01"
        (folder / "global").write_text(_changed((_DEFAULTS / "default-configuration").read_text(), settings))
        self.run("spooldefaults.bin", "configuration", folder / "global")
        self.run("spooldefaults.bin", "complexes", _DEFAULTS / "util/resources/centry")
        self.run("spooldefaults.bin", "usersets", _DEFAULTS / "util/resources/usersets")
        self.run("spooldefaults.bin", "managers", "root")

    def _make_namespace(self):
        descriptor = self.listener.fileno()
        command = [program("unshare"), "--net", sys.executable, "-P", relay.__file__, str(descriptor)]
        holder = psutil.Popen(command, pass_fds=[descriptor], stdout=subprocess.PIPE, cwd=self.folder)
        self.daemons.running["relay"] = holder
        with holder.stdout:
            assert holder.stdout.readline()
        self.inside = [program("nsenter"), f"--net=/proc/{holder.pid}/ns/net"]

    def _add(self, option, name, settings):
        """qconf offers its template to an editor."""
        editor = self.folder / "editor"
        editor.write_text(f'#!/bin/sh\ncp "$1" {self.folder}/template; exit 1\n')
        editor.chmod(0o755)
        self.run("env", f"EDITOR={editor}", "qconf", option, name, check=False)
        self.configure(f"-A{option[2:]}", (self.folder / "template").read_text(), settings)

    def configure(self, option, template, settings):
        """Gives qconf a changed list of settings."""
        (self.folder / "global").write_text(_changed(template, settings))
        self.run("qconf", option, self.folder / "global")

    def stop(self):
        self.daemons.kill()
        self.cleanup.close()

    def create_queue(self, server, name, *options):
        server.client.create_queue(name, backend="gridengine", backend_options=list(options))

    def interrupt(self):
        """Only the way to the master, since the host would take half a minute to find a new one."""
        (self.folder / "cut").touch()

    def restore(self):
        (self.folder / "cut").unlink()
