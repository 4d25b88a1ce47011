"""Getting files and folders onto the disk. Runners use this, so it imports almost nothing."""

import os


def sync(*paths: str | os.PathLike[str]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
