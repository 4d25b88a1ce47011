"""How a provider tells of the creation, modification and deletion of its rows."""

from collections.abc import Callable, Iterable
from typing import Any

from jsim_provider.cim.provider import Provider

# A row before and after; None before it existed, or after it was deleted. Rows must not change afterwards.
RowChange = tuple[Any, Any]
# A row as a caller may see it, or None if the caller may not know of it.
SeenBy = Callable[[Any, Any], Any]
Observer = Callable[[Provider[Any], Iterable[RowChange], SeenBy], None]
