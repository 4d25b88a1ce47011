"""The channels to all destinations, and who may have one."""

import logging
import math
import secrets
import ssl
from functools import cache
from typing import get_args

from jsim_provider.engine.access import Caller, Role
from jsim_provider.engine.delivery.channel import Channel, ChannelRecord, Courier
from jsim_provider.engine.delivery.posting import Poster, check_url
from jsim_provider.engine.engine import Engine
from jsim_provider.errors import DeniedError, InvalidError, RefusedError

logger = logging.getLogger(__name__)

_RANKS = {role: rank for rank, role in enumerate(get_args(Role))}


class Outbox:
    def __init__(self, engine: Engine) -> None:
        self._core = core = engine.core
        self._accounts = engine.accounts
        self._config = config = core.config.indications
        self._trust = cache(lambda: ssl.create_default_context(cafile=config.ca_file))
        if config.ca_file is not None:
            try:
                self._trust()
            except OSError as error:
                raise InvalidError(f"indications.ca_file: {config.ca_file} can't be used: {error.strerror}") from None
        self._couriers: dict[str, Courier] = {}
        self.channels = {each.id: Channel(core, each) for each in core.store.documents("channel", ChannelRecord)}
        # Each owner's role, as of the last review. None calls for another.
        self._reviewed: dict[str, Role | None] | None = None
        core.alarms.append(self._review_owners)

    @property
    def undelivered(self) -> int:
        return sum(channel.undelivered for channel in self.channels.values())

    def serve(self, kind: str, courier: Courier) -> None:
        """Start to deliver on the channels of one kind. Call it as the server starts."""
        self._couriers[kind] = courier
        for channel in [each for each in self.channels.values() if each.record.kind == kind]:
            self._start(channel)
        self._review_all()

    def require_subscriber(self, caller: Caller, what: str, owned: int) -> None:
        """Whether the caller may have one more destination, filter or subscription than the `owned`."""
        caller.require_account()
        if _RANKS[caller.role] < _RANKS[self._config.least_role]:
            raise DeniedError(f"To create a {what} takes the role {self._config.least_role} (indications.least_role)")
        if owned >= self._config.max_per_user:
            raise RefusedError(f"{caller.name} already has {owned} {what}s, the limit in indications.max_per_user")
        self._core.journal.require_writable()

    def open(self, caller: Caller, kind: str, url: str) -> Channel:
        """In the open transaction."""
        owned = sum(each.record.owner == caller.name for each in self.channels.values())
        self.require_subscriber(caller, "destination", owned)
        check_url(url)
        record = ChannelRecord(secrets.token_hex(12), kind, url, caller.name, caller.role)
        channel = self.channels[record.id] = Channel(self._core, record)
        channel.save()
        self._start(channel)
        self._core.journal.audit(caller.name, "start", f"delivery to {url!r}")
        return channel

    def close(self, channel: Channel, by: str) -> None:
        """In the open transaction. What is undelivered is discarded."""
        self.channels.pop(channel.record.id).discard()
        self._reviewed = None
        self._core.journal.audit(by, "end", f"delivery to {channel.record.url!r}")

    def stop(self) -> None:
        for channel in self.channels.values():
            channel.stop()

    def _start(self, channel: Channel) -> None:
        record, self._reviewed = channel.record, None
        channel.start(self._couriers[record.kind], Poster(record.url, self._trust, self._config.timeout))

    def _review_owners(self, now: float) -> float:
        """Before every commit, so also in the one that removes an account or changes its role."""
        role_of = self._accounts.role_of
        if self._reviewed is None or any(role_of(owner) != role for owner, role in self._reviewed.items()):
            self._review_all()
        return math.inf

    def _review_all(self) -> None:
        served = [each for each in self.channels.values() if each.record.kind in self._couriers]
        owners = {each.record.owner for each in served}
        self._reviewed = roles = {owner: self._accounts.role_of(owner) for owner in owners}
        for channel in served:
            self._review(channel, roles[channel.record.owner])

    def _review(self, channel: Channel, role: Role | None) -> None:
        record = channel.record
        if role is None or _RANKS[role] < max(_RANKS[record.role], _RANKS[self._config.least_role]):
            logger.warning("The destination %s is deleted: %r has lost the right to it", record.url, record.owner)
            self.close(channel, record.owner)
            self._couriers[record.kind].revoked(channel)
        elif role != record.role:
            record.role = role
            channel.save()
