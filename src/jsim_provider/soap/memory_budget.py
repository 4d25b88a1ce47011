"""A SOAP message holds its own login, so anyone can have one read. This bounds the memory that they take together."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

from jsim_provider.formats.safe_xml import markup_in
from jsim_provider.soap.faults import FaultError

MAX_UNAUTHENTICATED_BYTES = 256 << 20
_ALWAYS_ADMITTED_BYTES = 128 << 10  # so that large messages can't keep the usual ones out
_NODE_BYTES = 128


class MemoryBudget:
    """The memory that messages take, as text and as a tree, while their senders are not yet authenticated."""

    def __init__(self) -> None:
        self._taken = 0

    @contextmanager
    def metering(self, pieces: AsyncIterator[bytes]) -> Iterator[AsyncIterator[bytes]]:
        """The same pieces. Those that are read within the block count until it ends."""
        own = 0
        is_counting = True

        async def metered() -> AsyncIterator[bytes]:
            nonlocal own
            async for piece in pieces:
                if is_counting:
                    size = len(piece) + _NODE_BYTES * markup_in(piece)
                    own += size
                    self._taken += size
                    if self._taken > MAX_UNAUTHENTICATED_BYTES and own > _ALWAYS_ADMITTED_BYTES:
                        raise FaultError("soap:Server", "Too many large messages are arriving; try again shortly")
                yield piece

        try:
            yield metered()
        finally:
            self._taken -= own
            is_counting = False
