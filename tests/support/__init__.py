"""What tests share: real servers, and checks on what they send."""

import os
import shutil
import sys
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def eventually(check, timeout=20):
    """The first true result of `check`."""
    give_up_at = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < give_up_at, f"still {result!r} after {timeout} s"
        time.sleep(0.02)
    return result


def program(name):
    """A system program's path. Skips the test if it is missing."""
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin") or pytest.skip(f"{name} is not installed")


def reference_dir():
    return Path(os.environ.get("JSIM_REFERENCE_DIR") or pytest.skip("JSIM_REFERENCE_DIR is not set"))


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def until_exists(path):
    """A shell command that goes on until the test makes this file."""
    return f"until [ -e '{path}' ]; do sleep 0.02; done"
