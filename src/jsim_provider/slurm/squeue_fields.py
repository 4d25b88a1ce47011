"""What squeue can show of a job and of a step."""

import math
from datetime import UTC, datetime

from jsim_provider.languages.sbatch.values import CLUSTER_NAME
from jsim_provider.slurm import notation
from jsim_provider.slurm.cluster import Cluster
from jsim_provider.slurm.jobs import SlurmJob, identity_of
from jsim_provider.slurm.layouts import Field, Fields
from jsim_provider.slurm.states import ABBREVIATIONS
from jsim_provider.slurm.steps import SlurmStep

_NONE = "N/A"
_SHOWN_WITH_A_REASON = ("PENDING", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "DEADLINE")


def _time(moment: datetime | None) -> str:
    return notation.timestamp(moment, _NONE)


def _reason_or_nodes(each: SlurmJob) -> str:
    if each.state in _SHOWN_WITH_A_REASON:
        return f"({each.reason})"
    return each.node


def _time_limit(each: SlurmJob, used: int = 0) -> str:
    if each.time_limit is None:
        return "UNLIMITED"
    return notation.short_duration(max(each.time_limit - used, 0))


def _time_pending(each: SlurmJob) -> int:
    return max(int(((each.start or datetime.now(UTC)) - each.job.submitted_at).total_seconds()), 0)


def _wait_status(each: SlurmJob) -> int:
    return (each.job.exit_code or 0) << 8 | (each.job.exit_signal or 0)


def _generic_resources(each: SlurmJob) -> str:
    if each.gpus:
        return f"gres:gpu:{each.gpus}"
    return _NONE


def _trackable_resources(each: SlurmJob) -> str:
    return ",".join(map("=".join, each.trackable_resources().items()))


def _oversubscribe(each: SlurmJob) -> str:
    if "exclusive" in each.options:
        return "NO"
    return "OK"


def _id_order(each: SlurmJob) -> int:
    return int(each.job.id)


