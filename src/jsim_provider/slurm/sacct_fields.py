"""What sacct can show of a job and of a step."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from jsim_provider.languages.sbatch.values import CLUSTER_NAME
from jsim_provider.slurm import notation
from jsim_provider.slurm.jobs import SlurmJob, identity_of
from jsim_provider.slurm.steps import BATCH, SlurmStep

_OUT_OF_MEMORY = "0:125"
_ENDED_BY_SLURM = ("CANCELLED", "TIMEOUT", "DEADLINE")


class Account(NamedTuple):
    """All that is known of one job."""

    entry: SlurmJob
    steps: list[SlurmStep]
    cancelled_by: str | None


class Field(NamedTuple):
    """A negative width aligns it to the left. A value of None, like a missing reader, leaves it blank."""

    name: str
    width: int
    of_job: Callable[[Account], object] | None = None
    of_step: Callable[[SlurmStep], object] | None = None


def accounted_state(each: SlurmJob) -> str:
    """The accounts have no word for a job that is being stopped."""
    if each.state == "COMPLETING":
        return "RUNNING"
    return each.state


def _state(account: Account) -> str:
    if account.cancelled_by:
        return f"CANCELLED by {identity_of(account.cancelled_by).uid}"
    return accounted_state(account.entry)


def _exit_status(each: SlurmJob) -> str:
    """The signal with which a job was stopped is only on its script's row."""
    if each.state == "OUT_OF_MEMORY":
        return _OUT_OF_MEMORY
    if each.state in _ENDED_BY_SLURM:
        return "0:0"
    return each.exit_status


def _exit_status_of_step(step: SlurmStep) -> str:
    if step.state == "OUT_OF_MEMORY":
        return _OUT_OF_MEMORY
    return f"{step.exit_code}:{step.exit_signal}"


def _worst_step(account: Account) -> str:
    statuses = [(step.exit_code, step.exit_signal) for step in account.steps if step.label != BATCH]
    return "{}:{}".format(*max(statuses, default=(0, 0)))


def _reason(each: SlurmJob) -> str:
    """The accounts keep only why a job waited."""
    if each.state == "PENDING":
        return each.reason
    return "None"


def _time_limit(each: SlurmJob, written: Callable[[int], object]) -> object:
    if each.time_limit is None:
        return "UNLIMITED"
    return written(each.time_limit)


def _waited(each: SlurmJob) -> str:
    now = datetime.now(UTC)
    return notation.long_duration(max(((each.start or now) - (each.eligible or now)).total_seconds(), 0))


def _resources(resources: Mapping[str, str]) -> str:
    return ",".join(map("=".join, sorted(resources.items())))


def _allocated_resources(each: SlurmJob) -> str | None:
    if each.has_started:
        return _resources(each.trackable_resources())
    return None


def _resources_of_step(step: SlurmStep) -> str:
    resources = step.of.trackable_resources() | {"cpu": str(step.cpus)}
    del resources["billing"]
    return _resources({"mem": "0"} | resources)


def _option(name: str, default: str | None = None) -> Callable[[Account], str | None]:
    return lambda account: account.entry.options.get(name, default)


