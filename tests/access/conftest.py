import os
import tempfile
from contextlib import ExitStack, closing

import pytest
from access.actors import UNTHROTTLED
from access.things import Site
from pywbem import CIMInstanceName

from support.listeners import Hook
from support.servers import Server


@pytest.fixture(scope="module")
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def site(request, stack, tmp_path_factory):
    """A server that root runs, with the module's CONFIG."""
    if os.geteuid() != 0:
        pytest.skip("serving several users needs root")
    shared = stack.enter_context(tempfile.TemporaryDirectory(prefix="jsim-access-"))
    os.chmod(shared, 0o711)
    config = f'[staging]\nsandboxes = "{shared}/sandboxes"\n{getattr(request.module, "CONFIG", "")}'
    server = Server(tmp_path_factory.mktemp("access") / "state", slots=32, config=config, prefix=UNTHROTTLED)
    with closing(server.start()), ExitStack() as connections:
        site = Site(connections, server)
        site.sink = connections.enter_context(closing(Hook())).url
        site.spare_user = CIMInstanceName("JSIM_Account", {"Name": site.admit("nobody", "user").name})
        server.client.create_queue("other")
        server.client.create_queue("stopped", enabled=False)
        yield site
