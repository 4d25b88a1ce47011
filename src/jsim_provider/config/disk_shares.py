"""The defaults that depend on the size of the state folder's disk."""

from msgspec.structs import replace

from jsim_provider.config import Config
from jsim_provider.config.section import Size

_RESERVE_SHARE = 16
_LARGEST_RESERVE = 256 << 20
_USERS_SHARE = 2


def with_disk_shares(config: Config, disk_bytes: int) -> Config:
    """The configuration with a value for `jobs.disk_reserve` and `limits.max_stored_output`."""
    jobs = config.jobs
    limits = config.limits
    if jobs.disk_reserve is None:
        jobs = replace(jobs, disk_reserve=Size(min(disk_bytes // _RESERVE_SHARE, _LARGEST_RESERVE)))
    if limits.max_stored_output is None:
        limits = replace(limits, max_stored_output=Size(disk_bytes // _USERS_SHARE))
    return replace(config, jobs=jobs, limits=limits)
