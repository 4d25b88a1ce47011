"""CI runs each test once, whichever tier it is in."""

import re
import shlex
import subprocess
from collections import Counter

from support import ROOT, program


def files_below(path):
    place = ROOT / path
    assert place.exists(), f"the Makefile names {path}"
    if place.is_file():
        return {place}
    return set(place.rglob("test_*.py"))


def files_run_by(target):
    """Those that the target's pytest command names, less those that it ignores."""
    commands = subprocess.check_output([program("make"), "--dry-run", target], cwd=ROOT, text=True)
    named = set()
    ignored = set()
    for command in re.findall(r"/pytest (.*)", commands):
        for argument in shlex.split(command):
            if argument.startswith("--ignore="):
                ignored |= files_below(argument.removeprefix("--ignore="))
            elif argument.startswith("tests"):
                named |= files_below(argument)
    return named - ignored


def test_every_test_file_is_in_exactly_one_tier_that_ci_runs():
    targets = re.findall(r"^make (test[\w-]*)", (ROOT / ".ci/run").read_text(), re.MULTILINE)
    runs = Counter(file for target in targets for file in files_run_by(target))
    assert {file: runs[file] for file in files_below("tests") if runs[file] != 1} == {}
