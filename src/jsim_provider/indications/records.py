"""Filters, destinations and subscriptions, as they are stored."""

from typing import ClassVar

from msgspec import Struct


class Record(Struct, frozen=True, kw_only=True):
    """What the three have in common. A name is unique among the records of one `kind`."""

    kind: ClassVar[str]
    name: str
    owner: str
    label: str | None = None
    description: str | None = None


class Filter(Record, frozen=True, kw_only=True):
    """A query that says which changes are wanted."""

    kind = "filter"
    query: str
    language: str
    namespaces: tuple[str, ...]  # none stands for all


class Destination(Record, frozen=True, kw_only=True):
    """A listener's address. Its messages wait in the delivery channel that `channel` names."""

    kind = "destination"
    url: str
    persistence: int
    channel: str = ""
    class_name: str = "CIM_ListenerDestinationCIMXML"
    stated_owner: str | None = None  # the Owner property, which only the older handler class has


class Subscription(Record, frozen=True, kw_only=True):
    """Sends what the named filter selects to the named destination."""

    kind = "subscription"
    filter: str
    destination: str
    started_at: float
    state_changed_at: float
    enabled: bool = True
    duration: int | None = None
    info: str | None = None

    @property
    def ends_at(self) -> float:
        """When it expires, which without a duration is never."""
        if self.duration is None:
            return float("inf")
        return self.started_at + self.duration


def subscription_name(filter_name: str, destination_name: str) -> str:
    """The name under which a subscription is stored. The quotes keep different pairs apart."""
    return f"{filter_name!r} to {destination_name!r}"