def job_fields(cluster: Cluster) -> Fields[SlurmJob]:
    """Those that we have the data for."""
    fields: list[Field[SlurmJob]] = [
        Field("jobarrayid", "i", "JOBID", lambda each: each.id, _id_order),
        Field("jobid", "A", "JOBID", lambda each: each.raw_id, _id_order),
        Field("arrayjobid", "F", "ARRAY_JOB_ID", lambda each: int(each.array_job_id)),
        Field("arraytaskid", "K", "ARRAY_TASK_ID", lambda each: each.array_task_id or _NONE, _id_order),
        Field("name", "j", "NAME", lambda each: each.name),
        Field("partition", "P", "PARTITION", lambda each: each.job.queue),
        Field("cluster", None, "CLUSTER", lambda each: CLUSTER_NAME),
        Field("username", "u", "USER", lambda each: each.job.owner),
        Field("userid", "U", "UID", lambda each: identity_of(each.job.owner).uid),
        Field("groupname", "g", "GROUP", lambda each: identity_of(each.job.owner).group),
        Field("groupid", "G", "GROUP", lambda each: identity_of(each.job.owner).gid),
        Field("state", "T", "STATE", lambda each: each.state),
        Field("statecompact", "t", "ST", lambda each: ABBREVIATIONS[each.state]),
        Field("reason", "r", "REASON", lambda each: each.reason),
        Field("reasonlist", "R", "NODELIST(REASON)", _reason_or_nodes),
        Field("exit_code", None, "EXIT_CODE", _wait_status),
        Field("restartcnt", None, "RESTART_COUNT", lambda each: each.restarts),
        Field("requeue", None, "REQUEUE", lambda each: int(each.may_requeue)),
        Field("batchflag", None, "BATCH_FLAG", lambda each: int(each.is_batch)),
        Field("prioritylong", "Q", "PRIORITY", lambda each: each.priority),
        Field("priority", "p", "PRIORITY", lambda each: f"{each.priority / 2**32:.14f}", lambda each: each.priority),
        Field("nice", "y", "NICE", lambda each: each.nice),
        Field("dependency", "E", "DEPENDENCY", cluster.unmet_dependencies),
        # Times
        Field("submittime", "V", "SUBMIT_TIME", lambda each: _time(each.job.submitted_at)),
        Field("eligibletime", None, "ELIGIBLE_TIME", lambda each: _time(each.eligible)),
        Field("starttime", "S", "START_TIME", lambda each: _time(each.expected_start)),
        Field("endtime", "e", "END_TIME", lambda each: _time(each.expected_end)),
        Field("deadline", None, "DEADLINE", lambda each: _time(each.job.deadline)),
        Field("pendingtime", None, "PENDING_TIME", _time_pending),
        Field("timeused", "M", "TIME", lambda each: notation.short_duration(each.elapsed), lambda each: each.elapsed),
        Field("timelimit", "l", "TIME_LIMIT", _time_limit, lambda each: each.time_limit or math.inf),
        Field(
            "timeleft",
            "L",
            "TIME_LEFT",
            lambda each: _time_limit(each, each.elapsed),
            lambda each: (each.time_limit or math.inf) - each.elapsed,
        ),
        # Resources
        Field("numnodes", "D", "NODES", lambda each: 1),
        Field("nodelist", "N", "NODELIST", lambda each: each.node),
        Field("batchhost", "B", "EXEC_HOST", lambda each: each.node or "n/a"),
        Field("schednodes", "Y", "SCHEDNODES", lambda each: None),
        Field("reqnodes", "n", "REQ_NODES", lambda each: each.options.get("nodelist", "")),
        Field("excnodes", "x", "EXC_NODES", lambda each: each.options.get("exclude", "")),
        Field("numcpus", "C", "CPUS", lambda each: each.job.cpus),
        Field("mincpus", "c", "MIN_CPUS", lambda each: each.cpus_per_task),
        Field("numtasks", None, "TASKS", lambda each: each.tasks),
        Field("cpus-per-task cpuspertask", None, "CPUS_PER_TASK", lambda each: each.cpus_per_task),
        Field(
            "minmemory",
            "m",
            "MIN_MEMORY",
            lambda each: notation.size(each.job.memory or 0),
            lambda each: each.job.memory or 0,
        ),
        Field("tres-per-node gres", "b", "TRES_PER_NODE", _generic_resources),
        Field("tres-alloc tres", None, "TRES_ALLOC", _trackable_resources),
        Field("oversubscribe shared", "h", "OVER_SUBSCRIBE", _oversubscribe),
        # As they were given to sbatch
        Field("account", "a", "ACCOUNT", lambda each: each.options.get("account")),
        Field("comment", "k", "COMMENT", lambda each: each.options.get("comment")),
        Field("qos", "q", "QOS", lambda each: each.options.get("qos", "normal")),
        Field("wckey", "w", "WCKEY", lambda each: each.options.get("wckey")),
        Field("feature", "f", "FEATURES", lambda each: each.options.get("constraint")),
        Field("licenses", "W", "LICENSES", lambda each: each.options.get("licenses")),
        Field("reservation", "v", "RESERVATION", lambda each: each.options.get("reservation")),
        # Files
        Field("command", "o", "COMMAND", lambda each: each.job.executable),
        Field("workdir", "Z", "WORK_DIR", lambda each: each.job.working_directory),
        Field("stdin", None, "STDIN", lambda each: each.options.get("input", "/dev/null")),
        Field("stdout", None, "STDOUT", lambda each: each.job.stdout_file),
        Field("stderr", None, "STDERR", lambda each: each.job.stderr_file),
    ]
    return Fields("job", fields)


def _step_order(step: SlurmStep) -> tuple[int, float]:
    if step.label.isdecimal():
        return int(step.of.job.id), int(step.label)
    return int(step.of.job.id), math.inf


STEP_FIELDS: Fields[SlurmStep] = Fields(
    "job step",
    [
        Field("stepid", "i", "STEPID", lambda step: step.id, _step_order),
        Field("jobid", None, "JOBID", lambda step: step.of.job.id),
        Field("stepname", "j", "NAME", lambda step: step.name),
        Field("stepstate", None, "STATE", lambda step: step.state),
        Field("partition", "P", "PARTITION", lambda step: step.of.job.queue),
        Field("username", "u", "USER", lambda step: step.of.job.owner),
        Field("userid", "U", "UID", lambda step: identity_of(step.of.job.owner).uid),
        Field("numtasks", "A", "TASKS", lambda step: step.tasks),
        Field("numcpus", None, "NUM_CPUS", lambda step: step.cpus),
        Field("nodes", "N", "NODELIST", lambda step: step.of.node),
        Field("starttime", "S", "START_TIME", lambda step: _time(step.started_at)),
        Field("timeused", "M", "TIME", lambda step: notation.short_duration(step.elapsed), lambda step: step.elapsed),
    ],
)
