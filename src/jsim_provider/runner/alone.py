"""A runner for one command that is no job's program, and that no server talks to."""

import os
import socket
import sys

from jsim_provider.runner.main import Runner
from jsim_provider.runner.messages import unpack
from jsim_provider.runner.spawner import become_subreaper, shed_inheritance


def main() -> None:
    """Run the launch that is on standard input. Standard output is the file for its record."""
    ((launch,),) = unpack(bytearray(sys.stdin.buffer.read()))
    record_file = os.dup(1)
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    shed_inheritance()
    become_subreaper()
    silent, _other_end = socket.socketpair()
    Runner(silent, record_file).run_alone(launch)
