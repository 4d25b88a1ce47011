"""Errors and notices in the form that Slurm's commands give them."""

import sys

from jsim_provider.errors import InvalidError, JsimError
from jsim_provider.formats.printable import printable

SLURM_VERSION = "22.05.8"  # the one whose output we follow


class UsageError(InvalidError):
    """A mistake in the options of sbatch or srun, which exit with 255 for it."""


class BareError(JsimError):
    """One that Slurm prints without the command's name."""


def say(text: str) -> None:
    """One line on standard error, written whole."""
    sys.stderr.write(f"{printable(text)}\n")


def complain(command: str, text: str) -> None:
    """An error of this command."""
    say(f"{command}: error: {text}")
