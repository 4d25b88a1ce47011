"""Running and looking after the server."""

import os
from pathlib import Path
from typing import Any

import click

from jsim_provider.cli.common import command, connect, given, json_option, state_folder
from jsim_provider.cli.printing import print_fields, print_json, print_json_list, print_table
from jsim_provider.client import NoServerError
from jsim_provider.client.records import Service
from jsim_provider.errors import InvalidError
from jsim_provider.formats.printable import printable
from jsim_provider.formats.units import format_size
from jsim_provider.state_folder import StateFolder


@command()
@click.option("--host", help="Default: 127.0.0.1.")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: 5988. 0 picks a free one.")
@click.option("--tls", is_flag=True, default=None, help="Serve HTTPS, with the site's certificate or a generated one.")
@click.option("--slots", type=click.IntRange(1, 2**31), help="Default: one a core.")
@click.option("--config", "config_file", type=Path, metavar="FILE", help="Default: jsim.toml in the state folder.")
def serve(config_file: Path | None, slots: int | None, **listening: Any) -> None:
    """Serve in the foreground. Running jobs outlive the server."""
    from msgspec.structs import replace

    from jsim_provider.config import folder_config, read_config
    from jsim_provider.server.foreground import serve_in_foreground

    folder = state_folder()
    if config_file:
        config, content = read_config(config_file)
        folder.given_config = config_file, content
    else:
        config = folder_config(folder)
    resources = replace(config.resources, slots=slots or config.resources.slots)
    serve_in_foreground(folder, replace(config, server=replace(config.server, **given(listening)), resources=resources))


@command()
def stop() -> None:
    """Stop the server. Running jobs go on, and the next server adopts them."""
    client = connect()
    folder = state_folder()
    is_local = folder.is_locked() and folder.address() == client.address
    client.stop_server()
    client.close()
    if is_local:
        folder.wait_until_unlocked()


def _gpu_lines(service: Service) -> dict[str, str]:
    lines = {}
    for gpu, job_id, owner in zip(service.gpus or (), service.gpu_jobs or (), service.gpu_owners or (), strict=True):
        lines[f"GPU {gpu}"] = "free"
        if job_id:
            lines[f"GPU {gpu}"] = f"{owner}, job {job_id}"
    return lines


@command()
@json_option
def status(as_json: bool) -> None:
    """Show the server and its resources."""
    client = connect()
    service = client.service()
    if as_json:
        return print_json(service)
    return print_fields(
        {
            "Server": f"{service.description} at {client.address.url}",
            "Slots": f"{service.free_slots} of {service.slots} free",
            "Memory": format_size(service.total_memory),
            "Resources": ", ".join(service.resources) or None,
            **_gpu_lines(service),
            "Started jobs": service.started_jobs,
            "Draining": service.draining,
            "Drained because": service.drain_reason,
            "Time zone": service.time_zone,
        }
    )


@command()
@click.option("--wait", is_flag=True, help="Return once no job is running.")
@click.option("--off", is_flag=True, help="Start jobs again.")
def drain(wait: bool, off: bool) -> None:
    """Start no more jobs, for maintenance. Jobs are still accepted."""
    client = connect()
    client.drain(not off)
    if off or not wait:
        return
    while True:
        running = client.jobs(states=["running"], fields=["id"])
        if not running:
            return
        client.wait(*(job.id for job in running), timeout=5)  # one may be suspended, or wait for a retry


@command()
@click.argument("destination", metavar="DIR")
def backup(destination: str) -> None:
    """Copy the store, the jobs' files and the configuration into a new folder."""
    try:
        connect().back_up(os.path.abspath(destination))
    except NoServerError:
        from jsim_provider.store.backup import back_up

        folder = state_folder()
        if not folder.database.exists():
            raise InvalidError(f"There is no store in {folder.path}") from None
        folder.lock()  # until we exit, so that no server starts and deletes files meanwhile
        back_up(folder, Path(destination).absolute())


@command()
@click.argument("source", metavar="BACKUP")
def restore(source: str) -> None:
    """Make the state folder from a backup. Stop the server first; the next one starts drained."""
    from jsim_provider.store.restore import restore as restore_folder

    folder = state_folder()
    replaced, kept_accounts = restore_folder(StateFolder(os.path.abspath(source)), folder)
    click.echo(printable(f"Restored {folder.path}. Its server will start drained, until `jsim drain --off`."))
    if kept_accounts:
        click.echo("Accounts and tokens stay as they were just before.")
    else:
        click.echo("Accounts and tokens are the backup's, so repeat any `jsim user` change made since.")
    if replaced:
        click.echo(printable(f"What was replaced is in {replaced}."))


@command()
@json_option
def audit(as_json: bool) -> None:
    """List who did what."""
    entries = connect().audit_log()
    if as_json:
        print_json_list(entries)
    else:
        print_table(["TIME", "USER", "ACTION", "TARGET"], entries)
