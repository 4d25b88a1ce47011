"""The end of Grid Engine's accounting file, in the format of accounting(5). qacct would read all of it each time."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_MOST_BYTES = 8 << 20  # in one reading; some 25,000 jobs
_MILLISECONDS_FROM = 10**11  # some versions count those
_SIGNALLED = 128
# The columns that we read.
_QUEUE, _HOST, _OWNER, _NAME, _NUMBER = 0, 1, 3, 4, 5
_SUBMITTED, _STARTED, _ENDED, _FAILED, _STATUS = 8, 9, 10, 11, 12
_SLOTS, _TASK = 34, 35


class Ending(NamedTuple):
    """How one job, or one member of an array, ended."""

    id: str
    queue: str
    host: str
    owner: str
    name: str
    slots: int
    submitted_at: float | None
    started_at: float | None
    finished_at: float
    exit_code: int | None = None
    signal: int | None = None


class Accounting:
    """Follows the file as it grows, and when it is begun anew."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._inode = 0
        self._offset = 0
        self._endings: dict[str, Ending] = {}

    def endings_since(self, moment: float) -> list[Ending]:
        """None where this host can't read the file. It waits for the disk."""
        with suppress(OSError):
            for line in self._new_lines():
                with suppress(ValueError, IndexError):  # a comment, or a line of which we have only the end
                    ending = _ending(line.split(":"))
                    self._endings[ending.id] = ending
        self._endings = {key: ending for key, ending in self._endings.items() if ending.finished_at >= moment}
        return list(self._endings.values())

    def _new_lines(self) -> list[str]:
        with self._path.open("rb") as file:
            status = os.fstat(file.fileno())
            if status.st_ino != self._inode or status.st_size < self._offset:
                self._offset = 0
            self._inode = status.st_ino
            start = file.seek(max(self._offset, status.st_size - _MOST_BYTES))
            whole, newline, _ = file.read(_MOST_BYTES).rpartition(b"\n")
        self._offset = start + len(whole) + len(newline)
        return whole.decode(errors="replace").split("\n")


def _moment(text: str) -> float | None:
    number = int(text)
    if number >= _MILLISECONDS_FROM:
        return number / 1000
    return number or None


def _ending(cells: list[str]) -> Ending:
    job_id = cells[_NUMBER]
    if int(cells[_TASK]):
        job_id += f".{cells[_TASK]}"
    ending = Ending(
        id=job_id,
        queue=cells[_QUEUE],
        host=cells[_HOST],
        owner=cells[_OWNER],
        name=cells[_NAME],
        slots=int(cells[_SLOTS]),
        submitted_at=_moment(cells[_SUBMITTED]),
        started_at=_moment(cells[_STARTED]),
        finished_at=_moment(cells[_ENDED]) or 0,
    )
    status = int(cells[_STATUS])
    if not int(cells[_FAILED]):
        return ending._replace(exit_code=status)
    if status > _SIGNALLED:
        return ending._replace(signal=status - _SIGNALLED)
    return ending
