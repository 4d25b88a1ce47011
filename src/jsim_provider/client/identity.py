"""The client's calls about who it is, and the grid proxy that it delegates."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from jsim_provider.client.calls import SERVICE, Calls
from jsim_provider.client.connection import Connection
from jsim_provider.client.proxy_file import require_valid, usual_proxy_file
from jsim_provider.client.records import Text
from jsim_provider.client.translation import time_of
from jsim_provider.errors import InvalidError
from jsim_provider.state_folder import Address, SavedAddress

DELEGATED_SECONDS = 12 * 3600


class GridProxy(NamedTuple):
    """Whom a delegated proxy stands for, and until when."""

    subject: str
    expires_at: datetime


def _proxy_from(outputs: dict[str, Any]) -> GridProxy:
    return GridProxy(outputs["Subject"], time_of(outputs["ExpiryTime"]))


def _valid_file(file: Text | None) -> str:
    path = usual_proxy_file()
    if file is not None:
        path = os.path.abspath(os.fsdecode(file))
    require_valid(path)
    return path


def grid_address(url: str, file: Text | None = None, ca_file: str | None = None) -> Address:
    """An address that signs in with a grid proxy, by default the usual one. Asks the server which user that is."""
    path = _valid_file(file)

    def address_of(user: str) -> Address:
        address = SavedAddress(url, user, "", ca_file)
        address.certificate = path
        return address

    connection = Connection(address_of(""))
    try:
        return address_of(connection.invoke(SERVICE, "GetCaller")["Name"])
    finally:
        connection.close()


class IdentityCalls(Calls):
    """The proxy is for the GridFTP transfers of all your jobs on this server."""

    def delegate_grid_proxy(self, file: Text | None = None, lifetime: float = DELEGATED_SECONDS) -> GridProxy:
        """Sign a limited proxy for the server, which lasts so many seconds or as long as yours. No key is sent."""
        from jsim_provider.formats.proxy_certificates import limited_proxy

        if not lifetime >= 1:
            raise InvalidError("A delegated proxy must last at least a second")
        credential = Path(_valid_file(file or self.connection.certificate)).read_bytes()
        request = self.connection.invoke(SERVICE, "RequestGridProxy")["Request"]
        chain = limited_proxy(credential, request.encode(), lifetime)
        return _proxy_from(self.connection.invoke(SERVICE, "PutGridProxy", Chain=chain.decode()))

    def grid_proxy(self) -> GridProxy:
        """The one that you have delegated. Raises NotFoundError."""
        return _proxy_from(self.connection.invoke(SERVICE, "GetGridProxy"))

    def delete_grid_proxy(self) -> None:
        """Take it back."""
        self.connection.invoke(SERVICE, "DeleteGridProxy")
