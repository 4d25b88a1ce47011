"""Running a command once under a runner of its own, whatever becomes of the server that asks."""

import fcntl
import subprocess
import tempfile
from pathlib import Path

import msgspec

from jsim_provider.backends.local.runner_folder import start_runner_process
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import Outcome
from jsim_provider.formats.status_codes import Code
from jsim_provider.runner.messages import Launch, pack, read_record


def is_running(receipt: Path) -> bool:
    """Whether a runner has this receipt, which it keeps locked for as long as it lives."""
    if not receipt.exists():
        return False
    with receipt.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        fcntl.flock(file, fcntl.LOCK_UN)  # a child that is just being forked shares the descriptor
    return False


def outcome_in(receipt: Path) -> Outcome | None:
    """For a receipt that no runner has. None if the command never started."""
    record = read_record(str(receipt), 0)
    if record is None:
        return None
    if "outcome" not in record:
        began = record["started_at"]
        return Outcome(began, began, cause=Cause(Code.RESULT_UNKNOWN, ("its runner died",)))
    return msgspec.convert(record["outcome"], Outcome)


def start_alone(launch: Launch, receipt: Path) -> subprocess.Popen[bytes]:
    """Only if `is_running` is false and `outcome_in` is None. Raises OSError."""
    receipt.parent.mkdir(parents=True, exist_ok=True)
    with receipt.open("wb") as record, tempfile.TemporaryFile(dir=receipt.parent) as message:
        fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
        message.write(pack(launch | {"slot": 0}))  # a file, for a crash would leave half of it in a pipe
        message.seek(0)
        return start_runner_process("alone", stdin=message, stdout=record, cwd="/")
