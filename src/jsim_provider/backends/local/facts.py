"""This host as a job's requirements see it."""

import os
import socket
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from jsim_provider.batch.matching import Amount, HostFacts
from jsim_provider.config import Config

_FRESH_SECONDS = 1
_LONGEST_INTERVAL_SECONDS = 60


class _Counters(NamedTuple):
    """Totals since the host started."""

    idle_seconds: float = 0
    cpu_seconds: float = 0
    traffic_bytes: int = 0


def _read_counters() -> _Counters:
    times = psutil.cpu_times()
    interfaces = psutil.net_io_counters(pernic=True)
    traffic = sum(each.bytes_sent + each.bytes_recv for name, each in interfaces.items() if name != "lo")
    return _Counters(idle_seconds=times.idle + times.iowait, cpu_seconds=sum(times), traffic_bytes=traffic)


class Facts:
    """Measures the host at most once a second, however many jobs ask."""

    def __init__(self, config: Config, state: Path) -> None:
        self._site = config.site
        self._sandboxes = Path(config.staging.sandboxes or state)
        self._latest: HostFacts | None = None
        self._measured_at = -float("inf")
        self._counters = _Counters()

    @cached_property
    def _hertz(self) -> float | None:
        frequency = psutil.cpu_freq()
        if not frequency:
            return None
        return (frequency.max or frequency.current) * 1e6

    def now(self, home: str | None = None) -> HostFacts:
        """The latest figures. With an owner's `home`, its file system is among them as HOME."""
        if self._latest is None or time.monotonic() - self._measured_at > _FRESH_SECONDS:
            self._latest = self._measure()
        if home and "HOME" not in self._site.file_systems:
            return replace(self._latest, file_systems=self._latest.file_systems + _spaces({"HOME": home}))
        return self._latest

    def _measure(self) -> HostFacts:
        system = os.uname()
        name = socket.gethostname()
        cpus = os.cpu_count() or 1
        memory = psutil.virtual_memory()
        swap = psutil.swap_memory()
        idle, bits_a_second = self._rates(cpus)
        nearest_existing = next(folder for folder in (self._sandboxes, *self._sandboxes.parents) if folder.exists())
        disk = psutil.disk_usage(str(nearest_existing))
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
            bandwidth=self._bandwidth(bits_a_second),
            uptime_seconds=time.clock_gettime(time.CLOCK_BOOTTIME),
            idle_percentage=idle,
            load_average=os.getloadavg()[0],
            file_systems=_spaces(self._site.file_systems),
            attributes=tuple(self._site.attributes.items()),
        )

    def _bandwidth(self, bits_a_second: float) -> Amount | None:
        speeds = (each.speed for each in psutil.net_if_stats().values() if each.isup)
        total = self._site.bandwidth or max(speeds, default=0) * 1e6
        if not total:
            return None
        return Amount(total, max(total - bits_a_second, 0))

    def _rates(self, cpus: int) -> tuple[float, float]:
        """The idle percentage and the traffic since the last look. With no recent one, the load average speaks."""
        before = self._counters
        self._counters = _read_counters()
        now = time.monotonic()
        seconds = now - self._measured_at
        self._measured_at = now
        idle = self._counters.idle_seconds - before.idle_seconds
        total = self._counters.cpu_seconds - before.cpu_seconds
        moved = self._counters.traffic_bytes - before.traffic_bytes
        if seconds > _LONGEST_INTERVAL_SECONDS or total <= 0:
            return max(100 - 100 * os.getloadavg()[0] / cpus, 0), 0
        idle_percentage = min(max(100 * idle / total, 0), 100)
        return idle_percentage, max(moved, 0) * 8 / seconds


def _spaces(mount_points: dict[str, str]) -> tuple[tuple[str, Amount], ...]:
    spaces = []
    for name, path in mount_points.items():
        with suppress(OSError):
            usage = psutil.disk_usage(path)
            spaces.append((name, Amount(usage.total, usage.free)))
    return tuple(spaces)
