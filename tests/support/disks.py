"""A small file system that a test may fill."""

import subprocess
from contextlib import contextmanager, suppress

import pytest

from support import program

FLOOD = "yes | head -c 20000000"  # more than the small disk takes, and harmless on any other


@contextmanager
def small_disk_for(state):
    """Gives the top of a disk of 8 MiB, to which the state folder's path leads."""
    disk = state.with_name("disk")
    disk.mkdir()
    if subprocess.run([program("mount"), "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        (disk / "state").mkdir()
        state.symlink_to(disk / "state")
        yield disk
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def fill(filler):
    """Take all that is left of the small disk."""
    with suppress(OSError):
        filler.write_bytes(bytes(9_000_000))
