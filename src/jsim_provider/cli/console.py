"""`jsim console`."""

import http.client
import json
from contextlib import closing
from urllib.parse import urlencode

import click

from jsim_provider.cli.common import command, printable, state_folder
from jsim_provider.client.connection import Connection, UnreachableError, find_address
from jsim_provider.errors import DeniedError


class _ConsoleConnection(Connection):
    def sign_in_link(self) -> str:
        address = self.address
        try:
            self._http.request("POST", "/console/link", urlencode({"name": address.user, "password": address.password}))
            answer = json.load(self._http.getresponse())
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise UnreachableError(f"The console at {address.url} did not answer: {error}") from error
        if "errors" in answer:
            raise DeniedError(answer["errors"][""])
        return f"{address.url.removesuffix('/')}{answer['path']}"


@command()
def console() -> None:
    """Print a link that signs you in to the web console.

    It works once, within five minutes.
    """
    # Printed and not opened: other users could read it in the browser's command line, and use it first.
    with closing(_ConsoleConnection(find_address(state_folder()))) as connection:
        click.echo(printable(connection.sign_in_link()))
