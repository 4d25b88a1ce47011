"""The job daemon."""

from typing import NoReturn

from jsim_provider.backends.local.messages import Launch


class Daemon:
    def __init__(self, launch: Launch) -> None:
        raise OSError(0, "inout, opensession and x11 are not supported")

    def close(self) -> None: ...

    def run(self) -> NoReturn:
        raise NotImplementedError
