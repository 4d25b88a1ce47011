"""The bounds in the table of options that other rules share, or that docs/limits.md states."""

from datetime import UTC, datetime

UINT32_MAX = 2**32 - 1
LATEST_TIME = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
LOWEST_NICENESS = -20
HIGHEST_NICENESS = 19
MAX_ARRAY_JOBS = 1_000_000
MAX_RETRIES = 100
MAX_DEPENDENCIES = 10_000
MAX_WINDOWS = 100
