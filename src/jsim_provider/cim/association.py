"""Providers of associations. A row is a pair of rows, one from the provider at each end."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

from jsim_provider.cim.provider import (
    Context,
    Page,
    Provider,
    Reference,
    Request,
    Required,
    Scan,
    Values,
    rows_of,
)
from jsim_provider.errors import InvalidError

Pair = tuple[Any, Any]


class Association(Provider[Pair]):
    """Its registration names the `ends`: each role with its class, the one with fewer instances first.

    As it stands it joins every instance at one end to every one at the other. Override `joins` to
    choose, or `partners` where an end is too large to search.
    """

    role_aliases: ClassVar[Mapping[str, str]] = {}  # in lower case

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        ends: Mapping[str, str] = context.options.get("ends", {})
        roles = {each.name for each in self.cim_class.references}
        if len(ends) != 2 or set(ends) != roles:
            raise InvalidError(f"The `ends` of {self.cim_class.name} must name a class for each of {sorted(roles)}")
        self.roles = tuple(ends)
        self.ends = tuple(context.provider(name) for name in ends.values())

    def joins(self, first: Any, second: Any) -> bool:
        """Whether this association holds between a row of the first end and a row of the second."""
        return True

    def partners(self, request: Request, side: int, row: Any) -> list[Scan]:
        """The rows at the other end that are joined to this row of `ends[side]`."""
        far = self.ends[1 - side]

        def joined() -> Iterator[Any]:
            for other in rows_of(far.scans(request, {})):
                if self.joins(*_pair(side, row, other.row)):
                    yield other.row

        return [far.scan_of(joined)]

    def columns(self) -> Mapping[str, Any]:
        """A reference for each end, and the `values` of its registration."""
        first, second = self.ends
        return {
            self.roles[0]: lambda pair: Reference(first, pair[0]),
            self.roles[1]: lambda pair: Reference(second, pair[1]),
            **self.context.options.get("values", {}),
        }

    def has_role(self, side: int, role: str | None) -> bool:
        """Whether the end goes by this role, or by an alias of it. Every end suits no role."""
        return not role or self.role_aliases.get(role.lower(), role.lower()) == self.roles[side].lower()

    def links(self, request: Request, side: int, row: Any) -> list[Scan]:
        """The instances of this association that have the row at that end."""
        return [partial(self._link_pages, side, row, scan) for scan in self.partners(request, side, row)]

    def _link_pages(self, side: int, row: Any, scan: Scan, after: Any) -> Iterator[Page]:
        def load(page: Page) -> dict[Any, Pair]:
            return {position: _pair(side, row, other) for position, other in page.load().items()}

        return (Page(self, partial(load, page)) for page in scan(after))

    def scans(self, request: Request, required: Required) -> list[Scan]:
        """The links of each instance at the first end."""
        firsts = rows_of(self.ends[0].scans(request, {}))
        return [scan for first in firsts for scan in self.links(request, 0, first.row)]

    def get(self, request: Request, keys: Values) -> Iterable[Pair]:
        """The links of the instance at the second end, which has the fewer."""
        second: Reference = keys[self.roles[1]]
        if second.provider is not self.ends[1]:
            return ()
        return (link.row for link in rows_of(self.links(request, 1, second.row)))


def _pair(side: int, row: Any, other: Any) -> Pair:
    if side == 0:
        return row, other
    return other, row
