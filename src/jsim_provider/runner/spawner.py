"""The process that runners are forked from, so that they share its memory and not the server's."""

import ctypes
import gc
import os
import signal
import socket
import sys

from jsim_provider.runner import inheritance
from jsim_provider.runner.main import Runner
from jsim_provider.runner.starting import IGNORED_BY_PYTHON

_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl
_LEFT_ALONE = {signal.SIGKILL, signal.SIGSTOP, *IGNORED_BY_PYTHON}


def shed_inheritance() -> None:
    """Jobs must not inherit what nohup, nice, ulimit or a shell's `&` did to the server."""
    for number in signal.valid_signals() - _LEFT_ALONE:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    inheritance.set_niceness(0)
    inheritance.make_room_for_runner()


def become_subreaper() -> None:
    """So that every descendant of a job stays below its runner."""
    if _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        sys.exit("A runner can't become a subreaper")


def main() -> None:
    """Fork a runner for each listening socket and record file that arrive on standard input."""
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    shed_inheritance()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    while True:
        _, descriptors, _, _ = socket.recv_fds(requests, bufsize=1, maxfds=2)
        if not descriptors:  # the server has gone
            return
        if os.fork() == 0:
            requests.close()
            become_subreaper()
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            listener, record_file = descriptors
            Runner(socket.socket(fileno=listener), record_file).run()
            os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
