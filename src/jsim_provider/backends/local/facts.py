"""This host as a job's requirements see it."""

import os
import socket
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil
from msgspec.structs import replace

from jsim_provider.batch.matching import Amount, HostFacts
from jsim_provider.config import Config

_FRESH_SECONDS = 1
_LONGEST_INTERVAL_SECONDS = 60


class Facts:
    def __init__(self, config: Config, state: Path) -> None:
        self._site = config.site
        self._sandboxes = Path(config.staging.sandboxes or state)
        self._latest: HostFacts | None = None
        self._measured_at = -float("inf")
        self._counters = 0.0, 0.0, 0

    @cached_property
    def _hertz(self) -> float | None:
        frequency = psutil.cpu_freq()
        return (frequency.max or frequency.current) * 1e6 if frequency else None

    def now(self, home: str | None = None) -> HostFacts:
        if self._latest is None or time.monotonic() - self._measured_at > _FRESH_SECONDS:
            self._latest = self._measure()
        if home and "HOME" not in self._site.file_systems:
            return replace(self._latest, file_systems=self._latest.file_systems + _spaces({"HOME": home}))
        return self._latest

    def _measure(self) -> HostFacts:
        system, name, cpus = os.uname(), socket.gethostname(), os.cpu_count() or 1
        memory, swap = psutil.virtual_memory(), psutil.swap_memory()
        idle, bits_a_second = self._rates(cpus)
        speeds = (each.speed for each in psutil.net_if_stats().values() if each.isup)
        bandwidth = self._site.bandwidth or max(speeds, default=0) * 1e6
        disk = psutil.disk_usage(str(next(filter(Path.exists, (self._sandboxes, *self._sandboxes.parents)))))
        return HostFacts(
            name=name,
            aliases=(name.partition(".")[0], "localhost"),
            operating_system=system.sysname,
            operating_system_version=system.release,
            architecture=system.machine,
            cpus=cpus,
            cpu_hertz=self._hertz,
            physical_memory=Amount(memory.total, memory.available),
            virtual_memory=Amount(memory.total + swap.total, memory.available + swap.free),
            disk=Amount(disk.total, disk.free),
            bandwidth=Amount(bandwidth, max(bandwidth - bits_a_second, 0)) if bandwidth else None,
            uptime_seconds=time.clock_gettime(time.CLOCK_BOOTTIME),
            idle_percentage=idle,
            load_average=os.getloadavg()[0],
            file_systems=_spaces(self._site.file_systems),
            attributes=tuple(self._site.attributes.items()),
        )

    def _rates(self, cpus: int) -> tuple[float, float]:
        """The idle percentage and the traffic since the last look. With no recent one, the load average speaks."""
        times, links = psutil.cpu_times(), psutil.net_io_counters(pernic=True)
        traffic = sum(each.bytes_sent + each.bytes_recv for name, each in links.items() if name != "lo")
        before, self._counters = self._counters, (times.idle + times.iowait, sum(times), traffic)
        seconds, self._measured_at = time.monotonic() - self._measured_at, time.monotonic()
        idle, total, moved = (new - old for new, old in zip(self._counters, before, strict=True))
        if seconds > _LONGEST_INTERVAL_SECONDS or total <= 0:
            return max(100 - 100 * os.getloadavg()[0] / cpus, 0), 0
        return min(max(100 * idle / total, 0), 100), max(moved, 0) * 8 / seconds


def _spaces(mount_points: dict[str, str]) -> tuple[tuple[str, Amount], ...]:
    spaces = []
    for name, path in mount_points.items():
        with suppress(OSError):
            usage = psutil.disk_usage(path)
            spaces.append((name, Amount(usage.total, usage.free)))
    return tuple(spaces)
