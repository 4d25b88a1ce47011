"""What the subcommands share: options, the state folder and the client."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from jsim_provider.cli.printing import complain
from jsim_provider.client import Client
from jsim_provider.client.connection import find_address
from jsim_provider.errors import JsimError
from jsim_provider.state_folder import StateFolder

if TYPE_CHECKING:
    from jsim_provider.config import Config

F = TypeVar("F", bound=Callable[..., Any])


def _remember_state_dir(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value:
        context.meta["state_dir"] = value


def state_dir_option(function: F) -> F:
    """Add --state-dir, whose value `state_folder` finds."""
    help_text = "The state folder. Default: $JSIM_STATE_DIR, or your own."
    option = click.option(
        "--state-dir", metavar="DIR", expose_value=False, is_eager=True, callback=_remember_state_dir, help=help_text
    )
    return option(function)


def command(
    name: str | None = None, parent: Any = click, **settings: Any
) -> Callable[[Callable[..., Any]], click.Command]:
    """A command that takes --state-dir after its name too."""
    return lambda function: parent.command(name, **settings)(state_dir_option(function))


def options(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """One decorator for several, which `--help` lists in this order."""

    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def state_folder() -> StateFolder:
    """The folder that --state-dir or the environment names, or the user's own."""
    return StateFolder(click.get_current_context().meta.get("state_dir"))


def chosen_config(file: Path | None) -> "Config":
    """The settings in this file, or else in the state folder."""
    from jsim_provider.config import folder_config, load_config

    if file:
        return load_config(file)
    return folder_config(state_folder())


def connect() -> Client:
    """A client that is closed when the command ends. Raises NoServerError."""
    return click.get_current_context().with_resource(Client(find_address(state_folder())))


def given(settings: Mapping[str, Any]) -> Any:
    """Only the options that were typed."""
    context = click.get_current_context()
    typed = click.core.ParameterSource.COMMANDLINE
    return {name: value for name, value in settings.items() if context.get_parameter_source(name) is typed}


def for_each(ids: Iterable[str], action: Callable[[str], None]) -> None:
    """One refusal does not keep the others from being tried."""

    def refusals() -> Iterator[JsimError]:
        for each in ids:
            try:
                action(each)
            except JsimError as error:
                yield error

    exit_if_any(refusals())


def exit_if_any(refusals: Iterable[JsimError]) -> None:
    """Print each refusal as it comes, then exit with the highest of their codes."""
    codes = [complain(refusal) for refusal in refusals]
    if codes:
        sys.exit(max(codes))


def shell_words(executable: str | None, arguments: Sequence[str] | None) -> str | None:
    """A command as it would be typed into a shell."""
    import shlex

    return executable and shlex.join([executable, *(arguments or ())])
