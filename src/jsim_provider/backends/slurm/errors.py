"""Which of sbatch's refusals pass. It has one exit status for all, so they are told by Slurm's table of errors."""

import errno
import os
import re

# sbatch prints this last, followed by the entry of that table. What comes before may be a site's own words.
_VERDICT = "sbatch: error: Batch job submission failed: "
_NO_CONFIGURATION = "sbatch: fatal: Could not establish a configuration source"  # where the controller serves it
_SYSTEM_ERRORS = (
    *(errno.EAGAIN, errno.EINTR, errno.EPIPE, errno.ETIMEDOUT, errno.ENOTCONN),
    *(errno.ECONNREFUSED, errno.ECONNRESET, errno.EHOSTUNREACH, errno.ENETUNREACH),
)
_PASSING = frozenset(
    {
        *map(os.strerror, _SYSTEM_ERRORS),
        # The way to the controller
        *(f"Unable to contact slurm controller ({step} failure)" for step in ("connect", "send", "receive")),
        "Unable to contact slurm controller (shutdown failure)",
        *(f"Connection timed out {step}" for step in ("establishing", "writing", "reading")),
        "Communication connection failure",
        "Communication shutdown failure",
        "Connection forced closed by quiesce timeout",
        "Header lengths are longer than data received",
        "Insane message length",
        "Message receive failure",
        "Message send failure",
        "Socket timed out on send/recv operation",
        "Unexpected message received",
        "Unexpected missing socket error",
        "Zero Bytes were transmitted or received",
        # MUNGE is down, or the clocks differ
        "Authentication credential expired",
        "Invalid authentication credential",
        "Protocol authentication error",
        # The controller is changing hands, busy or closed
        "Controller is in standby mode, try a different controller",
        "Slurm backup controller in standby mode",
        "Process is shutting down and closing all communications",
        "Rate limit exceeded, please retry later",
        "Rate limit exceeded, please retry momentarily",
        "Requested nodes are busy",
        "Required partition not available (inactive or drain)",
        "System submissions disabled",
        "Unable to connect to database",
        # It holds as many jobs as it can
        "I/O error writing script/environment to file",
        "MaxJobCount limit reached",
        "Unable to create job record, try again",
    }
)
# One verdict stands for all of a site's limits, and a line before it names the limit. These count submitted jobs.
_JOB_COUNTS = frozenset(
    {
        "AssocGrpSubmitJobsLimit",
        "AssocMaxSubmitJobLimit",
        "MaxSubmitJobsPerAccount",
        "QOSGrpSubmitJobsLimit",
        "QOSMaxSubmitJobPerUserLimit",
    }
)
# At these sbatch sleeps and tries again by itself, for two minutes.
_RETRIED = {
    "sbatch: error: Slurm job queue full, sleeping and retrying": "its queue is full",
    "sbatch: error: Slurm temporarily unable to accept job, sleeping and retrying": "full, as at MaxJobCount",
    "sbatch: Job creation temporarily disabled, retrying": "job creation is temporarily disabled",
}
RETRY_NOTICES = {
    "sbatch": re.compile("|".join(map(re.escape, _RETRIED))),
    "scancel": re.compile("scancel: Job is in transitional state, retrying"),  # only with --verbose
}


def passing_error(complaint: str) -> str | None:
    """Slurm's name for the obstacle, if all that sbatch printed comes to one that is not the job's fault."""
    for line in reversed(complaint.splitlines()):
        if line in _RETRIED:
            return _RETRIED[line]
        if line == _NO_CONFIGURATION:
            return line.rpartition(": ")[2]
        if line.startswith(_VERDICT) and line.removeprefix(_VERDICT) in _PASSING:
            return line.removeprefix(_VERDICT)
        limit = line.removeprefix("sbatch: error: ")
        if limit in _JOB_COUNTS:
            return limit
    return None
