"""What the subcommands share: the state folder, the client, and printing."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

import click

from jsim_provider.client import Client
from jsim_provider.client.connection import find_address
from jsim_provider.errors import JsimError
from jsim_provider.state_folder import StateFolder

F = TypeVar("F", bound=Callable[..., Any])


def _remember_state_dir(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value:
        context.meta["state_dir"] = value


def state_dir_option(function: F) -> F:
    help_text = "The state folder. Default: $JSIM_STATE_DIR, or your own."
    option = click.option(
        "--state-dir", metavar="DIR", expose_value=False, callback=_remember_state_dir, help=help_text
    )
    return option(function)


def command(
    name: str | None = None, parent: Any = click, **settings: Any
) -> Callable[[Callable[..., Any]], click.Command]:
    """A command that takes --state-dir after its name too."""
    return lambda function: parent.command(name, **settings)(state_dir_option(function))


def options(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def state_folder() -> StateFolder:
    return StateFolder(click.get_current_context().meta.get("state_dir"))


def connect() -> Client:
    return click.get_current_context().with_resource(Client(find_address(state_folder())))


def given(settings: Mapping[str, Any]) -> Any:
    """Only the options that were typed."""
    context = click.get_current_context()
    typed = click.core.ParameterSource.COMMANDLINE
    return {name: value for name, value in settings.items() if context.get_parameter_source(name) is typed}


def for_each(ids: Iterable[str], action: Callable[[str], None]) -> None:
    """One refusal does not keep the others from being tried."""
    failed = False
    for each in ids:
        try:
            action(each)
        except JsimError as error:
            failed = True
            click.echo(f"jsim: {printable(str(error))}", err=True)
    if failed:
        sys.exit(1)


def _escaped(character: str) -> str:
    return f"\\x{ord(character) - 0xDC00:02x}" if "\udc80" <= character <= "\udcff" else ascii(character)[1:-1]


def printable(text: str) -> str:
    """Users' text with nothing in it that a terminal would obey."""
    return text if text.isprintable() else "".join(each if each.isprintable() else _escaped(each) for each in text)


def cell(value: object) -> str:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, list):
        return ", ".join(map(cell, value)) or "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    return "-" if value is None else str(value)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(headings), *(list(map(cell, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "".join(f"{{:{width + 2}}}" for width in widths[:-1]) + "{}"
    click.echo("\n".join([layout.format(*line) for line in lines]))


def print_fields(fields: Mapping[str, object]) -> None:
    """Those that have a value, one a line."""
    width = max(map(len, fields)) + 2
    click.echo("\n".join(f"{f'{name}:':{width}}{cell(value)}" for name, value in fields.items() if value is not None))


def print_json(content: Any) -> None:
    """A record, or a list of them."""
    plain = [each._asdict() for each in content] if isinstance(content, list) else content._asdict()
    click.echo(json.dumps(plain, default=datetime.isoformat))


def shell_words(executable: str | None, arguments: Sequence[str] | None) -> str | None:
    import shlex

    return executable and shlex.join([executable, *(arguments or ())])


def submitter_environment() -> dict[str, str]:
    """Without the credentials that reach this server, and without what describes a job that we may be running in."""
    withheld = re.compile(r"(JSIM|PYWBEMCLI)_(PASSWORD|USER|URL|SERVER)|JSIM_(ARRAY_ID|ARRAY_INDEX|SSH_MARK)")
    return {name: value for name, value in os.environ.items() if name and not withheld.fullmatch(name)}
