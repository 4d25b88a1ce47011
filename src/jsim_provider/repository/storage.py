"""The repository in the store. Each element is a document that holds its CIM-XML."""

from collections.abc import Iterator
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from jsim_provider.cim.provider import Reference, Request
from jsim_provider.cim.static import StaticProvider, StaticRow
from jsim_provider.cimxml.classes import property_tags
from jsim_provider.cimxml.instances import member_xml
from jsim_provider.engine import Caller, Permit, Update
from jsim_provider.errors import RefusedError
from jsim_provider.indications.events import model_path
from jsim_provider.providers.base import Services

MAX_BYTES = 256 * 1024**2  # all of it is also held in memory
_MAX_AUDITED = 2000

Kind = Literal["namespace", "qualifier", "class", "instance"]


class Document(NamedTuple):
    """Stored by position: add fields at the end, with defaults."""

    namespace: str
    name: str  # in lower case; of an instance, its number
    xml: str = ""

    @property
    def key(self) -> str:
        """Its name in the store."""
        return f"{self.namespace.lower()}:{self.name}"

    def element(self) -> ElementTree.Element:
        """Its XML, which the server wrote itself."""
        return ElementTree.fromstring(self.xml)


def instance_document(provider: StaticProvider, row: StaticRow) -> Document:
    """With every property, so that a NULL does not turn into a default when it is read."""
    parts = []
    for member in provider.cim_class.properties.values():
        start, end = property_tags(member, class_origin=False)
        parts.append(f"{start}{member_xml(row.values[member.name], member)}{end}")
    xml = f'<INSTANCE CLASSNAME="{provider.cim_class.name}">{"".join(parts)}</INSTANCE>'
    return Document(provider.namespace, str(row.number), xml)


class Storage:
    """Checks who may write, and puts each change into one commit with its audit entry and its indications."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._engine = services.engine
        self._sizes: dict[tuple[Kind, str], int] = {}
        self._total = 0
        self._last_number = 0

    def load(self, kind: Kind) -> Iterator[Document]:
        """Call it once for each kind, before any change."""
        for document in self._engine.documents(f"cim-{kind}", Document):
            self._count(kind, document, len(document.xml))
            if kind == "instance":
                self._last_number = max(self._last_number, int(document.name))
            yield document

    def _count(self, kind: Kind, document: Document, size: int) -> None:
        self._total += size - self._sizes.pop((kind, document.key), 0)
        if size:
            self._sizes[kind, document.key] = size

    def put(self, update: Update, *documents: tuple[Kind, Document]) -> None:
        """All of them, or none if the repository would grow past its limit."""
        growth = sum(len(each.xml) - self._sizes.get((kind, each.key), 0) for kind, each in documents)
        if growth > 0 and self._total + growth > MAX_BYTES:
            raise RefusedError(f"The repository may hold at most {MAX_BYTES >> 20} MiB of CIM-XML")
        for kind, document in documents:
            self._count(kind, document, len(document.xml))
            update.put_document(f"cim-{kind}", document.key, document)

    def delete(self, update: Update, kind: Kind, document: Document) -> None:
        """The document's XML does not matter."""
        self._count(kind, document, 0)
        update.delete_document(f"cim-{kind}", document.key)

    def update(self, request: Request, verb: str, subject: str) -> Update:
        """For one change by the request's caller."""
        printable = subject[:_MAX_AUDITED].encode(errors="backslashreplace").decode()
        return self._engine.update(self.require_writer(request), verb, printable)

    def may_read(self, request: Request) -> bool:
        """Every account may, and a job's credential may not."""
        return request.caller.delegation is None

    def require_writer(self, request: Request) -> Permit:
        """Only administrators write."""
        caller: Caller = request.caller
        return caller.require_administrator("change namespaces, qualifiers, classes or static instances")

    def next_number(self) -> int:
        """Above that of every stored instance, served or not."""
        self._last_number += 1
        return self._last_number

    def record(
        self, request: Request, provider: StaticProvider, before: StaticRow | None, after: StaticRow | None
    ) -> None:
        """Store, audit and publish the change of one instance."""
        verb = "modify"
        if before is None:
            verb = "create"
        elif after is None:
            verb = "delete"
        subject = f"instance {model_path(Reference(provider, after or before).path())}"
        with self.update(request, verb, subject) as update:
            if after:
                self.put(update, ("instance", instance_document(provider, after)))
            elif before:
                self.delete(update, "instance", Document(provider.namespace, str(before.number)))
            self._services.publish(provider, [(before, after)], _seen_by_all)

    async def saved(self) -> None:
        """Wait for the commit."""
        await self._engine.saved()


def _seen_by_all(caller: Caller, row: StaticRow) -> StaticRow:
    return row
