"""What a step takes of its job, and what its tasks are told."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.formats.variables import GPU_VARIABLES
from jsim_provider.languages.sbatch import values
from jsim_provider.languages.sbatch.values import host_names
from jsim_provider.slurm.command_line import Values
from jsim_provider.slurm.jobs import short_host_name
from jsim_provider.slurm.srun_options import REFUSED_IN_A_JOB

MAX_TASKS = 512  # as Slurm's MaxTasksPerNode
_ALWAYS_EXPORTED = ("SLURM", "SRUN_", "JSIM_", *GPU_VARIABLES)


class Allocation(NamedTuple):
    """What the job that srun runs in has been given."""

    job_id: str
    node: str
    cpus: int
    gpus: list[str]
    memory: int | None


class Plan(NamedTuple):
    """The size of a step."""

    tasks: int
    cpus: int
    cpus_per_task: int | None  # if it was asked for
    gpus: int | None  # None leaves the tasks all of the job's
    gpus_per_task: int | None


def allocation_in(environment: Mapping[str, str]) -> Allocation:
    """From jsim's own variables where it can, since some tools take Slurm's away before they call srun."""
    memory = None
    if environment.get("SLURM_MEM_PER_NODE", "0") != "0":
        memory = values.size(environment["SLURM_MEM_PER_NODE"])
    return Allocation(
        job_id=environment["JSIM_JOB_ID"],
        node=environment.get("SLURMD_NODENAME") or short_host_name(os.uname().nodename),
        # A job that has its host to itself has more than it asked for.
        cpus=max(values.count(environment.get(name, "1")) for name in ("JSIM_CPUS", "SLURM_JOB_CPUS_PER_NODE")),
        gpus=list(filter(None, environment.get("CUDA_VISIBLE_DEVICES", "").split(","))),
        memory=memory,
    )


def plan_of(options: Values, job: Allocation, environment: Mapping[str, str]) -> Plan:
    """Refuses a step that the job has no room for."""
    for name in sorted(REFUSED_IN_A_JOB & options.keys()):
        raise InvalidError(f"--{name} is for a job, and this srun starts a step of job {job.job_id}")
    _check_node(options, job)
    tasks = options.get("ntasks") or options.get("ntasks-per-node") or _tasks_of_job(environment)
    gpus = _gpus(options)
    per_task = options.get("gpus-per-task")
    if per_task is None and gpus is None and environment.get("SLURM_GPUS_PER_TASK"):
        per_task = values.gpus(environment["SLURM_GPUS_PER_TASK"])
    gpus_per_task = None
    if per_task is not None:
        gpus_per_task = _count_of_gpus(per_task)
        gpus = gpus_per_task * tasks
    if gpus and gpus > len(job.gpus):
        raise RefusedError("Invalid generic resource (gres) specification")

    cpus_per_task = options.get("cpus-per-task")
    cpus = max(tasks * (cpus_per_task or 1), options.get("cpus-per-gpu", 0) * (gpus or 0))
    if tasks > MAX_TASKS or (cpus > job.cpus and "overcommit" not in options):
        raise _no_room(job, "More processors requested than permitted")
    if not options.keys() & {"cpus-per-task", "cpus-per-gpu", "exact", "exclusive"}:
        cpus = job.cpus
    elif not cpus_per_task:
        cpus = max(cpus, tasks * values.count(environment.get("SLURM_CPUS_PER_TASK", "1")))
    cpus = min(cpus, job.cpus)

    memory = max(
        options.get("mem", 0), options.get("mem-per-cpu", 0) * cpus, options.get("mem-per-gpu", 0) * (gpus or 0)
    )
    if job.memory and memory > job.memory:
        raise _no_room(job, "Memory required by task is not available")
    return Plan(tasks, cpus, cpus_per_task, gpus, gpus_per_task)


def _no_room(job: Allocation, cause: str) -> RefusedError:
    return RefusedError(f"Unable to create step for job {job.job_id}: {cause}")


def _check_node(options: Values, job: Allocation) -> None:
    least_nodes = options.get("nodes", 1)
    if least_nodes > 1:
        raise RefusedError(f"Only allocated 1 nodes asked for {least_nodes}")
    if set(host_names(options.get("nodelist", job.node))) != {job.node}:
        raise _no_room(job, "Requested node configuration is not available")


def _tasks_of_job(environment: Mapping[str, str]) -> int:
    return values.count(environment.get("SLURM_NTASKS") or environment.get("SLURM_NTASKS_PER_NODE") or "1")


def _gpus(options: Values) -> int | None:
    for name in ("gpus", "gpus-per-node", "gres"):
        if name in options:
            return _count_of_gpus(options[name])
    return None


def _count_of_gpus(resources: list[values.Resource]) -> int:
    """Their type was settled when the job was given its host."""
    if any(each.name != "gpu" for each in resources):
        raise InvalidError("--gres: a step can be given only GPUs")
    return sum(each.amount for each in resources)


def step_environment(
    options: Values, plan: Plan, job: Allocation, number: int, environment: Mapping[str, str]
) -> dict[str, str]:
    """What all the tasks have."""
    variables = _exported(environment, options.get("export"))
    tasks = str(plan.tasks)
    variables |= {
        "SLURM_JOB_ID": job.job_id,
        "SLURM_JOBID": job.job_id,
        "SLURM_STEP_ID": str(number),
        "SLURM_STEPID": str(number),
        "SLURM_NTASKS": tasks,
        "SLURM_NPROCS": tasks,
        "SLURM_TASKS_PER_NODE": tasks,
        "SLURM_STEP_NUM_TASKS": tasks,
        "SLURM_STEP_TASKS_PER_NODE": tasks,
        "SLURM_STEP_NUM_NODES": "1",
        "SLURM_STEP_NODELIST": job.node,
        "SLURM_NODEID": "0",
        "SLURM_GTIDS": ",".join(map(str, range(plan.tasks))),
        "SLURM_CPUS_ON_NODE": str(plan.cpus),
        "SLURM_LAUNCH_NODE_IPADDR": "127.0.0.1",
        "SLURMD_NODENAME": job.node,
    }
    if plan.cpus_per_task:
        variables["SLURM_CPUS_PER_TASK"] = str(plan.cpus_per_task)
    return variables


def _exported(environment: Mapping[str, str], export: values.Export | None) -> dict[str, str]:
    if export is None:
        return dict(environment)
    variables = {
        name: value
        for name, value in environment.items()
        if export.passes_all or os.fsencode(name) in export.names or name.startswith(_ALWAYS_EXPORTED)
    }
    return variables | dict(os.fsdecode(entry).partition("=")[::2] for entry in export.assignments)


def task_environment(of_step: Mapping[str, str], plan: Plan, gpus: list[str], rank: int) -> dict[str, str]:
    """`gpus` are those that the step holds."""
    variables = {**of_step, "SLURM_PROCID": str(rank), "SLURM_LOCALID": str(rank)}
    if plan.gpus is None:
        return variables
    variables["SLURM_GPUS_ON_NODE"] = str(len(gpus))
    if plan.gpus_per_task is not None:
        gpus = gpus[rank * plan.gpus_per_task : (rank + 1) * plan.gpus_per_task]
    return variables | {name: ",".join(gpus) for name in GPU_VARIABLES if name in variables}
