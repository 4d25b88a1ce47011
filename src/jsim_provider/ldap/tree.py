"""The live instances as LDIF records, read as a viewer."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from jsim_provider.backends.remote import server_identity
from jsim_provider.cim.association import Association
from jsim_provider.cim.broker import Broker
from jsim_provider.cim.chains import Between, Steps, chain, row_writer, steps_of
from jsim_provider.cim.provider import Provider, Reference, Request, Scan
from jsim_provider.cim.schema import Member
from jsim_provider.cimxml.instances import Form, Shape, encoder
from jsim_provider.config.ldap import LdapConfig
from jsim_provider.engine import Caller
from jsim_provider.errors import DeniedError
from jsim_provider.ldap.ldif import COMMA, CONTAINER, EQUALS, KEYS, ascii_dn, digest, line, link_name, name_part, record
from jsim_provider.ldap.schema import attribute_names, form_of, object_class
from jsim_provider.providers.base import SYSTEM_NAME
from jsim_provider.state_folder import StateFolder
from jsim_provider.wire.values import ObjectPath, format_datetime

# No account has the empty name, so this viewer owns nothing.
VIEWER = Request(Caller("", "viewer"), "LDAP")
_EXAMPLE_BASE = "dc=example,dc=org"
_MAX_NAME_LENGTH = 220  # OpenLDAP's mdb fails on an RDN of more than about 240 bytes
_REMEMBERED = 256  # for each attribute: most values repeat from job to job

OfRow = Callable[[Any], str]


class Tree:
    """Below the base: our root, an entry for each namespace, and in each its instances and associations."""

    def __init__(self, broker: Broker, config: LdapConfig, folder: StateFolder) -> None:
        self.root = f"{KEYS}={name_part(config.name or SYSTEM_NAME)},{ascii_dn(config.base or _EXAMPLE_BASE)}"
        # Its digest tells our root from that of another server with the same name.
        self.root_record = record(self.root, line("objectClass", CONTAINER), server_identity(folder))
        self._broker = broker
        self._attributes = attribute_names(broker.schema)
        self._namers = {each: self._namer(each) for each in broker.providers}
        self._recorders = {each: self._recorder(each) for each in broker.providers}

    def dn(self, provider: Provider[Any], row: Any) -> str:
        """The name of a row's entry. It depends only on the instance's keys."""
        return self._namers[provider](row)

    def record(self, provider: Provider[Any], row: Any) -> str:
        """A row's entry as LDIF. Nothing is masked here: the row must have been read as VIEWER."""
        return self._recorders[provider](row)

    def everything(self) -> Iterator[list[str]]:
        """A page at a time, parents first."""
        containers = map(self._container, self._broker.namespaces.values())
        yield [self.root_record, *(record(dn, line("objectClass", CONTAINER)) for dn in containers)]
        for provider in self._broker.providers:
            with suppress(DeniedError):
                yield from self._pages(provider.scans(VIEWER, {}))

    def family(self, provider: Provider[Any], row: Any) -> Iterator[list[str]]:
        """What a row has become, if it still exists, and the associations of which it is the second end."""
        with suppress(DeniedError):
            found = self._broker.find(VIEWER, provider.namespace, Reference(provider, row).path())
            if not found:
                return
            yield [self.record(*found)]
            for each in self._broker.providers:
                if isinstance(each, Association) and each.ends[1] is provider:
                    with suppress(DeniedError):
                        yield from self._pages(each.links(VIEWER, 1, found.row))

    def _pages(self, scans: Iterable[Scan]) -> Iterator[list[str]]:
        for scan in scans:
            for page in scan(None):
                yield list(map(self._recorders[page.provider], page.load().values()))

    def _container(self, namespace: str) -> str:
        return f"{KEYS}={name_part(namespace)},{self.root}"

    def _target(self, value: Reference | ObjectPath, namespace: str) -> str:
        """A path that leads to nothing a viewer may see has the empty DN."""
        if not isinstance(value, ObjectPath):
            return self.dn(*value)
        found = self._broker.find(VIEWER, namespace, value)
        if not found:
            return ""
        return self.dn(*found)

    def _namer(self, provider: Provider[Any]) -> OfRow:
        """A function from a row to its DN, with all that is the same for every row worked out once."""
        class_name = name_part(provider.cim_class.name)
        parent = self._container(provider.namespace)
        if isinstance(provider, Association):
            first, second = provider.ends
            return lambda pair: (
                f"{KEYS}={link_name(class_name, self.dn(first, pair[0]), self.dn(second, pair[1]))},{parent}"
            )

        parts: list[str | Steps] = [f"{class_name}."]
        for number, key in enumerate(sorted(provider.cim_class.keys.values(), key=lambda each: each.name)):
            if number:
                parts.append(COMMA)
            parts.append(f"{name_part(key.name)}{EQUALS}")
            column = provider.backed[key.name]
            to_part = self._key_part(key, provider.namespace)
            if callable(column):
                parts.append(steps_of(column, to_part))
            else:
                parts.append(to_part(column))
        write_name = row_writer(parts)

        def dn(row: Any) -> str:
            name = write_name(row)
            if len(name) > _MAX_NAME_LENGTH:
                name = f"{class_name}.{digest(name)}"
            return f"{KEYS}={name},{parent}"

        return dn

    def _key_part(self, key: Member, namespace: str) -> Callable[[Any], str]:
        to_text = self._to_text(key, namespace)
        if key.type == "reference":
            return lambda value: digest(to_text(value))
        return lru_cache(_REMEMBERED)(lambda value: name_part(to_text(value)))

    def _to_text(self, member: Member, namespace: str) -> Callable[[Any], str]:
        if member.type == "reference":
            return partial(self._target, namespace=namespace)
        if member.embedded:
            return lambda value: encoder(value.provider, Shape(Form.INSTANCE))(value.row)
        if member.type == "boolean":
            return _boolean_text
        if member.type == "datetime":
            return format_datetime
        if "int" in member.type:
            return "{:d}".format
        return str

    def _to_lines(self, member: Member, namespace: str) -> Callable[[Any], str]:
        form = form_of(member)
        name = self._attributes[form]
        to_text = self._to_text(member, namespace)
        in_line = Between(f"{name}: ", "\n")
        if not member.is_array:
            if form.kind == "integer":
                return chain(in_line)
            if member.type in ("reference", "datetime"):  # always safe as they are
                return chain(to_text, in_line)
            if to_text is str:
                return lru_cache(_REMEMBERED)(lambda value: line(name, str(value)))
            return lambda value: line(name, to_text(value))
        # An attribute's values are a set, so those of an array carry their index, unless they are codes.
        if form.kind == "integer":
            return lambda values: "".join([f"{name}: {each:d}\n" for each in dict.fromkeys(values)])
        return lambda values: "".join([line(name, f"{{{n}}}{to_text(each)}") for n, each in enumerate(values)])

    def _recorder(self, provider: Provider[Any]) -> OfRow:
        """A function from a row to its LDIF, with the lines that are the same for every row written once."""
        fixed = line("objectClass", object_class(provider.cim_class.name))
        varying = []
        for name, column in sorted(provider.backed.items()):
            to_lines = self._to_lines(provider.cim_class.properties[name.lower()], provider.namespace)
            if callable(column):
                varying.append(steps_of(column, to_lines))
            elif column is not None:
                fixed += to_lines(column)
        dn = self._namers[provider]
        write_lines = row_writer([fixed, *varying])
        return lambda row: record(dn(row), write_lines(row))


def _boolean_text(value: bool) -> str:
    if value:
        return "TRUE"
    return "FALSE"
