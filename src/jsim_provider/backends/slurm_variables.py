"""The variables that Slurm gives a batch script, for a job that was described in Slurm's terms."""

import math
import os
from collections.abc import Mapping

from jsim_provider.backends.attempt import warning_time
from jsim_provider.backends.protocol import Order
from jsim_provider.batch.names import base_name
from jsim_provider.batch.resources import GPU
from jsim_provider.languages.sbatch import shape
from jsim_provider.languages.sbatch.values import CLUSTER_NAME, MEBIBYTE

# Each of these is the short name of the host that runs the job.
HOST_VARIABLES = (b"HOSTNAME", b"SLURMD_NODENAME", b"SLURM_JOB_NODELIST", b"SLURM_NODELIST", b"SLURM_TOPOLOGY_ADDR")
DEFAULT_TMPDIR = b"/tmp"

Variables = dict[str, str | int | bytes | None]  # None is not set

_CONSTANT: Variables = {
    "ENVIRONMENT": "BATCH",
    "SLURM_CLUSTER_NAME": CLUSTER_NAME,
    "SLURM_JOB_NUM_NODES": 1,
    "SLURM_NNODES": 1,
    "SLURM_NODEID": 0,
    "SLURM_PROCID": 0,
    "SLURM_LOCALID": 0,
    "SLURM_GTIDS": 0,
    "SLURM_TOPOLOGY_ADDR_PATTERN": "node",
}
# Options that the job is told as they were written.
_ECHOED_ANYWHERE = {"dependency": "SLURM_JOB_DEPENDENCY", "export": "SLURM_EXPORT_ENV"}
_ECHOED = {
    "account": "SLURM_JOB_ACCOUNT",
    "qos": "SLURM_JOB_QOS",
    **{
        option: f"SLURM_{option.upper().replace('-', '_')}"
        for option in (
            *("cpus-per-task", "cpus-per-gpu", "gpus", "gpus-per-node", "gpus-per-task", "gpu-bind", "gpu-freq"),
            *("ntasks-per-node", "ntasks-per-core", "ntasks-per-socket", "ntasks-per-gpu", "threads-per-core"),
            *("hint", "distribution", "profile", "acctg-freq"),
        )
    },
}
_IN_MEGABYTES = {"mem": "SLURM_MEM_PER_NODE", "mem-per-cpu": "SLURM_MEM_PER_CPU", "mem-per-gpu": "SLURM_MEM_PER_GPU"}
_OF_A_CLUSTERS_OWN_JOB = ("SLURM_JOB_ID", "SLURM_JOBID", "SLURM_JOB_PARTITION")  # its srun goes by these


def identity_of(order: Order) -> dict[str, str]:
    """The variables that say which job this is, to the user who submitted it."""
    assert order.spec.slurm
    if order.spec.slurm.first_identity:
        return {name: value for name, value in order.spec.slurm.first_identity if name.startswith("SLURM_")}
    job = order.job
    variables: Variables = {
        "SLURM_JOB_ID": job.id,
        "SLURM_JOBID": job.id,
        "SLURM_JOB_NAME": base_name(job.spec).replace("\0", ""),
        "SLURM_JOB_PARTITION": job.queue,
    }
    array = job.submission.spec.array
    if array:
        variables |= {
            "SLURM_ARRAY_JOB_ID": job.submission.id,
            "SLURM_ARRAY_TASK_ID": job.array_index,
            "SLURM_ARRAY_TASK_COUNT": job.submission.count,
            "SLURM_ARRAY_TASK_MIN": array.first,
            "SLURM_ARRAY_TASK_MAX": array.indexes[-1],
            "SLURM_ARRAY_TASK_STEP": math.gcd(*(step for _, _, step in array.stretches)),
        }
    return {name: str(value) for name, value in variables.items()}


def variables_in_a_cluster(order: Order) -> dict[bytes, bytes]:
    """Those that a Slurm cluster can't know, or would take from jsim's own submission. It sets the rest."""
    variables = _of_submission(order)
    for name in _OF_A_CLUSTERS_OWN_JOB:
        variables.pop(name, None)
    return _encoded(variables)


def variables_off_a_cluster(order: Order, slots: int | None) -> dict[bytes, bytes]:
    """All but those of the host and the account. An exclusive job has the host's `slots`, if they are known."""
    spec = order.spec
    values, texts = shape.options_in_force(spec)
    cpus = spec.cpus
    if spec.exclusive:
        cpus = slots or cpus
    tasks = shape.stated_tasks(values)
    variables: Variables = {
        **_CONSTANT,
        **_of_submission(order),
        **{name: texts.get(option) for option, name in _ECHOED.items()},
        **{name: values[option] // MEBIBYTE for option, name in _IN_MEGABYTES.items() if values.get(option)},
        "SLURM_CPUS_ON_NODE": cpus,
        "SLURM_JOB_CPUS_PER_NODE": cpus,
        "SLURM_NTASKS": tasks,
        "SLURM_NPROCS": tasks,
        "SLURM_TASKS_PER_NODE": tasks or max(cpus // values.get("cpus-per-task", 1), 1),
        "SLURM_GPUS_ON_NODE": dict(spec.resources).get(GPU),
        "SLURM_JOB_GPUS": ",".join(order.job.devices) or None,
        "SLURM_PRIO_PROCESS": spec.niceness or 0,
        "JSIM_STEP_WARNING": _step_warning(order, values),
    }
    if "overcommit" in values:
        variables["SLURM_OVERCOMMIT"] = 1
    return _encoded(variables)


def _of_submission(order: Order) -> Variables:
    spec = order.spec
    assert spec.slurm
    texts = dict(spec.slurm.options)
    return {
        **identity_of(order),
        **{name: texts.get(option) for option, name in _ECHOED_ANYWHERE.items()},
        "SLURM_SUBMIT_DIR": spec.slurm.submit_directory or spec.working_directory,
        "SLURM_SUBMIT_HOST": spec.slurm.submit_host,
        "SLURM_OPEN_MODE": texts.get("open-mode", "")[:1].lower() or None,
        "SLURM_RESTART_COUNT": spec.earlier_attempts + order.job.attempt - 1 or None,
    }


def _step_warning(order: Order, values: shape.Values) -> str | None:
    """For srun, which gives its tasks the signal that `--signal` asks for: its number, and when it is due."""
    wall = order.queue.wall_limit(order.spec)
    if not wall or "signal" not in values or values["signal"].is_for_script:
        return None
    return f"{values['signal'].number}@{math.ceil(warning_time(wall, values['signal'].notice))}"


def _encoded(variables: Mapping[str, str | int | bytes | None]) -> dict[bytes, bytes]:
    return {name.encode(): _as_bytes(value) for name, value in variables.items() if value is not None}


def _as_bytes(value: str | int | bytes) -> bytes:
    if isinstance(value, int):
        return b"%d" % value
    return os.fsencode(value)
