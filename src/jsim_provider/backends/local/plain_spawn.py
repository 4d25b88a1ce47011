"""Starting a program that needs nothing done between fork and exec, with less work than Popen does."""

import errno
import os
import signal

_NULL = os.open(os.devnull, os.O_RDWR)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def _found(program: bytes, search_path: bytes) -> bytes:
    if b"/" in program:
        return program
    candidates = [os.path.join(folder, program) for folder in search_path.split(b":")]
    for path in candidates:
        if os.access(path, os.X_OK) and os.path.isfile(path):
            return path
    number = errno.EACCES if any(map(os.path.exists, candidates)) else errno.ENOENT
    raise OSError(number, os.strerror(number))


def spawn(argv: list[bytes], environment: dict[bytes, bytes], directory: bytes, stdout: int, stderr: int) -> int:
    """Its process ID. The runner's own descriptors must all close on exec."""
    os.chdir(directory)
    try:
        return os.posix_spawn(
            _found(argv[0], environment[b"PATH"]),
            argv,
            environment,
            file_actions=[
                (os.POSIX_SPAWN_DUP2, _NULL, 0),
                (os.POSIX_SPAWN_DUP2, stdout, 1),
                (os.POSIX_SPAWN_DUP2, stderr, 2),
            ],
            setsid=True,
            setsigdef=_IGNORED_BY_PYTHON,
        )
    finally:
        os.chdir("/")  # or an idle runner would keep a file system from being unmounted
