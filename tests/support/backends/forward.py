import os

from jsim_provider.client import Client
from jsim_provider.state_folder import StateFolder
from support import BIN, eventually
from support.backends import BaseSystem
from support.daemons import USER, Daemons, free_ports


def server_section(name, url, password_file, owner=USER, user=USER):
    """Of the jsim.toml of a server that forwards."""
    account = f'accounts.{owner} = {{ user = "{user}", password_file = "{password_file}" }}'
    return f'[hosts.servers.{name}]\nurl = "{url}"\n{account}\n'


class System(BaseSystem):
    """A second jsim, which keeps its port when it restarts."""

    def __init__(self, folder):
        super().__init__(folder)
        self.state = StateFolder(folder / "state")
        inherited = {name: value for name, value in os.environ.items() if "JSIM_" not in name}
        self.daemons = Daemons(folder, inherited | {"JSIM_SHARED_DIR": ""})
        (self.port,) = free_ports(1)
        self.config = self.section("other")

    def section(self, name):
        return server_section(name, f"http://127.0.0.1:{self.port}", self.state.credential)

    def start(self, config=""):
        self.state.create()
        self.state.config.write_text(f'{config}\n[jobs]\ngrace = "1s"')
        self.restore()

    def restore(self):
        options = ["--port", str(self.port), "--slots", "4", "--state-dir", self.state.path]
        self.daemons.start("jsim", BIN / "jsim", "serve", *options)
        self.client = Client(eventually(self.state.address, timeout=60))

    def interrupt(self):
        self.client.close()
        self.daemons.stop("jsim")

    def stop(self):
        if self.daemons.running:
            self.client.kill_all()
            self.interrupt()
        assert "Traceback" not in (log := (self.folder / "jsim.log").read_text()), log

    def create_queue(self, server, name):
        server.client.create_queue(name)
        server.client.forward(name, "other")
