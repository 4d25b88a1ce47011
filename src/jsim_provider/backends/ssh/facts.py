"""What an SSH host says of itself, as facts to match jobs against."""

import math
from contextlib import suppress

from jsim_provider.batch.matching import Amount, HostFacts
from jsim_provider.config.hosts import SshHost

_IDLE_COLUMN = 3  # of /proc/stat


class FactReader:
    """Reads one host's reports in turn. A figure that is missing or makes no sense is unknown, never an error."""

    def __init__(self, name: str, settings: SshHost) -> None:
        self._name = name
        self._settings = settings
        self._lines: dict[str, list[str]] = {}
        self._ticks = (0.0, 0.0)  # idle, and all

    def read(self, report: bytes) -> HostFacts:
        """From the output of the agent's `facts`."""
        pairs = (line.partition(":") for line in report.decode(errors="replace").splitlines())
        self._lines = {label: rest.split() for label, _, rest in pairs}
        settings = self._settings
        uname = dict(enumerate(self._lines.get("Uname", ())))
        memory = _from_kilobytes(self._number("MemTotal"), self._number("MemAvailable"))
        swap = _from_kilobytes(self._number("SwapTotal"), self._number("SwapFree"))
        virtual_memory = None
        if memory and swap:
            virtual_memory = Amount(memory.total + swap.total, memory.free + swap.free)
        return HostFacts(
            name=self._name,
            aliases=tuple(filter(None, [settings.address, uname.get(1)])),
            operating_system=uname.get(0),
            operating_system_version=uname.get(2),
            architecture=uname.get(3),
            cpus=self._cpus(),
            cpu_hertz=self._hertz(),
            physical_memory=memory,
            virtual_memory=virtual_memory,
            disk=_from_kilobytes(self._number("Disk", -5), self._number("Disk", -3)),
            uptime_seconds=self._number("Uptime"),
            idle_percentage=self._idle_percentage(),
            load_average=self._number("Load"),
            volumes=settings.volumes,
            scheduler=settings.scheduler,
            attributes=tuple(settings.attributes.items()),
        )

    def _number(self, label: str, index: int = 0) -> float | None:
        with suppress(LookupError, ValueError):
            number = float(self._lines[label][index])
            if math.isfinite(number) and 0 <= number < 2**50:
                return number
        return None

    def _cpus(self) -> int | None:
        count = self._number("CPUs")
        if not count:
            return None
        return int(count)

    def _hertz(self) -> float | None:
        megahertz = self._number("MHz")
        if megahertz is None:
            return None
        return megahertz * 1e6

    def _idle_percentage(self) -> float | None:
        """Since the last report, or since the host started."""
        ticks = [self._number("Ticks", column) or 0 for column in range(8)]
        idle = ticks[_IDLE_COLUMN]
        total = sum(ticks)
        idle_before, total_before = self._ticks
        self._ticks = (idle, total)
        if not total:
            return None
        if total <= total_before:
            return 100 * idle / total
        return 100 * (idle - idle_before) / (total - total_before)


def _from_kilobytes(total: float | None, free: float | None) -> Amount | None:
    if total is None or free is None:
        return None
    return Amount(total * 1024, free * 1024)
