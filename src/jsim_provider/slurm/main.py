"""The entry point of the commands that `jsim slurm env` writes. They do without Click, to start sooner."""

import gc
import os
import signal
import sys
from importlib import import_module

from jsim_provider.errors import JsimError, described
from jsim_provider.slurm.reporting import SLURM_VERSION, BareError, UsageError, complain, say
from jsim_provider.state_folder import StateFolder


def main(launcher: str) -> None:
    """Run the command that this file is named for, with the server of the state folder that holds it, and exit."""
    _fill_closed_streams()
    _undo_locale_coercion()
    commands, name = os.path.split(os.path.realpath(launcher))
    code = _run(name, sys.argv[1:], StateFolder(os.path.dirname(commands)))
    gc.freeze()  # or the interpreter's exit would look for cycles in every module
    sys.exit(code)


def _fill_closed_streams() -> None:
    """Or the next socket or file that we open would be taken for one of them."""
    descriptor = os.open(os.devnull, os.O_RDWR)
    while descriptor <= 2:
        os.set_inheritable(descriptor, True)
        descriptor = os.open(os.devnull, os.O_RDWR)
    os.close(descriptor)


def _undo_locale_coercion() -> None:
    """In the C locale Python sets LC_CTYPE for itself (PEP 538), which jobs and tasks must not inherit."""
    with open("/proc/self/environ", "rb") as file:
        given = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
    os.environb.pop(b"LC_CTYPE", None)
    if b"LC_CTYPE" in given:
        os.environb[b"LC_CTYPE"] = given[b"LC_CTYPE"]


def _run(name: str, words: list[str], folder: StateFolder) -> int:
    if words in (["-V"], ["--version"]):
        print(f"slurm {SLURM_VERSION}")
        return 0
    try:
        code: int = import_module(f"jsim_provider.slurm.{name}").main(words, folder)
        print(end="", flush=True)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as in `squeue | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 128 + signal.SIGPIPE
    except BareError as error:
        say(str(error))
        return 1
    except UsageError as error:
        complain(name, str(error))
        return 255
    except (JsimError, OSError) as error:
        complain(name, described(error))
        return 1
    return code
