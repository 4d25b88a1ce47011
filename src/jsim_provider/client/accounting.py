"""The client's calls about how the host is shared, and what has been used of it."""

from datetime import datetime
from itertools import zip_longest
from typing import NamedTuple

from jsim_provider.client.calls import SERVICE, Calls
from jsim_provider.client.records import JobID
from jsim_provider.client.translation import id_of


class Usage(NamedTuple):
    """What the ended attempts of one owner, queue or name have used. Figures of memory are in byte-seconds."""

    key: str
    jobs: int
    attempts: int
    wall_seconds: float
    cpu_seconds: float
    cpu_seconds_asked: float
    gpu_seconds: float
    memory_seconds: float
    memory_seconds_asked: float
    cpu_efficiency: float | None  # the part of the CPUs that were asked for that was used
    memory_efficiency: float | None  # the same, for the peak memory of the jobs that asked for any


class Contender(NamedTuple):
    """A user's next job, and their dominant share. A queue of another system has no shares."""

    job_id: str
    owner: str
    priority: int
    resource: str | None
    held: float | None  # from 0 to 1, as the next is
    recent: float | None


def _part(used: float, asked: float) -> float | None:
    if not asked:
        return None
    return used / asked


def _seconds(moment: datetime | None) -> float | None:
    if moment is None:
        return None
    return moment.timestamp()


class AccountingCalls(Calls):
    """Every account may make these."""

    def usage(
        self,
        by: str = "owner",
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        owner: str | None = None,
    ) -> list[Usage]:
        """Sums by owner, queue or name of the attempts that ended in a period, deleted jobs' too."""
        period = {"Since": _seconds(since), "Until": _seconds(until)}
        sums = self.connection.invoke(SERVICE, "SumUsage", By=by, Owner=owner, **period)
        return [
            Usage(
                key=key,
                jobs=sums["Jobs"][row],
                attempts=sums["Attempts"][row],
                wall_seconds=sums["WallSeconds"][row],
                cpu_seconds=sums["CPUSeconds"][row],
                cpu_seconds_asked=sums["CPUSecondsAsked"][row],
                gpu_seconds=sums["GPUSeconds"][row],
                memory_seconds=sums["MemorySeconds"][row],
                memory_seconds_asked=sums["MemorySecondsAsked"][row],
                cpu_efficiency=_part(sums["CPUSeconds"][row], sums["CPUSecondsAsked"][row]),
                memory_efficiency=_part(sums["MemorySecondsOfAsked"][row], sums["MemorySecondsAsked"][row]),
            )
            for row, key in enumerate(sums["Keys"])
        ]

    def contenders(self, job_id: JobID) -> list[Contender]:
        """Each user's next job in the queue of a pending job, in the order of their turns."""
        outputs = self.connection.invoke(SERVICE, "ListContenders", JobID=id_of(job_id))
        names = ("JobIDs", "Owners", "Priorities", "Resources", "HeldShares", "RecentShares")
        return list(map(Contender._make, zip_longest(*(outputs[name] for name in names))))
