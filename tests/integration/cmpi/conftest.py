import os
import tempfile
from contextlib import ExitStack, closing

import pytest

from support.accounts import unix_account
from support.daemons import free_ports
from support.servers import Server
from support.wbem_servers import GATEWAY_CONFIG


@pytest.fixture(scope="module")
def people():
    """An administrator and two users, each with a Unix account."""
    with ExitStack() as stack:
        yield [stack.enter_context(unix_account()) for _ in range(3)]


@pytest.fixture(scope="module")
def start_jsim(people, tmp_path_factory):
    """A server that has a gateway, and comes back on the same port."""
    with ExitStack() as stack:

        def start(settings=""):
            shared = stack.enter_context(tempfile.TemporaryDirectory(prefix="jsim-cmpi-"))
            os.chmod(shared, 0o711)
            users = f'{GATEWAY_CONFIG}administrators = ["{people[0].name}"]\n{settings}\n'
            config = f'{users}[staging]\nsandboxes = "{shared}/sandboxes"\n[indications]\nretry_interval = "200ms"'
            server = Server(tmp_path_factory.mktemp("cmpi") / "state", config=config)
            (server.port,) = free_ports(1)
            return stack.enter_context(closing(server.start()))

        yield start
