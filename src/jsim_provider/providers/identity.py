"""The service's methods about who the caller is, and the grid proxy that they delegate."""

from collections.abc import Mapping
from typing import Any

from jsim_provider.cim.provider import Method, Request, Values
from jsim_provider.engine import Engine


class IdentityMethods:
    """GetCaller, and the four methods for grid proxies."""

    def __init__(self, engine: Engine) -> None:
        self._proxies = engine.grid_proxies

    def methods(self) -> Mapping[str, Method[Any]]:
        """By their names in the MOF."""
        return {
            "GetCaller": self._get_caller,
            "RequestGridProxy": self._request,
            "PutGridProxy": self._put,
            "GetGridProxy": self._get,
            "DeleteGridProxy": self._delete,
        }

    async def _get_caller(self, request: Request, row: str, arguments: Values) -> Values:
        return {"Name": request.caller.name, "Role": request.caller.role}

    async def _request(self, request: Request, row: str, arguments: Values) -> Values:
        return {"Request": await self._proxies.request(request.caller)}

    async def _put(self, request: Request, row: str, arguments: Values) -> Values:
        proxy = await self._proxies.put(request.caller, arguments["Chain"])
        return {"Subject": proxy.subject, "ExpiryTime": proxy.expires_at}

    async def _get(self, request: Request, row: str, arguments: Values) -> Values:
        proxy = await self._proxies.describe(request.caller)
        return {"Subject": proxy.subject, "ExpiryTime": proxy.expires_at}

    async def _delete(self, request: Request, row: str, arguments: Values) -> None:
        await self._proxies.remove(request.caller)
