"""Opening the files of a job that is about to start, and saying why one did not."""

import errno
import os

from jsim_provider.runner.messages import Launch


def open_stream(path: bytes, number: int, *, continues: bool, shares: bool) -> int:
    """Without waiting for the other end of a pipe, which would hold up the runner.

    A file that it `shares` is written at its end, so that nothing that another writer adds is overwritten.
    """
    flags = os.O_RDONLY
    if number:
        flags = os.O_WRONLY | os.O_CREAT
        if not continues:
            flags |= os.O_TRUNC
        if shares:
            flags |= os.O_APPEND
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    os.set_blocking(descriptor, True)
    if number and continues and os.path.isfile(path):
        os.lseek(descriptor, 0, os.SEEK_END)
    return descriptor


def why_it_did_not_start(launch: Launch, error: OSError) -> str:
    """Words for the job's owner, which name the file or folder that is to blame."""
    directory = launch["directory"]
    if error.filename == directory:
        return f"working directory {directory.decode(errors='replace')}: {error.strerror}"
    program = launch["argv"][0]
    problem = f"{program.decode(errors='replace')}: {error.strerror}"
    if error.errno == errno.ENOENT and b"/" in program and os.path.isfile(os.path.join(directory, program)):
        problem += ". The file is there, so its interpreter is missing, or its #! line ends in CRLF"
    return problem
