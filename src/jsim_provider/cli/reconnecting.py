"""Riding out a restart of the server, for the commands that stay with a job."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from jsim_provider.cli.printing import ServerLostError
from jsim_provider.cli.selecting import Selection
from jsim_provider.client import Client, UnreachableError
from jsim_provider.client.choosing import span_of
from jsim_provider.client.connection import Connection, find_address
from jsim_provider.formats.units import format_duration
from jsim_provider.state_folder import Address, StateFolder

T = TypeVar("T")

AWAITED_SECONDS = 300.0
UNMENTIONED_SECONDS = 3.0
_TRY_AGAIN_SECONDS = 0.2
_WAS_ANSWERING_SECONDS = 30  # longer than a connection takes to fail


class Reconnector:
    """Repeats requests until the server is back, and knows where it is now. A command's threads share one."""

    def __init__(
        self, address: Address, folder: StateFolder, return_hint: str, say: Callable[[str], None] | None = None
    ) -> None:
        """`return_hint` tells the user what goes on without us, and how to return to it."""
        self.address = address
        self.deadline = math.inf  # a monotonic time at which to give up sooner
        self._return_hint = return_hint
        self._say = say
        self._folder = folder
        self._is_away = False

    def retry(self, request: Callable[[Address], T]) -> T:
        """The answer to a request that may be carried out twice. Raises ServerLostError on giving up."""
        away_since = None
        if self._is_away:
            away_since = time.monotonic()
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
        while time.monotonic() < min(away_since + AWAITED_SECONDS, self.deadline):
            say = self._say
            if say and time.monotonic() > away_since + UNMENTIONED_SECONDS:
                self._say = None  # once is enough
                say(f"The server does not answer; waiting up to {format_duration(AWAITED_SECONDS)} for it")
            time.sleep(_TRY_AGAIN_SECONDS)
            with suppress(UnreachableError):
                address = find_address(self._folder)
                if address.password == self.address.password:
                    self.address = address
                    self._is_away = False
                    return
        raise ServerLostError(f"The server has not come back. {self._return_hint}")


class ReconnectingClient(Client):
    """A client whose listings, waits and reads of output outlast a restart of the server."""

    def __init__(self, reconnector: Reconnector) -> None:
        super().__init__(reconnector.address)
        self.reconnector = reconnector

    def repeatable(self, request: Callable[[], T]) -> T:
        """Ask until the server answers, at whichever address it comes back."""

        def at(address: Address) -> T:
            if address != self.address:
                self.close()
                self.address = address
                self.connection = Connection(address)
            return request()

        return self.reconnector.retry(at)


def reconnecting(
    client: Client, folder: StateFolder, return_hint: str, say: Callable[[str], None] | None = None
) -> ReconnectingClient:
    """Takes over from a client that has had an answer, so that a wrong address is never waited for."""
    successor = ReconnectingClient(Reconnector(client.address, folder, return_hint, say))
    successor.connection = client.connection
    return successor


def return_hint_for(job_id: str, command: str) -> str:
    """What to tell a user whose `jsim COMMAND` has lost the server."""
    if job_id.isdigit():
        subject = "Job"
    else:
        subject = "Array"
    return f"{subject} {job_id} goes on; `jsim {command} {job_id}` returns to it"


def return_hint_of(selection: Selection, command: str) -> str:
    """The same, for a command that was given IDs, ranges or filters."""
    ids = selection.ids
    if selection.has_filter:
        return "The jobs go on; the same command returns to them"
    if len(ids) == 1 and not span_of(ids[0]):
        return return_hint_for(ids[0], command)
    return f"The jobs go on; `{' '.join(['jsim', command, *ids])}` returns to them"
