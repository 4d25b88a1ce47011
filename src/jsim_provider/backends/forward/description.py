"""What a server says of itself to those that cooperate with it."""

from msgspec import Struct

from jsim_provider.batch.matching import HostFacts


class Description(Struct, frozen=True):
    """It holds only what every viewer there may know."""

    identities: tuple[str, ...]  # that its jobs' URIs have, oldest first
    host: HostFacts | None
    local_queues: tuple[str, ...]  # those whose jobs run on that host
