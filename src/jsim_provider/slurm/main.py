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
    commands, name = os.path.split(os.path.realpath(launcher))
    code = _run(name, sys.argv[1:], StateFolder(os.path.dirname(commands)))
    gc.freeze()  # or the interpreter's exit would look for cycles in every module
    sys.exit(code)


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
