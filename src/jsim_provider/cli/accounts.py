"""`jsim user`, `login`, `logout` and `env`."""

import getpass
import os
import shlex
import sys

import click

from jsim_provider.cli.common import command, connect, json_option, state_folder
from jsim_provider.cli.printing import print_json_list, print_table
from jsim_provider.client import Address, Client, grid_address
from jsim_provider.state_folder import SavedAddress

_ROLE = click.Choice(["viewer", "user", "administrator"])


@click.group()
def user() -> None:
    """Manage accounts and their roles."""


@command("list", user)
@json_option
def list_accounts(as_json: bool) -> None:
    """List the accounts."""
    accounts = connect().accounts()
    if as_json:
        print_json_list(accounts)
    else:
        print_table(["NAME", "ROLE"], accounts)


@command("add", user)
@click.argument("name")
@click.option("--role", type=_ROLE, default="viewer", show_default=True)
def add(name: str, role: str) -> None:
    """Add an account, and print its token. For a role that submits, NAME is a Unix account."""
    click.echo(connect().add_account(name, role))


@command("token", user)
@click.argument("name")
def token(name: str) -> None:
    """Print a new token. The old one stops working."""
    click.echo(connect().issue_token(name))


@command("set", user)
@click.argument("name")
@click.option("--role", type=_ROLE, required=True)
def change(name: str, role: str) -> None:
    """Change the role of an account or a Unix user, however they sign in."""
    connect().set_role(name, role)


@command("rm", user)
@click.argument("name")
def remove(name: str) -> None:
    """Shut a name out, its Unix password too, until it is added again. Its jobs stay."""
    connect().remove_account(name)


@command()
@click.argument("url")
@click.option("--user", "name", help="Default: your Unix name.")
@click.option("--ca-file", type=click.Path(exists=True, dir_okay=False), help="The certificate to trust.")
@click.option("--grid-proxy", is_flag=True, help="Sign in with the proxy that grid-proxy-init made, not a password.")
def login(url: str, name: str | None, ca_file: str | None, grid_proxy: bool) -> None:
    """Use a server that someone else runs.

    Asks for your token or password, or reads it from a pipe, and keeps it in your state folder.
    """
    ca_file = ca_file and os.path.abspath(ca_file)
    if grid_proxy:
        if name:
            raise click.UsageError("With --grid-proxy, the server's grid-mapfile names the user")
        state_folder().save_login(grid_address(url, ca_file=ca_file))
        return
    if sys.stdin.isatty():
        secret = getpass.getpass("Token or password: ")
    else:
        secret = sys.stdin.readline().rstrip("\r\n")
    address = Address(url, name or getpass.getuser(), secret, ca_file)
    with Client(address) as client:
        client.service()
        listener = client.connection.listener()
    state_folder().save_login(address, listener)


@command()
def logout() -> None:
    """Forget the saved login."""
    state_folder().save_login(None)


@command()
def env() -> None:
    """Print the shell lines that point pywbemcli at the server: eval "$(jsim env)"."""
    client = connect()
    address = client.address
    if isinstance(address, SavedAddress):
        client.connection.identify()
    variables = {
        "SERVER": address.url,
        "USER": address.user,
        "PASSWORD": address.password,
        "CA_CERTS": address.ca_file,
    }
    certificate = client.connection.certificate
    if certificate:  # given a user, pywbemcli would ask for a password
        variables |= {"USER": None, "CERTFILE": certificate, "KEYFILE": certificate}
    for name, value in variables.items():
        if value:
            click.echo(f"export PYWBEMCLI_{name}={shlex.quote(value)}")
    if address.ca_file and os.environ.keys() & {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}:
        # pywbem lets these two overrule the CA file that it is given.
        click.echo('pywbemcli() { env -u REQUESTS_CA_BUNDLE -u CURL_CA_BUNDLE pywbemcli "$@"; }')