def fields(unit: str | None, converts: bool) -> list[Field]:
    """In Slurm's order, for a shortened name means the first that begins so. Sizes are in `unit`, if it is given."""

    def size(amount: int | None, least: str) -> str | None:
        if amount is None:
            return None
        if converts:
            return notation.size(amount, least, unit)
        return notation.size(amount, least, unit or least)

    def job(read: Callable[[SlurmJob], object]) -> Callable[[Account], object]:
        return lambda account: read(account.entry)

    def both(name: str, width: int, read: Callable[[SlurmJob], object]) -> Field:
        return Field(name, width, job(read), lambda step: read(step.of))

    def cpus(name: str, width: int) -> Field:
        return Field(name, width, job(lambda each: each.job.cpus), lambda step: step.cpus)

    def unmeasured(width: int, names: str) -> list[Field]:
        """Blank, as on a cluster that gathers no such figures."""
        return [Field(name, width) for name in names.split()]

    duration, time = notation.long_duration, notation.timestamp
    known = [
        both("Account", 10, lambda each: each.options.get("account")),
        cpus("AllocCPUS", 10),
        both("AllocNodes", 10, lambda each: 1),
        Field("AllocTRES", 10, job(_allocated_resources), _resources_of_step),
        both("Cluster", 10, lambda each: CLUSTER_NAME),
        Field("Comment", 14, _option("comment")),
        Field("Constraints", 19, _option("constraint")),
        Field(
            "CPUTime",
            10,
            job(lambda each: duration(each.elapsed * each.job.cpus)),
            lambda step: duration(step.elapsed * step.cpus),
        ),
        Field("CPUTimeRAW", 10, job(lambda each: each.elapsed * each.job.cpus), lambda step: step.elapsed * step.cpus),
        Field("DerivedExitCode", 15, _worst_step),
        Field("Elapsed", 10, job(lambda each: duration(each.elapsed)), lambda step: duration(step.elapsed)),
        Field("ElapsedRaw", 10, job(lambda each: each.elapsed), lambda step: step.elapsed),
        Field("Eligible", 19, job(lambda each: time(each.eligible)), lambda step: time(step.started_at)),
        Field("End", 19, job(lambda each: time(each.job.finished_at)), lambda step: time(step.finished_at)),
        Field("ExitCode", 8, job(_exit_status), _exit_status_of_step),
        Field("GID", 6, job(lambda each: identity_of(each.job.owner).gid)),
        Field("Group", 9, job(lambda each: identity_of(each.job.owner).group)),
        Field("JobID", -12, job(lambda each: each.id), lambda step: step.id),
        Field("JobIDRaw", -12, job(lambda each: each.raw_id), lambda step: f"{step.of.job.id}.{step.label}"),
        Field("JobName", 10, job(lambda each: each.name), lambda step: step.name),
        Field("MaxRSS", 10, None, lambda step: size(step.peak_memory, "K")),
        Field("MaxRSSNode", 10, None, lambda step: step.peak_memory and step.of.node),
        cpus("NCPUS", 10),
        both("NNodes", 8, lambda each: 1),
        both("NodeList", 15, lambda each: each.node or "None assigned"),
        Field("NTasks", 8, None, lambda step: step.tasks),
        Field("Partition", 10, job(lambda each: each.job.queue)),
        Field("Priority", 10, job(lambda each: each.priority)),
        Field("QOS", 10, _option("qos", "normal")),
        Field("Reason", 22, job(_reason)),
        cpus("ReqCPUS", 8),
        Field("ReqMem", 10, job(lambda each: size(each.job.memory or 0, "M"))),
        both("ReqNodes", 8, lambda each: 1),
        Field("ReqTRES", 10, job(lambda each: _resources(each.trackable_resources()))),
        Field("Reservation", 20, _option("reservation")),
        Field("Reserved", 10, job(_waited)),
        Field("Planned", 10, job(_waited)),
        Field("Restarts", 8, job(lambda each: each.restarts)),
        Field("Start", 19, job(lambda each: time(each.start)), lambda step: time(step.started_at)),
        Field("State", 10, _state, lambda step: step.state),
        Field("StdErr", 20, job(lambda each: each.job.stderr_file)),
        Field("StdOut", 20, job(lambda each: each.job.stdout_file)),
        Field("Submit", 19, job(lambda each: time(each.job.submitted_at)), lambda step: time(step.started_at)),
        Field("Timelimit", 10, job(lambda each: _time_limit(each, duration))),
        Field("TimelimitRaw", 10, job(lambda each: _time_limit(each, lambda seconds: -(-seconds // 60)))),
        Field(
            "TotalCPU",
            10,
            job(lambda each: notation.cpu_duration(each.job.cpu_time_used)),
            lambda step: notation.cpu_duration(step.cpu_time_used),
        ),
        Field("UID", 6, job(lambda each: identity_of(each.job.owner).uid)),
        Field("User", 9, job(lambda each: each.job.owner)),
        Field("WCKey", 10, _option("wckey")),
        Field("WorkDir", 20, job(lambda each: each.job.working_directory)),
        *unmeasured(8, "MaxPages"),
        *unmeasured(10, "AveCPU AveCPUFreq AvePages AveRSS AveVMSize MaxRSSTask MaxVMSize MinCPU MinCPUNode"),
        *unmeasured(10, "MinCPUTask SystemCPU UserCPU"),
        *unmeasured(12, "MaxDiskRead MaxDiskWrite MaxPagesNode"),
        *unmeasured(14, "AveDiskRead AveDiskWrite ConsumedEnergy MaxPagesTask MaxVMSizeNode MaxVMSizeTask"),
    ]
    return sorted(known, key=lambda field: field.name.lower())
