"""`jsim grid-proxy`."""

import click

from jsim_provider.cli.common import command, connect, json_option
from jsim_provider.cli.parameters import DURATION
from jsim_provider.cli.printing import print_fields, print_json
from jsim_provider.client.identity import DELEGATED_SECONDS, GridProxy


@click.group("grid-proxy")
def grid_proxy() -> None:
    """Delegate a grid proxy to your jobs, for GridFTP."""


def _print(proxy: GridProxy) -> None:
    print_fields({"Subject": proxy.subject, "Expires": proxy.expires_at})


@command("delegate", grid_proxy)
@click.option("--lifetime", type=DURATION, help="Default: 12h. It ends with your own proxy at the latest.")
def delegate(lifetime: float | None) -> None:
    """Sign a limited proxy for the server with yours. It replaces any earlier one, also for started jobs."""
    if lifetime is None:
        lifetime = DELEGATED_SECONDS
    _print(connect().delegate_grid_proxy(lifetime=lifetime))


@command("show", grid_proxy)
@json_option
def show(as_json: bool) -> None:
    """Say whom your delegated proxy stands for, and until when."""
    proxy = connect().grid_proxy()
    if as_json:
        print_json(proxy)
    else:
        _print(proxy)


@command("rm", grid_proxy)
def remove() -> None:
    """Delete your delegated proxy."""
    connect().delete_grid_proxy()
