"""Riding out a restart of the server, for the commands that stay with a job."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from jsim_provider.cli.common import state_folder
from jsim_provider.cli.printing import ServerLostError
from jsim_provider.client import Client, UnreachableError
from jsim_provider.client.connection import Connection, find_address
from jsim_provider.formats.units import format_duration
from jsim_provider.state_folder import Address

T = TypeVar("T")

AWAITED_SECONDS = 300.0
UNMENTIONED_SECONDS = 3.0
_TRY_AGAIN_SECONDS = 0.2
_WAS_ANSWERING_SECONDS = 30  # longer than a connection takes to fail


class Patience:
    """Where the server is now. A command's threads share one."""

    def __init__(self, address: Address, parting: str, say: Callable[[str], None] | None = None) -> None:
        """`parting` tells the user what goes on without us, and how to return to it."""
        self.address = address
        self.until = math.inf  # a monotonic time at which to give up sooner
        self._parting = parting
        self._say = say
        self._folder = state_folder()
        self._is_away = False

    def __call__(self, request: Callable[[Address], T]) -> T:
        """The request must be one that may be carried out twice."""
        away_since = time.monotonic() if self._is_away else None
        while True:
            if away_since is not None:
                self._await_server(away_since)
            asked_at = time.monotonic()
            try:
                return request(self.address)
            except UnreachableError:
                self._is_away = True
                if away_since is None or time.monotonic() - asked_at > _WAS_ANSWERING_SECONDS:
                    away_since = time.monotonic()

    def _await_server(self, away_since: float) -> None:
        """A local server may come back on another port, and a stranger may take the old one meanwhile."""
        while (now := time.monotonic()) < min(away_since + AWAITED_SECONDS, self.until):
            if now > away_since + UNMENTIONED_SECONDS and (say := self._say):
                self._say = None
                say(f"The server does not answer; waiting up to {format_duration(AWAITED_SECONDS)} for it")
            time.sleep(_TRY_AGAIN_SECONDS)
            with suppress(UnreachableError):
                address = find_address(self._folder)
                if address.password == self.address.password:
                    self.address, self._is_away = address, False
                    return
        raise ServerLostError(f"The server has not come back. {self._parting}")


class PatientClient(Client):
    def __init__(self, patience: Patience) -> None:
        super().__init__(patience.address)
        self.patience = patience

    def repeatable(self, request: Callable[[], T]) -> T:
        def at(address: Address) -> T:
            if address != self.address:
                self.close()
                self.address, self.connection = address, Connection(address)
            return request()

        return self.patience(at)


def patient(client: Client, parting: str, say: Callable[[str], None] | None = None) -> PatientClient:
    """Takes over from a client that has had an answer, so that a wrong address is never waited for."""
    successor = PatientClient(Patience(client.address, parting, say))
    successor.connection = client.connection
    return successor


def parting_from(job_id: str, command: str) -> str:
    return f"{'Job' if job_id.isdigit() else 'Array'} {job_id} goes on; `jsim {command} {job_id}` returns to it"
