"""What the groups of the client's calls share."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from jsim_provider.client.connection import Connection
from jsim_provider.client.records import Record
from jsim_provider.client.translation import records
from jsim_provider.wire.values import ObjectPath

T = TypeVar("T")

SERVICE = ObjectPath("JSIM_BatchService")


def ignore_progress(size: int) -> None:
    """For a caller who does not follow a transfer."""


def batches(ids: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    """So many IDs at a time, for a request has a limit on its size."""
    return (ids[start : start + size] for start in range(0, len(ids), size))


class Calls:
    """An ID is a job's (`"12"`) or, where a whole array makes sense, an array's (`"A12"`).

    A number, a `Job` or what `submit` gave will do for one, and one will do for a list of them.
    """

    connection: Connection

    def repeatable(self, request: Callable[[], T]) -> T:
        """`jobs`, `wait` and `read_output` ask through this, so a subclass can ask again when the server is back."""
        return request()

    def _records(self, class_name: str, record: type[Record]) -> list[Record]:
        return list(records(record, self.connection.enumerate(class_name)))
