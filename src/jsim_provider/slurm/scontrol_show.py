"""`scontrol show`. Each record has Slurm's lines, less those of which we know nothing."""

import os
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from jsim_provider.client import Queue
from jsim_provider.errors import InvalidError
from jsim_provider.formats.printable import printable
from jsim_provider.languages.sbatch.values import CLUSTER_NAME, host_names
from jsim_provider.options.limits import MAX_ARRAY_JOBS
from jsim_provider.slurm import notation
from jsim_provider.slurm.cluster import MIN_JOB_AGE, Cluster, Filters
from jsim_provider.slurm.job_ids import job_id
from jsim_provider.slurm.jobs import SlurmJob, identity_of
from jsim_provider.slurm.nodes import DEFAULT_PARTITION, NO_NODE, availability, node_of, own_node
from jsim_provider.slurm.reporting import SLURM_VERSION, BareError

Record = list[dict[str, object]]  # its lines; a value of None is printed as (null)


def print_records(records: Iterable[Record], one_line: bool) -> None:
    """Each on a line, or on several with an empty one after."""
    for record in records:
        lines = [" ".join(f"{name}={_text(value)}" for name, value in line.items()) for line in record if line]
        if one_line:
            print(" ".join(lines))
        else:
            print("\n   ".join(lines), end="\n\n")


def _text(value: object) -> str:
    if value is None:
        return "(null)"
    return printable(str(value))


def _limit(seconds: float | None) -> str:
    if seconds:
        return notation.long_duration(seconds)
    return "UNLIMITED"


def _if_known(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value}


def jobs(cluster: Cluster, name: str | None) -> list[Record]:
    """Of the job or array with this ID, or of all recent ones."""
    if name is None:
        found = cluster.recent(Filters())
        if not found:
            print("No jobs in the system")
    else:
        found = cluster.all_named([job_id(name)])
        if not found:
            raise BareError("slurm_load_jobs error: Invalid job id specified")
    return [_job(cluster, each) for each in found]


def _job(cluster: Cluster, each: SlurmJob) -> Record:
    job, options, user = each.job, each.options, identity_of(each.job.owner)
    time = notation.timestamp
    in_array = {}
    if job.array_id:
        in_array = _if_known(
            ArrayJobId=each.array_job_id, ArrayTaskId=each.array_task_id, ArrayTaskThrottle=each.throttle
        )
    return [
        {"JobId": each.raw_id, **in_array, "JobName": each.name},
        {"UserId": f"{job.owner}({user.uid})", "GroupId": f"{user.group}({user.gid})", "MCS_label": "N/A"},
        {
            "Priority": each.priority,
            "Nice": each.nice,
            "Account": options.get("account"),
            "QOS": options.get("qos", "normal"),
        },
        {"JobState": each.state, "Reason": each.reason, "Dependency": cluster.unmet_dependencies(each)},
        {
            "Requeue": int(each.may_requeue),
            "Restarts": each.restarts,
            "BatchFlag": int(each.is_batch),
            "Reboot": 0,
            "ExitCode": each.exit_status,
        },
        {"RunTime": notation.long_duration(each.elapsed), "TimeLimit": _limit(each.time_limit), "TimeMin": "N/A"},
        {"SubmitTime": time(job.submitted_at), "EligibleTime": time(each.eligible)},
        {
            "StartTime": time(each.expected_start),
            "EndTime": time(each.expected_end),
            "Deadline": time(job.deadline, "N/A"),
        },
        {"Partition": job.queue},
        {"ReqNodeList": options.get("nodelist"), "ExcNodeList": options.get("exclude")},
        {"NodeList": each.node},
        _if_known(BatchHost=each.node),
        {"NumNodes": 1, "NumCPUs": job.cpus, "NumTasks": each.tasks, "CPUs/Task": each.cpus_per_task},
        {"TRES": ",".join(map("=".join, each.trackable_resources().items()))},
        {"MinCPUsNode": each.cpus_per_task, "MinMemoryNode": notation.size(job.memory or 0), "MinTmpDiskNode": 0},
        {"Features": options.get("constraint")},
        {"Command": job.executable},
        {"WorkDir": job.working_directory},
        _if_known(Comment=options.get("comment")),
        _if_known(StdErr=job.stderr_file),
        {"StdIn": options.get("input", os.devnull)},
        _if_known(StdOut=job.stdout_file),
    ]


