import socket
from contextlib import suppress

import psutil

from support import eventually, program
from support.backends import BaseSystem
from support.daemons import Daemons, free_ports


class System(BaseSystem):
    """A real sshd on loopback, which lets any account in with one key."""

    def start(self, **more):
        """`more` is for sshd_config."""
        self.daemons = Daemons(self.folder, {"PATH": "/usr/bin:/bin"})
        (self.port,) = free_ports(1)
        self.key, self.known_hosts = self.new_key("key"), self.folder / "known_hosts"
        self.new_key("host")
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {(self.folder / 'host.pub').read_text()}")
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": self.folder / "host",
            "AuthorizedKeysFile": self.folder / "key.pub",
            "PidFile": "none",
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "MaxStartups": 100,
            **more,
        }
        (self.folder / "sshd_config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
        self.jobs = self.folder / "jobs"
        self.jobs.mkdir()
        self.jobs.chmod(0o1777)
        self.config = self.host("far", slots=4)
        self.restore()

    def new_key(self, name):
        self.daemons.run(program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", name)
        return self.folder / name

    def host(self, name, more="", slots=1, **paths):
        """A section of jsim.toml that gives this sshd a name."""
        paths = {"key": self.key, "known_hosts": self.known_hosts, "folder": self.jobs} | paths
        lines = "".join(f'{setting} = "{path}"\n' for setting, path in paths.items())
        return f'[hosts.ssh.{name}]\naddress = "127.0.0.1"\nport = {self.port}\nslots = {slots}\n{lines}{more}\n'

    def restore(self):
        def answers():
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return True

        self.daemons.start("sshd", program("sshd"), "-D", "-e", "-f", self.folder / "sshd_config")
        eventually(answers)

    def interrupt(self):
        """The listener and every connection."""
        for process in self.daemons.processes():
            with suppress(psutil.NoSuchProcess):
                if process.name().startswith("sshd"):
                    process.kill()
        self.daemons.running.pop("sshd").wait()

    def stop(self):
        self.daemons.kill()

    def create_queue(self, server, name):
        server.client.create_queue(name, backend="ssh", backend_options=["hosts=far"])
