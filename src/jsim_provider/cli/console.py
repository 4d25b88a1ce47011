"""`jsim console`."""

import json
from urllib.parse import urlencode

import click

from jsim_provider.cli.common import command, connect
from jsim_provider.client import UnreachableError
from jsim_provider.errors import DeniedError
from jsim_provider.formats.printable import printable

_FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@command()
def console() -> None:
    """Print a link that signs you in to the web console.

    It works once, within five minutes.
    """
    client = connect()
    address = client.address
    if client.connection.certificate:
        raise DeniedError("The console takes a token or a password, and you have signed in with a grid proxy")
    form = urlencode({"name": address.user, "password": address.password}).encode()
    try:
        answer = json.loads(client.connection.request("POST", "/console/link", form, _FORM).read())
    except ValueError as error:
        raise UnreachableError(f"The console at {address.url} did not answer: {error}") from error
    if "errors" in answer:
        raise DeniedError(answer["errors"][""])
    # Printed and not opened: other users could read it in the browser's command line, and use it first.
    click.echo(printable(f"{client.connection.base_url}{answer['path']}"))
