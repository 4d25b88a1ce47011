"""The client's calls about steps and signals."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal, NamedTuple

from jsim_provider.client.calls import SERVICE, Calls
from jsim_provider.client.connection import any_of
from jsim_provider.client.records import JobID, JobIDs
from jsim_provider.client.translation import id_of, ids_of, time_of
from jsim_provider.formats.status_codes import Code

_JOBS_A_LISTING = 10_000
_IDS_A_QUERY = 100


class Step(NamedTuple):
    """The tasks that one srun started in a job. Until it has finished, its last four fields are 0."""

    job_id: str
    number: int
    name: str
    tasks: int
    cpus: int
    started_at: datetime
    finished_at: datetime | None
    exit_code: int
    exit_signal: int
    cpu_time_used: float
    peak_memory: int


class StepCalls(Calls):
    """What Slurm's commands need beyond the calls about jobs."""

    def start_step(self, job_id: JobID, name: str, *, tasks: int, cpus: int) -> tuple[int, float]:
        """Tell the server that your running job begins a step. Gives its number, and how long the job has run."""
        outputs = self.connection.invoke(SERVICE, "StartStep", JobID=id_of(job_id), Name=name, Tasks=tasks, CPUs=cpus)
        return outputs["Step"], outputs["JobElapsedTime"] / 1000

    def end_step(
        self, job_id: JobID, number: int, *, exit_code: int, exit_signal: int, cpu_time_used: float, peak_memory: int
    ) -> None:
        """Tell the server how it ended."""
        self.connection.invoke(
            SERVICE,
            "EndStep",
            JobID=id_of(job_id),
            Step=number,
            ExitCode=exit_code,
            ExitSignal=exit_signal,
            CPUTimeUsed=round(cpu_time_used * 1000),
            PeakMemory=peak_memory,
        )

    def steps(self, ids: JobIDs) -> Iterator[Step]:
        """Of the latest attempts of those jobs that you may manage, in order of job and number."""
        ordered = sorted(set(ids_of(ids)), key=lambda each: (len(each), each))
        for start in range(0, len(ordered), _JOBS_A_LISTING):
            some, first_step = ordered[start : start + _JOBS_A_LISTING], 0
            while True:
                page = self.connection.invoke(SERVICE, "ListSteps", JobIDs=some, FirstStep=first_step)
                yield from (_step(page, index) for index in range(len(page["Steps"])))
                if page["EndOfSteps"]:
                    break
                some, first_step = some[some.index(page["Jobs"][-1]) :], page["Steps"][-1] + 1

    def signal(
        self, job_id: JobID, number: int, to: Literal["program", "steps", "all"] = "program", step: int | None = None
    ) -> None:
        """Send a signal to a job that runs on the server's host. With `step`, only to that one of its steps."""
        self.connection.invoke(SERVICE, "SignalJob", JobID=id_of(job_id), Signal=int(number), Recipients=to, Step=step)

    def lately_finished(self, since: datetime) -> list[str] | None:
        """The IDs of the jobs that have finished since about then, or None if they are too many to list so."""
        outputs = self.connection.invoke(SERVICE, "ListFinished", Since=since.timestamp())
        if not outputs["IsComplete"]:
            return None
        return list(outputs["JobIDs"])

    def cancellers(self, ids: JobIDs) -> dict[str, str]:
        """For each of these jobs that a user cancelled, who it was."""
        wanted = ids_of(ids)
        names = {}
        for start in range(0, len(wanted), _IDS_A_QUERY):
            condition = any_of("JobID", wanted[start : start + _IDS_A_QUERY])
            query = f"SELECT JobID, EndingRecord FROM JSIM_BatchJob WHERE {condition} AND EndingRecord IS NOT NULL"
            for table in self.connection.query(query, "JSIM_BatchJob"):
                for job_id, record in zip(table["JobID"], table["EndingRecord"], strict=True):
                    match json.loads(record):
                        case [[Code.CANCELLED | Code.KILLED, [name], *_], *_]:
                            names[job_id] = name
        return names


def _step(page: dict[str, Any], index: int) -> Step:
    finished_at = None
    if page["Ended"][index]:
        finished_at = time_of(page["EndTimes"][index])
    return Step(
        job_id=page["Jobs"][index],
        number=page["Steps"][index],
        name=page["Names"][index],
        tasks=page["Tasks"][index],
        cpus=page["CPUs"][index],
        started_at=time_of(page["StartTimes"][index]),
        finished_at=finished_at,
        exit_code=page["ExitCodes"][index],
        exit_signal=page["ExitSignals"][index],
        cpu_time_used=page["CPUTimesUsed"][index] / 1000,
        peak_memory=page["PeakMemories"][index],
    )
