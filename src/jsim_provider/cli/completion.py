"""Tab completion: `jsim completion`, and what is offered for each kind of parameter."""

import os
import shlex
from collections.abc import Callable, Iterable
from contextlib import closing

import click
from click.shell_completion import CompletionItem, get_completion_class

from jsim_provider.client import Client
from jsim_provider.client.connection import find_address
from jsim_provider.client.records import UNFINISHED
from jsim_provider.errors import JsimError
from jsim_provider.state_folder import StateFolder

VARIABLE = "_JSIM_COMPLETE"  # set by the shell's script, to `bash_complete` or the like
_ON_UNFINISHED_JOBS = {"cancel", "hold", "release", "suspend", "resume", "move", "priority", "attach", "exec"}
_SILENCE_SECONDS = 2

Source = Callable[[Client, click.Context], Iterable[CompletionItem]]
Completer = Callable[[click.Context, str], list[CompletionItem]]


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script for tab completion: eval "$(jsim completion bash)"."""
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "jsim", VARIABLE).source())


def add_completions(command: click.Command, group: str | None = None) -> None:
    """Left to itself, Click offers nothing for text, and so takes away the file names that a shell would offer."""
    for parameter in command.params:
        completer = _completer(parameter, command.name, group)
        if completer:
            parameter.shell_complete = completer  # type: ignore[method-assign, assignment]
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            add_completions(subcommand, command.name)


def _completer(parameter: click.Parameter, command: str | None, group: str | None) -> Completer | None:
    is_argument = isinstance(parameter, click.Argument)
    names_existing = is_argument and parameter.name in ("name", "names") and command not in ("add", "create")
    if command == "move" and is_argument:  # Click takes every word for one of the IDs
        return _from_server(_job_ids, _queues)
    if parameter.name in ("ids", "job_id", "after"):
        return _from_server(_job_ids)
    if parameter.name in ("queue", "in_queue") or (group == "queue" and names_existing):
        return _from_server(_queues)
    if group == "recur" and names_existing:
        return _from_server(_recurring_jobs)
    if parameter.metavar == "DIR":
        return lambda _, typed: [CompletionItem(typed, type="dir")]
    if parameter.type is click.STRING:
        return lambda _, typed: [CompletionItem(typed, type="file")]
    return None


def _from_server(*sources: Source) -> Completer:
    def complete(context: click.Context, typed: str) -> list[CompletionItem]:
        try:
            address = find_address(StateFolder(context.meta.get("state_dir")))
            with closing(Client(address)) as client:
                client.connection.silence_seconds = _SILENCE_SECONDS
                items = [item for source in sources for item in source(client, context)]
        except (JsimError, OSError):  # a message would land in the middle of the user's line
            return []
        return [_as_a_word(item) for item in items if item.value.startswith(typed)]

    return complete


def _as_a_word(item: CompletionItem) -> CompletionItem:
    """Bash puts a completion on the line as it is, and others chose these names. Zsh and fish quote it."""
    if os.environ[VARIABLE].startswith("bash"):
        return CompletionItem(shlex.quote(item.value))
    return item


def _job_ids(client: Client, context: click.Context) -> Iterable[CompletionItem]:
    states: tuple[str, ...] = ()
    if context.command.name in _ON_UNFINISHED_JOBS:
        states = UNFINISHED
    jobs = client.iter_jobs(owner=client.address.user, states=states, fields=("id", "array_id"))
    ids = dict.fromkeys(each for job in jobs for each in (job.array_id, job.id) if each)
    return map(CompletionItem, ids)


def _queues(client: Client, context: click.Context) -> Iterable[CompletionItem]:
    return [CompletionItem(queue.name) for queue in client.queues()]


def _recurring_jobs(client: Client, context: click.Context) -> Iterable[CompletionItem]:
    return [CompletionItem(each.name) for each in client.recurring_jobs()]
