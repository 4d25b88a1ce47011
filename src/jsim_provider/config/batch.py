"""Resources, jobs, retention and users."""

import os
from typing import Annotated

from msgspec import Meta, field

from jsim_provider.batch.calendar import time_zone
from jsim_provider.batch.resources import GPU
from jsim_provider.batch.shares import DEFAULT_HALF_LIFE
from jsim_provider.config.section import Duration, Positive, Program, Section, Size
from jsim_provider.errors import InvalidError

_RECORDS_SECONDS = 90 * 24 * 3600


class ResourcesConfig(Section, frozen=True):
    """`[resources]`: what local jobs share. By default, this process's CPUs and all of the host's memory."""

    slots: Positive = field(default_factory=lambda: len(os.sched_getaffinity(0)))
    memory: Size = field(default_factory=lambda: Size(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")))
    gpus: tuple[str | int, ...] = ()
    countable: dict[str, Positive] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(set(map(str, self.gpus))) < len(self.gpus) or GPU in self.countable:
            raise ValueError("resources.gpus must list each GPU once, and is the only place to list them")


class JobsConfig(Section, frozen=True):
    """`[jobs]`: how jobs are ended, how much they may write, the zone of their times, and what sends their mail."""

    grace: Duration = Duration(10)
    linger: Duration = Duration(5)  # for what a job leaves running to finish by itself
    max_output: Size = Size(4 << 30)
    disk_reserve: Size | None = None  # None: it depends on the disk's size
    time_zone: str | None = None
    use_half_life: Duration = Duration(DEFAULT_HALF_LIFE)
    on_end_time: Duration = Duration(600)  # for a job's `--on-end` command; 0 refuses them
    sendmail: Program = "/usr/sbin/sendmail"  # empty for no mail

    def __post_init__(self) -> None:
        if self.max_output < 1:
            raise ValueError("jobs.max_output must be above 0")
        if self.use_half_life <= 0:
            raise ValueError("jobs.use_half_life must be above 0")
        try:
            time_zone(self.time_zone or "UTC")
        except InvalidError as error:
            raise ValueError(f"jobs.time_zone: {error}") from None


class RetentionConfig(Section, frozen=True):
    """`[retention]`: when finished jobs and the records about them are deleted. By default, never."""

    max_age: Duration | None = None
    max_count: Annotated[int, Meta(ge=0)] | None = None  # of each user
    audit_max_age: Duration | None = None
    request_max_age: Duration | None = None
    usage_max_age: Duration | None = None

    @property
    def audit_seconds(self) -> float | None:
        """How long an audit entry is kept; None is for ever."""
        return self._age_of_records(self.audit_max_age)

    @property
    def request_seconds(self) -> float | None:
        """How long a RequestID is remembered if its jobs go sooner; None is for ever."""
        return self._age_of_records(self.request_max_age)

    def _age_of_records(self, own_setting: Duration | None) -> float | None:
        if own_setting is not None:
            return own_setting
        if self.max_age is None and self.max_count is not None:
            return _RECORDS_SECONDS  # not by count, or a user could push what they did out of the audit log
        return self.max_age


class UsersConfig(Section, frozen=True):
    """`[users]`: whether Unix passwords are accepted, and who is an administrator, a viewer or a gateway."""

    pam: bool = True
    pam_service: str = "jsim"
    administrators: tuple[str, ...] = ()
    viewers: tuple[str, ...] = ()
    gateways: tuple[str, ...] = ()  # the accounts that may speak for others
    anonymous_viewer: str | None = None  # whom a gateway speaks for when it has no name to give
