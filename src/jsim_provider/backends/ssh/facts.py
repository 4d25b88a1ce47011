"""What an SSH host says of itself, as facts to match jobs against."""

import math
from contextlib import suppress

from jsim_provider.batch.matching import Amount, HostFacts
from jsim_provider.config.hosts import SshHost

_IDLE_COLUMN = 3  # of /proc/stat


class FactReader:
    def __init__(self, name: str, settings: SshHost) -> None:
        self._name = name
        self._settings = settings
        self._lines: dict[str, list[str]] = {}
        self._ticks = (0.0, 0.0)  # idle, and all

    def read(self, report: bytes) -> HostFacts:
        """From the output of the agent's `facts`."""
        pairs = (line.partition(":") for line in report.decode(errors="replace").splitlines())
        self._lines = {label: rest.split() for label, _, rest in pairs}
        uname, settings = dict(enumerate(self._lines.get("Uname", ()))), self._settings
        memory, swap = self._amount("MemTotal", "MemAvailable"), self._amount("SwapTotal", "SwapFree")
        disk, free_disk = self._number("Disk", -5), self._number("Disk", -3)
        cpus, megahertz = self._number("CPUs"), self._number("MHz")
        return HostFacts(
            name=self._name,
            aliases=tuple(filter(None, [settings.address, uname.get(1)])),
            operating_system=uname.get(0),
            operating_system_version=uname.get(2),
            architecture=uname.get(3),
            cpus=int(cpus) if cpus else None,
            cpu_hertz=megahertz and megahertz * 1e6,
            physical_memory=memory,
            virtual_memory=memory and swap and Amount(memory.total + swap.total, memory.free + swap.free),
            disk=None if disk is None or free_disk is None else Amount(disk * 1024, free_disk * 1024),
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
            return number if math.isfinite(number) and 0 <= number < 2**50 else None
        return None

    def _amount(self, total_label: str, free_label: str) -> Amount | None:
        total, free = self._number(total_label), self._number(free_label)
        return None if total is None or free is None else Amount(total * 1024, free * 1024)

    def _idle_percentage(self) -> float | None:
        """Since the last report, or since the host started."""
        ticks = [self._number("Ticks", column) or 0 for column in range(8)]
        idle, total = ticks[_IDLE_COLUMN], sum(ticks)
        (idle_before, total_before), self._ticks = self._ticks, (idle, total)
        if total <= total_before:
            idle_before = total_before = 0
        return 100 * (idle - idle_before) / (total - total_before) if total else None
