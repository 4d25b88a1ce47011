"""Handing a message to the host's sendmail, once, whatever becomes of the process that asks."""

import asyncio
import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from jsim_provider.errors import RefusedError, UnsupportedError

_TIMEOUT_SECONDS = 120
_POLL_SECONDS = 0.02
_PASSING_FAILURES = (os.EX_TEMPFAIL, os.EX_OSERR, os.EX_IOERR, 126, 127)  # the last two: sendmail could not be run
# The shell outlives us, keeps the receipt locked while sendmail runs, and writes to it once sendmail has the message.
_SEND_AND_SIGN = '"$@" >&2 && echo sent'


class TryLaterError(RefusedError):
    """The message was not taken, or is still being offered by an earlier server, and another try may do."""


def check_sendmail(sendmail: str) -> None:
    """Raises UnsupportedError unless this program is there to send mail."""
    if not shutil.which(sendmail):
        cause = f"The server can't send mail: it has no program {sendmail!r} (jobs.sendmail)"
        raise UnsupportedError(cause, field="mail_to")


async def send_once(sendmail: str, recipients: Sequence[str], message: bytes, receipt: Path) -> None:
    """Returns once sendmail has taken the message, now or in an earlier call with this receipt.

    Raises RefusedError with what sendmail said, or OSError. The receipt is the caller's to delete.
    """
    receipt.parent.mkdir(parents=True, exist_ok=True)
    with receipt.open("ab") as signed, tempfile.TemporaryFile() as text, tempfile.TemporaryFile() as complaint:
        try:
            fcntl.flock(signed, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TryLaterError("an earlier server's sendmail is still at work") from None
        if receipt.stat().st_size:
            return
        text.write(message)  # a file, for a crash would leave half of it in a pipe
        text.seek(0)
        status = await _run(
            ["/bin/sh", "-c", _SEND_AND_SIGN, "sh", sendmail, "-i", *recipients], text, signed, complaint
        )
        if status == 0:
            return
        complaint.seek(0)
        said = " ".join(complaint.read(500).decode(errors="replace").split()) or f"it ended with status {status}"
    if status in _PASSING_FAILURES:
        raise TryLaterError(said)
    raise RefusedError(said)


async def _run(command: list[str], stdin: IO[bytes], stdout: IO[bytes], stderr: IO[bytes]) -> int:
    """Not asyncio's subprocess, which ends its child as the server stops."""
    process = subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=stderr, cwd="/", start_new_session=True)
    give_up_at = time.monotonic() + _TIMEOUT_SECONDS
    while process.poll() is None:
        if time.monotonic() > give_up_at:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        await asyncio.sleep(_POLL_SECONDS)
    return process.returncode
