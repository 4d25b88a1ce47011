"""`jsim doctor`, `jsim checkpoint` and `jsim migrate`."""

import click

from jsim_provider.cli.common import command, connect, for_each, json_option, state_folder
from jsim_provider.cli.printing import print_json_list, print_table
from jsim_provider.cli.selecting import Selection, selects_jobs
from jsim_provider.client import NoServerError


@command()
@json_option
def doctor(as_json: bool) -> None:
    """List what this host can do for jobs, and how to get the rest.

    Asks the server. Without one, it shows what a server that you started could do.
    """
    try:
        found = connect().capabilities()
    except NoServerError:
        from jsim_provider.backends.local.capabilities import Capabilities
        from jsim_provider.client.records import Capability
        from jsim_provider.config import folder_config

        found = [Capability(*each) for each in Capabilities(folder_config(state_folder()).confinement)]
    if as_json:
        print_json_list(found)
    else:
        print_table(("CAPABILITY", "AVAILABLE", "DETAIL", "REMEDY"), found)


@command()
@selects_jobs(asks=True)
def checkpoint(selection: Selection) -> None:
    """Save the state of running jobs. They go on, and return to it after a crash."""
    client = connect()
    ids = selection.chosen_ids(client, "Take a checkpoint of", ["running"])
    for_each(ids, lambda each: click.echo(f"Job {each}: checkpoint {client.checkpoint(each)} is on disk"))


@command()
@selects_jobs(asks=True)
@click.argument("site")
def migrate(selection: Selection, site: str) -> None:
    """Move running jobs to another site of their queue, where they go on from a checkpoint."""
    client = connect()
    for_each(selection.chosen_ids(client, "Migrate", ["running"]), lambda each: client.migrate(each, site))
