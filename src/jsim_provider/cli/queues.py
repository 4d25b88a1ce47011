"""`jsim queue`."""

from typing import Any

import click

from jsim_provider.cli.common import command, connect, given, json_option, options
from jsim_provider.cli.parameters import DURATION, SIZE, WORDS, or_none
from jsim_provider.cli.printing import print_fields, print_json, print_json_list, print_table
from jsim_provider.formats.units import format_duration, format_size

_LIMIT = or_none(click.INT)
_settings = options(
    click.argument("name"),
    click.option("--description"),
    click.option("--backend", help="What runs its jobs. Default: local."),
    click.option("-o", "--option", "backend_options", multiple=True, metavar="NAME=VALUE", help="For the backend."),
    click.option("--enabled/--disabled", help="Whether its jobs start."),
    click.option("--accepting/--not-accepting", help="Whether it takes jobs."),
    click.option("--from-service/--not-from-service", help="Whether it takes them from this service."),
    click.option("--max-jobs", type=_LIMIT, help="Limit on unfinished jobs. Each limit takes `none`."),
    click.option("--max-running", type=_LIMIT, help="Limit on jobs at once."),
    click.option("--max-wall-time", type=or_none(DURATION), help="Limit on each job's running time."),
    click.option("--max-cpu-time", type=or_none(DURATION), help="Limit on each job's CPU time."),
    click.option("--priority-high", type=int, help="The most urgent priority. Default: 1."),
    click.option("--priority-low", type=int, help="The least urgent. Default: 100."),
    click.option("--default-priority", type=int, help="A new queue's is 50, or the middle of a range without 50."),
    click.option("--shared-priority", type=_LIMIT, help="The most urgent that overtakes others. Default: the default."),
    click.option("--user-max-running", type=_LIMIT, help="Limit on each user's jobs at once."),
    click.option("--user-max-cpus", type=_LIMIT, help="Limit on the CPUs that they take."),
    click.option("--user-max-gpus", type=_LIMIT, help="Limit on the GPUs that they take."),
    click.option("--user-max-memory", type=or_none(SIZE), help="Limit on the memory that they ask for."),
    click.option("--default-wall-time", type=or_none(DURATION), help="For a job that states none."),
    click.option("--default-cpu-time", type=or_none(DURATION), help="For a job that states none."),
    click.option("--default-memory", type=or_none(SIZE), help="For a job that states none."),
    click.option(
        "--allowed-users", type=or_none(WORDS), help="Whose jobs it takes, such as ada,@lab. `none`: no list."
    ),
)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def queue(context: click.Context, as_json: bool) -> None:
    """List, create, change and delete queues."""
    if context.invoked_subcommand is None:
        context.invoke(list_queues, as_json=as_json)


@command("list", queue)
@json_option
def list_queues(as_json: bool) -> None:
    """List the queues."""
    queues = connect().queues()
    if as_json:
        return print_json_list(queues)
    rows = [
        (q.name, q.backend, q.running, q.waiting, q.max_running or None, q.max_jobs or None, q.status) for q in queues
    ]
    return print_table(["NAME", "BACKEND", "RUNNING", "WAITING", "MAX RUNNING", "MAX JOBS", "STATUS"], rows)


@command("show", queue)
@click.argument("name")
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a queue's settings."""
    found = connect().queue(name)
    if as_json:
        return print_json(found)
    fields = {}
    for field, value in found._asdict().items():
        if value and field.endswith("_time"):
            value = format_duration(value)
        if value and field.endswith("_memory"):
            value = format_size(value)
        fields[field.replace("_", " ").capitalize()] = value
    return print_fields(fields)


@command("create", queue)
@_settings
def create(name: str, **typed: Any) -> None:
    """Create a queue."""
    client = connect()
    settings = given(typed)
    from_service = settings.pop("from_service", True)
    client.create_queue(name, **settings)
    if not from_service:
        client.accept_from_service(name, False)


@command("set", queue)
@_settings
def change(name: str, **typed: Any) -> None:
    """Change a queue's settings."""
    client = connect()
    settings = given(typed)
    from_service = settings.pop("from_service", None)
    client.modify_queue(name, **settings)
    if from_service is not None:
        client.accept_from_service(name, from_service)


@command("rm", queue)
@click.argument("name")
def remove(name: str) -> None:
    """Delete a queue that holds no jobs."""
    connect().delete_queue(name)


@command("forward", queue)
@click.argument("name")
@click.argument("server")
@click.option("--to-queue", metavar="NAME", help="The queue there. Default: default.")
def forward(name: str, server: str, to_queue: str | None) -> None:
    """Hand a queue's jobs to another server, which the configuration names. Repeat it to add more."""
    connect().forward(name, server, to_queue)


@command("unforward", queue)
@click.argument("name")
@click.argument("server", required=False)
def unforward(name: str, server: str | None) -> None:
    """Stop forwarding a queue's jobs to a server, or to any, so that they run here again."""
    connect().stop_forwarding(name, server)


@command("backends", queue)
@json_option
def backends(as_json: bool) -> None:
    """List the backends, and what each can do."""
    found = connect().backends()
    if as_json:
        return print_json_list(found)
    return print_table(
        ["NAME", "DESCRIPTION", "FEATURES"], [(b.name, b.description, ", ".join(b.features)) for b in found]
    )
