"""Servers that run some Python first, to bring about what a test can't ask of the machine."""

import sys

_THEN_THE_COMMAND = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
_FAILING = """
import os, pkgutil
owner = pkgutil.resolve_name({owner!r})
sound = getattr(owner, {name!r})
def faulty(*arguments, **options):
    if os.path.exists({switch!r}):
        raise {error}
    return sound(*arguments, **options)
setattr(owner, {name!r}, faulty)
"""


def after(code):
    """A `prefix` for a Server."""
    return [sys.executable, "-c", f"{code}\n{_THEN_THE_COMMAND}"]


def failing(function, error, switch, first=""):
    """A `prefix` under which the function of that dotted name raises `error` while the file `switch` exists.

    `first` is other code to run.
    """
    owner, _, name = function.rpartition(".")
    return after(first + _FAILING.format(owner=owner, name=name, error=error, switch=str(switch)))
