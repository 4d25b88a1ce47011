"""The process that acts as a job's owner. It imports all that it needs first, as the owner may be unable to.

Standard input is a socket. One task arrives on it, and JSON messages go back, the last with the result. An empty
line before them says that all code is loaded and the task begins.
When the server closes it, or dies, the worker and its children end.
"""

import json
import os
import pickle
import resource
import signal
import socket
import stat
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO

import msgspec

from jsim_provider.batch.process_settings import DEFAULT_UMASK, umask_of
from jsim_provider.batch.transfers import scheme_of
from jsim_provider.errors import JsimError
from jsim_provider.host.files import drafts, explained
from jsim_provider.host.login_limits import Limits
from jsim_provider.host.unix_users import UnixUser
from jsim_provider.staging.as_owner import Transfers
from jsim_provider.staging.delegated_proxies import PROXY_VARIABLE
from jsim_provider.staging.delivery_log import DeliveryLog
from jsim_provider.staging.remote import TransferSettings
from jsim_provider.staging.stager import Stager


class Worker:
    """Each public method is a task. It opens what only the server may, and then becomes the owner."""

    def __init__(self, server: socket.socket, user: UnixUser, limits: Limits) -> None:
        self._server = server
        self._user = user
        self._limits = limits

    def stage_in(self, job: Transfers, upload: str | None, program: str | None) -> None:
        """Bring the job's inputs. `upload` is the folder of the client's files, which only the server may open."""
        folder = None
        if upload:
            folder = os.open(upload, os.O_RDONLY | os.O_DIRECTORY)
        sources = chain.from_iterable(file.sources for file in job.spec.transfers)
        self._stager(job, sources).stage_in(folder, program)

    def stage_out(self, job: Transfers, log_path: str) -> None:
        """Deliver the outputs that the log does not yet list, and add them to it."""
        targets = chain.from_iterable(file.targets for file in job.spec.transfers)
        with open(log_path, "a+b", buffering=0) as log:
            log.seek(0)
            self._stager(job, targets).stage_out(DeliveryLog(log))

    def tidy(self, job: Transfers) -> None:
        """Delete the files marked DeleteOnTermination that nobody still waits for."""
        self._stager(job, []).tidy()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run a function as the owner. Its result must be one that JSON can carry."""
        self._become_owner()
        return function(*arguments)

    def open(self, function: Callable[..., BinaryIO], *arguments: Any) -> None:
        """Run a function that opens a file as the owner, and pass the open file to the server."""
        with self.call(function, *arguments) as file:
            socket.send_fds(self._server, [b"\n"], [file.fileno()])

    def _stager(self, job: Transfers, uris: Iterable[str]) -> Stager:
        settings = TransferSettings.read(job.timeout, job.ca_files, job.known_hosts)._replace(network=job.network)
        if job.network and "gsiftp" in map(scheme_of, uris):
            from jsim_provider.staging.firewalled import go_behind_firewall

            go_behind_firewall(job.network)
        self._become_owner()
        os.umask(umask_of(job.spec.umask) & ~stat.S_IRWXU)  # the owner must be able to use what is staged
        for entry in job.spec.environment:
            name, _, value = entry.partition(b"=")
            if name.startswith((b"X509_", b"GLOBUS_")) or name.lower().endswith(b"_proxy"):
                os.environb[name] = value
        if job.proxy:
            os.environ[PROXY_VARIABLE] = job.proxy
        if job.network is not None:  # Globus loads modules from there, and a transfer has no PID namespace to hold them
            os.environ.pop("GLOBUS_LOCATION", None)
        return Stager(job, settings, lambda words: _send(self._server, "progress", words))

    def _become_owner(self) -> None:
        with suppress(ConnectionError):
            self._server.sendall(b"\n")
        user = self._user
        if not user.is_self:
            for kind, soft, hard in self._limits:
                resource.setrlimit(kind, (soft, hard))
            os.setgroups(user.groups)
            os.setgid(user.gid)
            os.setuid(user.uid)
        os.umask(DEFAULT_UMASK)
        os.environb.clear()
        os.environb.update(user.login_environment)


def _send(server: socket.socket, kind: str, content: Any) -> None:
    with suppress(ConnectionError):  # which the other thread is about to act on
        server.sendall(json.dumps([kind, msgspec.to_builtins(content)]).encode() + b"\n")


def _end_with(server: socket.socket) -> None:
    with suppress(OSError):
        server.recv(1)
    for draft in list(drafts):
        with suppress(OSError):
            os.unlink(draft)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    """Do the task that arrives on standard input, and send back its result, or its error with the class to raise."""
    server = socket.socket(fileno=0)
    server.setblocking(True)
    try:
        with server.makefile("rb") as stream:
            user, limits, task, arguments = pickle.load(stream)
    except (EOFError, pickle.UnpicklingError):  # the task was called off as it was sent
        return
    threading.Thread(target=_end_with, args=[server], daemon=True).start()
    try:
        _send(server, "done", getattr(Worker(server, user, limits), task)(*arguments))
    except (JsimError, OSError) as error:
        kinds: dict[type, str] = {FileNotFoundError: "NotFoundError", PermissionError: "DeniedError"}
        _send(server, kinds.get(type(error), type(error).__name__), explained(error))
