"""The bounds in the table of options that other rules share, or that docs/limits.md states."""

from datetime import UTC, datetime

from jsim_provider.errors import InvalidError

UINT32_MAX = 2**32 - 1
LATEST_TIME = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
LOWEST_NICENESS = -20
HIGHEST_NICENESS = 19
MAX_ARRAY_JOBS = 1_000_000
MAX_LINES = 250_000  # these two keep a submission within one request
MAX_LINE_BYTES = 12 << 20
MAX_RETRIES = 100
MAX_DEPENDENCIES = 10_000
MAX_WINDOWS = 100
MAX_MAIL_ADDRESSES = 20
MAX_REQUEUES = 5
MAX_RESTARTED_ATTEMPTS = 1000  # each stays in the record of its job
MAX_SCRIPT_BYTES = 4 << 20  # as Slurm's max_script_size


def check_script_size(script: bytes) -> None:
    """Refuse a script that is too large to store with its job."""
    if len(script) > MAX_SCRIPT_BYTES:
        raise InvalidError(f"A job's script may have at most {MAX_SCRIPT_BYTES >> 20} MiB")
