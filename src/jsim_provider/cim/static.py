"""Static instances: those of a class that has no provider of its own, kept as clients made them."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Protocol

from sortedcontainers import SortedDict

from jsim_provider.cim.provider import Context, Page, Provider, Reference, Request, Required, Scan, Values
from jsim_provider.cim.schema import Member
from jsim_provider.cim.static_values import as_requested, hashable, likeness, path_of, typed_keys, typed_value
from jsim_provider.errors import AlreadyExistsError, InvalidError, JsimError
from jsim_provider.wire.status import CimError, Status
from jsim_provider.wire.values import ObjectPath

_ROWS_A_PAGE = 128


class StaticRow(NamedTuple):
    """One instance. Its number is its own for life, and rises with the order of creation."""

    number: int
    values: Values  # of every property; a reference is an ObjectPath


class Keeper(Protocol):
    """Decides who may read and write static instances, and makes them durable."""

    def may_read(self, request: Request) -> bool:
        """Whether this caller sees static instances at all."""

    def require_writer(self, request: Request) -> object:
        """Refuse a caller who may not change the repository."""

    def next_number(self) -> int:
        """For a new row."""

    def record(
        self, request: Request, provider: "StaticProvider", before: StaticRow | None, after: StaticRow | None
    ) -> None:
        """Add a change to the open transaction, or refuse it."""

    async def saved(self) -> None:
        """Wait until what was recorded is on disk."""


class StaticProvider(Provider[StaticRow]):
    """Serves one version of one class in one namespace.

    A change to the class makes a new provider, so nothing that is cached for the old one can be served again.
    """

    def __init__(self, context: Context, keeper: Keeper) -> None:
        super().__init__(context)
        self.by_number: SortedDict[int, StaticRow] = SortedDict()
        self.is_retired = False
        self._broker = context.broker
        self._keeper = keeper
        self._by_keys: dict[Hashable, int] = {}
        self._by_target: dict[tuple[str, Hashable], set[int]] = {}  # by role, and the target's likeness

    def columns(self) -> Mapping[str, Any]:
        """Every property. One that is qualified Read(false) shows as NULL."""
        columns: Values = {}
        for member in self.cim_class.properties.values():
            columns[member.name] = None
            if member.qualifier("read", True) or member.qualifier("key"):
                columns[member.name] = partial(_value, member.name)
        return columns

    # Holding rows

    def hold(self, row: StaticRow) -> None:
        """Serve a row from now on."""
        self.by_number[row.number] = row
        self._by_keys[self._identity(row.values)] = row.number
        for target in self._targets(row):
            self._by_target.setdefault(target, set()).add(row.number)
        if len(self.by_number) == 1:
            self._broker.list_static(self)

    def _drop(self, row: StaticRow) -> None:
        del self.by_number[row.number]
        del self._by_keys[self._identity(row.values)]
        for target in self._targets(row):
            self._by_target[target].remove(row.number)
            if not self._by_target[target]:
                del self._by_target[target]
        if not self.by_number:
            self._broker.unlist_static(self)

    def _identity(self, values: Values) -> Hashable:
        return tuple(hashable(values[key.name]) for key in self.cim_class.keys.values())

    def _targets(self, row: StaticRow) -> list[tuple[str, Hashable]]:
        roles = [each.name for each in self.cim_class.references]
        return [(role, likeness(row.values[role])) for role in roles if row.values[role]]

    def typed(self, raw: Values) -> Values:
        """What a request holds, under the names that the class gives."""
        values = {}
        for name, value in raw.items():
            member = self.cim_class.properties.get(name.lower())
            if member is None:
                raise InvalidError(f"{self.cim_class.name} has no property {name[:256]}")
            values[member.name] = typed_value(self._broker, self.namespace, member, value)
        return values

    def with_defaults(self, values: Values) -> Values:
        """A value for every property of the class, and for no other."""
        return {each.name: values.get(each.name, each.default) for each in self.cim_class.properties.values()}

    # Reading

    def rows(self, request: Request) -> Iterable[StaticRow]:
        """In the order of their creation."""
        if not self._keeper.may_read(request):
            return []
        return list(self.by_number.values())

    def scans(self, request: Request, required: Required) -> list[Scan]:
        """All rows, a page at a time."""
        if not self._keeper.may_read(request):
            return []
        return [self._pages]

    def _pages(self, after: int | None) -> Iterator[Page]:
        while True:
            self._require_current()
            numbers = list(islice(self.by_number.irange(after, inclusive=(False, True)), _ROWS_A_PAGE))
            if not numbers:
                return
            yield Page(self, partial(self._remaining, numbers))
            after = numbers[-1]

    def _remaining(self, numbers: list[int]) -> dict[int, StaticRow]:
        return {number: self.by_number[number] for number in numbers if number in self.by_number}

    def _require_current(self) -> None:
        if self.is_retired:
            raise CimError(Status.FAILED, f"The class {self.cim_class.name} changed during the enumeration")

    def locate(self, request: Request, raw_keys: Values) -> StaticRow | None:
        """The row with the keys of a path. An association is found even if what it refers to is gone."""
        if not self._keeper.may_read(request):
            return None
        keys = typed_keys(self._broker, self.namespace, self.cim_class, raw_keys)
        number = self._by_keys.get(self._identity(keys))
        if number is None:
            number = self._by_keys.get(self._identity(self._with_own_paths(request, keys)))
        if number is None:
            return None
        return self.by_number[number]

    def _target(self, request: Request, path: ObjectPath | None) -> Reference | None:
        if path is None:
            return None
        try:
            return self._broker.find(request, self.namespace, as_requested(path))
        except JsimError:  # such as one that this caller may not read
            return None

    def _with_own_paths(self, request: Request, values: Values) -> Values:
        """With each reference as its target writes it, so that one association has one path."""
        result = dict(values)
        for member in self.cim_class.references:
            target = self._target(request, values.get(member.name))
            if target:
                result[member.name] = path_of(target)
        return result

    # Following associations

    def referring(self, request: Request, role: Member, source: Reference) -> list[int]:
        """The numbers of the rows that have the source in this role."""
        if not self._keeper.may_read(request):
            return []
        path = path_of(source)
        numbers = []
        for number in sorted(self._by_target.get((role.name, likeness(path)), ())):
            written = self.by_number[number].values[role.name]
            if written == path:
                numbers.append(number)
                continue
            target = self._target(request, written)
            if target and path_of(target) == path:
                numbers.append(number)
        return numbers

    def links(self, numbers: list[int]) -> Scan:
        """These rows themselves."""
        return partial(self._chosen_pages, self, numbers, self._remaining)

    def partners(self, request: Request, numbers: list[int], role: Member) -> dict[Provider[Any], Scan]:
        """What these rows have in this role, by its provider. A reference to what is gone leads nowhere."""
        by_provider: dict[Provider[Any], list[int]] = {}
        for number in numbers:
            target = self._target(request, self.by_number[number].values[role.name])
            if target:
                by_provider.setdefault(target.provider, []).append(number)

        def load(provider: Provider[Any], chosen: list[int]) -> dict[int, Any]:
            found = {}
            for number, row in self._remaining(chosen).items():
                target = self._target(request, row.values[role.name])
                if target and target.provider.cim_class is provider.cim_class:
                    found[number] = target.row
                elif target:
                    raise CimError(Status.FAILED, f"The class {provider.cim_class.name} changed during the enumeration")
            return found

        return {
            provider: partial(self._chosen_pages, provider, chosen, partial(load, provider))
            for provider, chosen in by_provider.items()
        }

    def _chosen_pages(
        self, provider: Provider[Any], numbers: list[int], load: Callable[[list[int]], Any], after: int | None
    ) -> Iterator[Page]:
        for start in range(0, len(numbers), _ROWS_A_PAGE):
            self._require_current()
            chosen = numbers[start : start + _ROWS_A_PAGE]
            if after is None or chosen[-1] > after:
                yield Page(provider, partial(load, chosen))

    # Writing

    def check_new(self, values: Values) -> None:
        """Refuse an instance that lacks a key, or has the keys of another."""
        for key in self.cim_class.keys.values():
            value = values[key.name]
            if value is None or value != value:  # no path could find a NaN
                raise InvalidError(f"A new {self.cim_class.name} needs a value for its key {key.name}")
        if self._identity(values) in self._by_keys:
            raise AlreadyExistsError(f"There is already a {self.cim_class.name} with these keys")

    async def create(self, request: Request, values: Values) -> StaticRow:
        """`values` are as the request has them: one that is left out takes its default, and a NULL stays NULL."""
        self._keeper.require_writer(request)
        values = self.with_defaults(self._with_own_paths(request, self.typed(values)))
        self.check_new(values)
        row = StaticRow(self._keeper.next_number(), values)
        self._keeper.record(request, self, None, row)
        self.hold(row)
        await self._keeper.saved()
        return row

    async def change(self, request: Request, row: StaticRow, raw: Values, names: Collection[str] | None) -> None:
        """Set the named properties, or else all that are given. One that is named and not given takes its default."""
        self._keeper.require_writer(request)
        given = self.typed(raw)
        if names is None:
            # A client that sends back what it read does not mean to clear what it can't read.
            changes = {name: value for name, value in given.items() if value is not None or self.backed[name]}
        else:
            complete = self.with_defaults(given)
            changes = {name: complete[name] for name in self.typed(dict.fromkeys(names))}
        resolved = self._with_own_paths(request, changes)
        for key in self.cim_class.keys.values():
            allowed = (None, row.values[key.name])
            if resolved.pop(key.name, None) not in allowed and changes[key.name] not in allowed:
                raise InvalidError(f"{key.name} is a key, so it can't be changed")
        changed = StaticRow(row.number, row.values | resolved)
        if changed != row:
            self._keeper.record(request, self, row, changed)
            self._drop(row)
            self.hold(changed)
        await self._keeper.saved()

    async def delete(self, request: Request, row: StaticRow) -> None:
        """Associations that refer to it stay, and lead nowhere."""
        self._keeper.require_writer(request)
        self._keeper.record(request, self, row, None)
        self._drop(row)
        await self._keeper.saved()


def _value(name: str, row: StaticRow) -> Any:
    return row.values[name]
