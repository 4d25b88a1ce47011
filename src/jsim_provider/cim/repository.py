"""The changes to namespaces, qualifiers and classes that the object manager passes on."""

from typing import Protocol

from jsim_provider.cim.provider import Request
from jsim_provider.cim.schema import CimClass, Qualifier


class SchemaEditor(Protocol):
    """Each method refuses a caller who lacks the right, and returns once its change is on disk."""

    async def create_namespace(self, request: Request, name: str) -> None:
        """It starts with no qualifier and no class."""

    async def delete_namespace(self, request: Request, name: str) -> None:
        """Only an empty one, which a client made."""

    async def set_qualifier(self, request: Request, namespace: str, declaration: Qualifier) -> None:
        """Declare it, or replace its declaration."""

    async def delete_qualifier(self, request: Request, namespace: str, name: str) -> None:
        """Only one that no class uses."""

    async def create_class(self, request: Request, namespace: str, declared: CimClass) -> None:
        """`declared` has only the class's own elements."""

    async def modify_class(self, request: Request, namespace: str, declared: CimClass) -> None:
        """Subclasses and instances follow. A change that would lose a value is refused."""

    async def delete_class(self, request: Request, namespace: str, name: str) -> None:
        """Only one that nothing depends on."""
