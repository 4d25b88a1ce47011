"""Real Unix accounts, for tests of a server that root runs."""

import fcntl
import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from support import program


class UnixAccount(NamedTuple):
    name: str
    password: str
    uid: int
    home: Path


def administer(tool, *arguments, **options):
    """One at a time, for parallel tests would find /etc/passwd locked."""
    with open("/etc/login.defs") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        subprocess.run([program(tool), *arguments], check=True, capture_output=True, text=True, **options)


@contextmanager
def unix_account(*groups):
    if os.geteuid() != 0:
        pytest.skip("making Unix accounts needs root")
    name, password, home = f"jsim{secrets.token_hex(4)}", secrets.token_urlsafe(), tempfile.mkdtemp(prefix="jsim-home-")
    administer("useradd", "--no-create-home", "--home-dir", home, "--groups", ",".join(groups), name)
    try:
        administer("chpasswd", input=f"{name}:{password}\n")
        shutil.chown(home, name, name)
        yield UnixAccount(name, password, pwd.getpwnam(name).pw_uid, Path(home))
    finally:
        administer("userdel", "--force", name)
        shutil.rmtree(home)
