"""Where a job's daemon listens: in the state folder, which only the server's account can enter."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


def socket_path(runners: os.PathLike[str], job_id: int, attempt: int) -> str:
    """The same for the runner, which binds it, and for any later server. Each attempt has its own."""
    return os.path.join(runners, f"{job_id}.{attempt}.daemon")


@contextmanager
def shortened(path: str) -> Iterator[str]:
    """Another name for the path, since a socket's may have only 107 bytes."""
    folder, name = os.path.split(path)
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)
