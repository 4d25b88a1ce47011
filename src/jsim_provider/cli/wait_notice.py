"""Telling the user of `jsim run` why nothing happens."""

import time
from contextlib import suppress
from threading import Thread

from jsim_provider.cli.output import notify
from jsim_provider.cli.reconnecting import Reconnector
from jsim_provider.client import Client, Job
from jsim_provider.errors import JsimError
from jsim_provider.formats.printable import printable
from jsim_provider.formats.status_codes import Code

_FIRST_LOOK_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 15.0
# Of a pending job's reasons to wait, those that no other job's end will change.
_STANDSTILLS = (Code.DRAINING, Code.QUEUE_DISABLED, Code.BACKEND_UNAVAILABLE)


def explain_a_long_wait(reconnector: Reconnector, job_id: str) -> None:
    """In the background, and once: why the job has not started, unless it only waits for its turn."""
    Thread(target=_watch, args=(reconnector, job_id), daemon=True).start()


def _watch(reconnector: Reconnector, job_id: str) -> None:
    pause = _FIRST_LOOK_SECONDS
    while True:
        time.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
        with suppress(JsimError, OSError), Client(reconnector.address) as client:  # the followers report an outage
            job = client.job(job_id)
            if job.attempts or job.is_finished:
                return None
            if _is_at_a_standstill(job):
                return notify(f"job {job.id}: {printable(job.status)}")


def _is_at_a_standstill(job: Job) -> bool:
    return job.state != "pending" or job.status_code in _STANDSTILLS
