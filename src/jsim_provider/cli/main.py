"""The command's entry point. A subcommand's module is imported only when it is used."""

import gc
import sys
from importlib import import_module

import click

from jsim_provider import __version__
from jsim_provider.cli.common import state_dir_option
from jsim_provider.cli.printing import complain
from jsim_provider.errors import JsimError

_MODULES = {
    "submitting": "submit run",
    "documents": "validate jsdl",
    "transfers": "fetch stage-out",
    "listing": "jobs",
    "watching": "show why logs",
    "wait": "wait",
    "usage": "usage",
    "revising": "rerun modify",
    "controlling": "cancel hold release suspend resume move priority rm",
    "interactive": "attach exec",
    "confinement": "checkpoint doctor migrate",
    "queues": "queue",
    "recurring": "recur",
    "accounts": "user login logout env",
    "grid_proxy": "grid-proxy",
    "serving": "serve stop status drain backup restore audit",
    "console": "console",
    "slurm": "slurm",
    "cmpi": "cmpi",
    "exporting": "export",
    "completion": "completion",
}
_COMMANDS = {command: module for module, commands in _MODULES.items() for command in commands.split()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"jsim_provider.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        if ctx.resilient_parsing:  # the shell asks for completions
            from jsim_provider.cli.completion import add_completions

            add_completions(command)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would exit with 1, which tells of a failed job
            sys.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="jsim")
@state_dir_option
def jsim() -> None:
    """A batch service that any CIM/WBEM client can watch and control."""


def main() -> None:
    """Run the command line. A refusal becomes one line on standard error, and an exit code."""
    try:
        jsim(prog_name="jsim")
    except (JsimError, OSError) as error:
        sys.exit(complain(error))
    finally:
        gc.freeze()  # or the interpreter's exit would look for cycles in every module