def partitions(cluster: Cluster, name: str | None) -> list[Record]:
    """Of the queue with this name, or of all."""
    queues = [queue for queue in cluster.queues.values() if name in (None, queue.name)]
    if not queues:
        raise BareError(f"Partition {name} not found")
    return [_partition(cluster, queue) for queue in queues]


def _partition(cluster: Cluster, queue: Queue) -> Record:
    node = node_of(cluster, queue)
    default = "NO"
    if queue.name == DEFAULT_PARTITION:
        default = "YES"
    record: Record = [
        {"PartitionName": queue.name},
        {"AllowGroups": "ALL", "AllowAccounts": "ALL", "AllowQos": "ALL"},
        {"AllocNodes": "ALL", "Default": default, "QoS": "N/A"},
        {"DefaultTime": "NONE"},
        {"MaxNodes": "UNLIMITED", "MaxTime": _limit(queue.max_wall_time), "MinNodes": 0, "MaxCPUsPerNode": "UNLIMITED"},
        {"Nodes": node.name or None},
        {"State": availability(queue).upper(), "TotalCPUs": node.cpus, "TotalNodes": node.how_many},
        {"DefMemPerNode": "UNLIMITED", "MaxMemPerNode": "UNLIMITED"},
    ]
    if node is not NO_NODE:
        record.append({"TRES": f"cpu={node.cpus},mem={notation.size(node.megabytes << 20)},node=1,billing={node.cpus}"})
    return record


def nodes(cluster: Cluster, name: str | None) -> list[Record]:
    """Of the server's host."""
    node = own_node(cluster)
    if name not in (None, node.name):
        raise BareError(f"Node {name} not found")
    state = {"draining": "MIXED+DRAIN", "drained": "IDLE+DRAIN"}.get(node.state, node.state.upper())
    queues = [queue.name for queue in cluster.queues.values() if node_of(cluster, queue) is not NO_NODE]
    record: Record = [
        {"NodeName": node.name, "CoresPerSocket": 1},
        {"CPUAlloc": node.busy_cpus, "CPUEfctv": node.cpus, "CPUTot": node.cpus},
        {"Gres": node.generic_resources},
        {"NodeHostName": node.name, "Version": SLURM_VERSION},
        {"RealMemory": node.megabytes, "Sockets": node.cpus},
        {"State": state, "ThreadsPerCore": 1},
        {"Partitions": ",".join(queues)},
        {"CfgTRES": f"cpu={node.cpus},mem={notation.size(node.megabytes << 20)},billing={node.cpus}"},
        _if_known(Reason=node.reason),
    ]
    return [record]


def print_configuration(cluster: Cluster) -> None:
    """The settings of Slurm's that have a meaning here."""
    settings = {
        "ClusterName": CLUSTER_NAME,
        "JobRequeue": 1,
        "MaxArraySize": MAX_ARRAY_JOBS,
        "MinJobAge": f"{MIN_JOB_AGE} sec",
        "MpiDefault": "none",
        "SLURM_VERSION": SLURM_VERSION,
        "SlurmctldHost[0]": cluster.node,
    }
    print(f"Configuration data as of {notation.timestamp(datetime.now(UTC))}")
    for name, value in settings.items():
        print(f"{name:<23} = {value}")


def _host_names(text: str | None) -> str:
    names = host_names(text or os.environ.get("SLURM_JOB_NODELIST") or os.environ.get("SLURM_NODELIST") or _no_hosts())
    return "\n".join(map(printable, names))


def _no_hosts() -> str:
    raise InvalidError("host list is empty")


def _host_list(text: str | None) -> str:
    return printable(notation.host_list(host_names(text or _no_hosts())))


def _sorted_host_list(text: str | None) -> str:
    names = set(host_names(text or _no_hosts()))
    return printable(notation.host_list(sorted(names, key=lambda name: (name.rstrip("0123456789"), len(name), name))))


RECORDS = {"jobs": jobs, "jobid": jobs, "partitions": partitions, "partitionname": partitions, "nodes": nodes}
# These need no server.
HOST_LISTS: dict[str, Callable[[str | None], str]] = {
    "hostnames": _host_names,
    "hostlist": _host_list,
    "hostlistsorted": _sorted_host_list,
}
