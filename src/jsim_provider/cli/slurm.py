"""`jsim slurm env`."""

import shlex
import sys

import click

from jsim_provider.cli.common import command, state_folder
from jsim_provider.formats.slurm_commands import COMMANDS
from jsim_provider.state_folder import write_private

# With -E, a job that loads another Python's modules and sets PYTHONPATH or PYTHONHOME can still use these.
_LAUNCHER = """#!{interpreter} -E
from jsim_provider.slurm.main import main

main(__file__)
"""


@click.group()
def slurm() -> None:
    """Use Slurm's commands with jsim."""


@command("env", slurm)
def env() -> None:
    """Print the shell line that puts sbatch, squeue and the rest first on the PATH: eval "$(jsim slurm env)"."""
    folder = state_folder()
    folder.create()
    folder.slurm_commands.mkdir(mode=0o700, exist_ok=True)
    launcher = _LAUNCHER.format(interpreter=_interpreter()).encode(errors="surrogateescape")
    for name in COMMANDS:
        write_private(folder.slurm_commands / name, launcher, mode=0o700)
    click.echo(f'export PATH={shlex.quote(str(folder.slurm_commands))}:"$PATH"')


def _interpreter() -> str:
    """The kernel ends an interpreter's path at a space, whatever the quoting."""
    if " " in sys.executable:
        return f"/usr/bin/env -S {shlex.quote(sys.executable)}"
    return sys.executable
