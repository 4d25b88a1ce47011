"""The channels to all destinations, and who may have one."""

import logging
import math
import secrets
from typing import get_args

from jsim_provider.engine.access import Caller, Permit, Role
from jsim_provider.engine.accounts import Accounts
from jsim_provider.engine.core import Core
from jsim_provider.engine.delivery.channel import Channel, ChannelRecord, Courier
from jsim_provider.engine.delivery.posting import Poster, check_url, connection_pool
from jsim_provider.engine.updates import Update
from jsim_provider.errors import DeniedError, InvalidError, RefusedError
from jsim_provider.wire.curl import check_ca_file

logger = logging.getLogger(__name__)

_RANKS = {role: rank for rank, role in enumerate(get_args(Role))}


class Outbox:
    """Opens and closes channels, and closes those whose owners lose the right to them."""

    def __init__(self, core: Core, accounts: Accounts) -> None:
        config = core.config.indications
        self._core = core
        self._accounts = accounts
        self._config = config
        if config.ca_file is not None:
            try:
                check_ca_file(config.ca_file)
            except InvalidError as error:
                raise InvalidError(f"indications.ca_file: {error}") from None
        self._pool = connection_pool()
        self._couriers: dict[str, Courier] = {}
        self.channels = {each.id: Channel(core, each) for each in core.store.documents("channel", ChannelRecord)}
        # Each owner's role, as of the last review. None calls for another.
        self._reviewed: dict[str, Role | None] | None = None
        core.events.alarms.append(self._review_owners)

    @property
    def undelivered(self) -> int:
        """How many messages wait, in all channels."""
        return sum(channel.undelivered for channel in self.channels.values())

    def serve(self, kind: str, courier: Courier) -> None:
        """Start to deliver on the channels of one kind. Call it as the server starts."""
        self._couriers[kind] = courier
        for channel in [each for each in self.channels.values() if each.record.kind == kind]:
            self._start(channel)
        self._review_all()

    def may_subscribe(self, name: str, role: Role) -> bool:
        """A gateway always may, for its server's subscribers."""
        return _RANKS[role] >= _RANKS[self._config.least_role] or self._accounts.is_gateway(name)

    def require_subscriber(self, caller: Caller, what: str, owned: int) -> Permit:
        """Whether the caller may have one more destination, filter or subscription than the `owned`."""
        permit = caller.require_account()
        if not self.may_subscribe(caller.name, caller.role):
            raise DeniedError(f"To create a {what} takes the role {self._config.least_role} (indications.least_role)")
        if owned >= self._config.max_per_user:
            raise RefusedError(f"{caller.name} already has {owned} {what}s, the limit in indications.max_per_user")
        return permit

    def open(self, caller: Caller, kind: str, url: str) -> Channel:
        """In the open transaction."""
        owned = sum(each.record.owner == caller.name for each in self.channels.values())
        permit = self.require_subscriber(caller, "destination", owned)
        check_url(url)
        with Update(self._core, permit, "start", f"delivery to {url!r}"):
            channel = Channel(self._core, ChannelRecord(secrets.token_hex(12), kind, url, caller.name, caller.role))
            self.channels[channel.record.id] = channel
            channel.save()
            self._start(channel)
        return channel

    def close(self, permit: Permit, channel: Channel) -> None:
        """In the open transaction. What is undelivered is discarded."""
        with Update(self._core, permit, "end", f"delivery to {channel.record.url!r}"):
            self.channels.pop(channel.record.id).discard()
            self._reviewed = None

    async def stop(self) -> None:
        """As the server stops. What is undelivered stays for the next one."""
        for channel in self.channels.values():
            channel.stop()
        await self._pool.aclose()

    def _start(self, channel: Channel) -> None:
        record = channel.record
        self._reviewed = None
        poster = Poster(self._pool, record.url, self._config.ca_file, self._config.timeout)
        channel.start(self._couriers[record.kind], poster)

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
        if role is None or _RANKS[role] < _RANKS[record.role] or not self.may_subscribe(record.owner, role):
            logger.warning("The destination %s is deleted: %r has lost the right to it", record.url, record.owner)
            self.close(Permit.automatic(record.owner), channel)
            self._couriers[record.kind].revoked(channel)
        elif role != record.role:
            record.role = role
            channel.save()
