"""What an instance store needs to know of the namespace that it is in."""

from collections.abc import Iterator
from typing import Any, Protocol


class Namespaces(Protocol):
    """All that a mock has in common with its server."""

    @property
    def server(self) -> Any:
        """A WBEMConnection to it."""

    def mocks_own(self) -> list[str]:
        """The names of the namespaces that the server knows nothing of."""


class SharedNamespace(Protocol):
    """A namespace that both the mock and the server have."""

    name: str
    planted: Any  # the store of the user's own instances

    @property
    def live(self) -> Namespaces:
        """This one and the others."""

    @property
    def classes(self) -> Any:
        """The mock's store, with the user's classes and the server's."""

    def live_instance(self, path: Any) -> Any:
        """The server's instance, or None."""

    def live_instances(self) -> Iterator[Any]:
        """Every one, of every class."""
