"""Accounts that sign in with an issued token."""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

from jsim_provider.cim.provider import Method, Request, Values
from jsim_provider.engine import Caller
from jsim_provider.providers.base import EngineProvider


class AccountProvider(EngineProvider[Caller]):
    """JSIM_Account. A row is the Caller that the account signs in as."""

    writable = frozenset({"Role"})

    def rows(self, request: Request) -> Iterable[Caller]:
        """Those that the caller may know of."""
        return self.engine.accounts.all(request.caller)

    def get(self, request: Request, keys: Values) -> Iterable[Caller]:
        """By name, without listing the others."""
        return filter(None, [self.engine.accounts.find(request.caller, keys["Name"])])

    def columns(self) -> Mapping[str, Any]:
        """A token is never shown."""
        return {"Name": attrgetter("name"), "ElementName": attrgetter("name"), "Role": attrgetter("role")}

    def methods(self) -> Mapping[str, Method[Caller]]:
        """IssueToken, whose token replaces the account's last."""
        return {"IssueToken": self._issue_token}

    async def modify(self, request: Request, row: Caller, changes: Values) -> None:
        """A NULL role is the least one, viewer."""
        await self.engine.accounts.set_role(request.caller, row.name, changes["Role"] or "viewer")

    async def delete(self, request: Request, row: Caller) -> None:
        """The account's token stops working at once."""
        await self.engine.accounts.remove(request.caller, row.name)

    async def _issue_token(self, request: Request, row: Caller, arguments: Values) -> Values:
        return {"Token": await self.engine.accounts.issue_token(request.caller, row.name)}
