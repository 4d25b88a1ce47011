"""The standard streams of a step's tasks.

A task gets a file or a stream of srun's as it is, unless its lines must be labelled or kept apart from other tasks'.
"""

import os
import selectors
from collections.abc import Mapping
from contextlib import suppress
from threading import Thread

from jsim_provider.errors import RefusedError
from jsim_provider.languages.sbatch.file_names import filled
from jsim_provider.slurm.command_line import Values

_PIECE_BYTES = 1 << 16
_STREAMS = {"input": "stdin", "output": "stdout", "error": "stderr"}


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


class _Relay:
    """Copies one stream of one task."""

    def __init__(self, target: int, label: bytes, is_unbuffered: bool) -> None:
        self._target = target
        self._label = label
        self._is_unbuffered = is_unbuffered
        self._unfinished_line = b""

    def copy(self, data: bytes) -> None:
        data = self._unfinished_line + data
        end = data.rfind(b"\n") + 1
        if self._is_unbuffered or len(data) - end >= _PIECE_BYTES:
            end = len(data)
        self._unfinished_line = data[end:]
        self._write(data[:end])

    def finish(self) -> None:
        self._write(self._unfinished_line)

    def _write(self, data: bytes) -> None:
        if data and self._label:
            data = self._label + data.removesuffix(b"\n").replace(b"\n", b"\n" + self._label) + b"\n"
        _write_all(self._target, data)


class Streams:
    """Ask for each task's, then `start`, and `finish` once the tasks have ended."""

    def __init__(self, options: Values, tasks: int, name_fields: Mapping[str, int | str]) -> None:
        """`name_fields` fill in the patterns of files' names."""
        self._options = options
        self._tasks = tasks
        self._name_fields = name_fields
        self._files: dict[tuple[str, bool], int] = {}
        self._tasks_ends: list[int] = []
        self._readers: dict[int, list[int]] = {}  # of each input that several tasks get a copy of
        self._outputs = selectors.DefaultSelector()
        self._copier = Thread(target=self._copy_output)
        self._finishing, self._finish = os.pipe()

    def of_task(self, rank: int) -> tuple[int, int, int]:
        """The descriptors for its input, output and error. Raises RefusedError if a file can't be opened."""
        error = "error"
        if "error" not in self._options and "output" in self._options:
            error = "output"
        return (
            self._input(rank),
            self._relayed(self._place("output", 1, rank), rank),
            self._relayed(self._place(error, 2, rank), rank),
        )

    def _place(self, option: str, ours: int, rank: int) -> int:
        """The option names a file, or the tasks that get our own stream: all, none, or the one of a rank."""
        wanted: str = self._options.get(option, "all")
        if wanted.lower() == "all" or wanted == str(rank):
            return ours
        path = os.devnull
        if wanted.lower() != "none" and not (wanted.isdecimal() and int(wanted) < self._tasks):
            path = filled(wanted, {**self._name_fields, "t": rank})
        flags = os.O_RDONLY
        if ours:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        if ours and not self._options.get("open-mode", os.environ.get("SLURM_OPEN_MODE") == "a"):
            flags |= os.O_TRUNC
        if not ours or (path, True) not in self._files:
            try:
                self._files[path, bool(ours)] = os.open(path, flags, 0o666)
            except OSError as error:
                raise RefusedError(f"Could not open {_STREAMS[option]} file: {error.strerror}") from None
        return self._files[path, bool(ours)]

    def _input(self, rank: int) -> int:
        source = self._place("input", 0, rank)
        if source or self._tasks == 1 or self._options.get("input", "").isdecimal():
            return source
        reading, writing = os.pipe()
        self._tasks_ends.append(reading)
        self._readers.setdefault(source, []).append(writing)
        return reading

    def _relayed(self, target: int, rank: int) -> int:
        is_unbuffered = "unbuffered" in self._options
        label = b""
        if "label" in self._options:
            label = b"%*d: " % (len(str(self._tasks - 1)), rank)
        if not label and (self._tasks == 1 or is_unbuffered):
            return target
        reading, writing = os.pipe()
        self._tasks_ends.append(writing)
        self._outputs.register(reading, selectors.EVENT_READ, _Relay(target, label, is_unbuffered))
        return writing

    def start(self) -> None:
        """Once the tasks have their descriptors."""
        for descriptor in self._tasks_ends:
            os.close(descriptor)
        for source, pipes in self._readers.items():
            Thread(target=_copy_input, args=(source, pipes), daemon=True).start()
        self._copier.start()

    def finish(self) -> None:
        """Copy what has been written. It does not wait for a process that a task has left behind."""
        os.close(self._finish)
        self._copier.join()

    def _copy_output(self) -> None:
        self._outputs.register(self._finishing, selectors.EVENT_READ)
        while True:
            ready = [key for key, _ in self._outputs.select() if key.data]
            if not ready:
                break
            for key in ready:
                self._copy_piece(key.fd, key.data)
        for key in self._outputs.get_map().values():
            if key.data:
                with suppress(OSError):
                    key.data.finish()

    def _copy_piece(self, pipe: int, relay: _Relay) -> None:
        """If the output can't be written, the task finds its pipe closed."""
        with suppress(OSError):
            data = os.read(pipe, _PIECE_BYTES)
            if data:
                relay.copy(data)
                return
            relay.finish()
        self._outputs.unregister(pipe)
        os.close(pipe)


def _copy_input(source: int, pipes: list[int]) -> None:
    with suppress(OSError):
        while pipes:
            data = os.read(source, _PIECE_BYTES)
            if not data:
                break
            for pipe in list(pipes):
                try:
                    _write_all(pipe, data)
                except BrokenPipeError:
                    pipes.remove(pipe)
    for pipe in pipes:
        os.close(pipe)
