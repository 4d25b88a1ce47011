"""A queue's network policy for transfers by globus-url-copy, which opens its connections out of our sight."""

import os
from contextlib import suppress
from pathlib import Path

from jsim_provider.backends.local.firewall import firewall_for
from jsim_provider.batch.confinement import NetworkRule
from jsim_provider.batch.network import Rules
from jsim_provider.errors import UnsupportedError
from jsim_provider.runner.confinement import linux
from jsim_provider.runner.confinement.container import Container
from jsim_provider.runner.messages import Confinement


def go_behind_firewall(rules: Rules) -> None:
    """This thread and all that it starts, for good. The firewall's helpers end with this process."""
    if os.geteuid():
        raise UnsupportedError("Only a server that root runs can hold gsiftp to the queue's network policy")
    lookups = NetworkRule(_name_servers(), ((53, 53),))
    container = Container(Confinement(namespaces=["net"], firewall=firewall_for((*rules, lookups)), cgroups={}))
    container.open()
    container.enter_network()
    linux.give_up_the_network()


def _name_servers() -> tuple[str, ...]:
    lines = []
    with suppress(FileNotFoundError):
        lines = [line.split() for line in Path("/etc/resolv.conf").read_text(errors="replace").splitlines()]
    named = tuple(words[1].partition("%")[0] for words in lines if len(words) > 1 and words[0] == "nameserver")
    return named or ("127.0.0.1",)  # as resolv.conf(5) has it
