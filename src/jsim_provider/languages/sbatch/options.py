"""Every option of `sbatch`, with what jsim does about it.

To apply one more, move it to `_APPLIED` with the reader of its value, and use that value in `job.py`.
"""

from collections.abc import Iterator

from jsim_provider.languages.sbatch import values
from jsim_provider.languages.sbatch.syntax import Option, Syntax, Takes


def _flag(name: str, letter: str | None = None) -> Option:
    return Option(name, letter, takes=Takes.NOTHING)


def _with_values(names: str, refusal: str | None = None) -> Iterator[Option]:
    """Each of `names` is `name` or `name/letter`."""
    for entry in names.split():
        name, _, letter = entry.partition("/")
        yield Option(name, letter or None, refusal=refusal)


def _refused(reason: str, names: str) -> Iterator[Option]:
    """They are refused with a value or without."""
    for option in _with_values(names, reason):
        yield option._replace(takes=Takes.OPTIONAL_VALUE)


CPU_OPTIONS = (
    Option("nodes", "N", values.fewest_nodes),
    Option("ntasks", "n", values.count),
    Option("ntasks-per-node", read=values.count),
    Option("ntasks-per-gpu", read=values.count),
    Option("cpus-per-task", "c", values.count),
    Option("cpus-per-gpu", read=values.count),
    Option("mincpus", read=values.count),
    _flag("overcommit", "O"),
)
MEMORY_OPTIONS = (
    Option("mem", read=values.size),
    Option("mem-per-cpu", read=values.size),
    Option("mem-per-gpu", read=values.size),
)
RESOURCE_OPTIONS = (
    Option("gres", read=values.resources),
    Option("licenses", "L", values.resources),
    Option("gpus", "G", values.gpus),
    Option("gpus-per-node", read=values.gpus),
    Option("gpus-per-task", read=values.gpus),
)
# A Slurm cluster chooses among its nodes by these. For other queues they become the job's requirements.
HOST_OPTIONS = (
    Option("reservation"),
    Option("constraint", "C"),
    Option("nodelist", "w", values.host_names),
    Option("exclude", "x", values.host_names),
    Option("tmp", read=values.size),
)
_APPLIED = (
    Option("job-name", "J", values.name),
    Option("partition", "p", values.names),
    Option("clusters", "M", values.other_clusters),
    Option("nice", read=values.niceness, takes=Takes.OPTIONAL_VALUE),
    Option("array", "a"),
    Option("exclusive", takes=Takes.OPTIONAL_VALUE),  # the whole host also keeps out those whom a value names
    # When
    _flag("hold", "H"),
    Option("begin", "b"),
    Option("deadline"),
    Option("dependency", "d"),
    Option("kill-on-invalid-dep", read=values.fails_if_never_met),
    Option("time", "t", values.time_limit),
    Option("signal", read=values.warning),
    _flag("requeue"),
    _flag("no-requeue"),
    # In what surroundings
    Option("chdir", "D"),
    Option("export", read=values.export),
    Option("propagate", read=values.names, takes=Takes.OPTIONAL_VALUE),
    Option("input", "i"),
    Option("output", "o"),
    Option("error", "e"),
    Option("open-mode", read=values.appends),
    # Who hears of it
    Option("mail-type", read=values.mail_events),
    Option("mail-user", read=values.addresses),
)
# A Slurm cluster applies these. Elsewhere they can't change a result: nobody is charged, and no task is bound to cores.
KEPT_OPTIONS = (
    *_with_values("account/A qos/q comment wckey extra mcs-label profile acctg-freq"),
    *_with_values("prefer switches wait-all-nodes segment delay-boot"),
    *_with_values("hint distribution/m mem-bind gpu-bind tres-bind gres-flags extra-node-info/B cpu-freq gpu-freq"),
    *_with_values("ntasks-per-core ntasks-per-socket sockets-per-node cores-per-socket threads-per-core"),
    Option("no-kill", "k", takes=Takes.OPTIONAL_VALUE),
    _flag("oversubscribe", "s"),
    *map(_flag, ("contiguous", "use-min-nodes", "spread-job", "spread-segments", "consolidate-segments")),
)
# Only a Slurm cluster can apply these, so other queues refuse them.
CLUSTER_OPTIONS = (
    *_with_values("batch network core-spec/S thread-spec power gpus-per-socket"),
    _flag("reboot"),
)
_OF_NO_EFFECT = (
    Option("time-min", read=values.seconds),  # the job gets its whole limit
    Option("get-user-env", takes=Takes.OPTIONAL_VALUE),  # every job has its account's HOME, PATH and the like
    _flag("ignore-pbs"),
    _flag("parsable"),
    _flag("quiet", "Q"),
    _flag("verbose", "v"),
)
# The command acts on these, so they mean nothing on the other routes of a script.
COMMAND_OPTIONS = (Option("wrap"), _flag("wait", "W"), _flag("help", "h"), _flag("usage"), _flag("version", "V"))
_REFUSED = (
    *_refused("a job runs as its submitter", "uid gid"),
    *_refused("priorities are on the queue's scale; give jsim's --priority, or --nice", "priority"),
    *_refused("give the hosts with --nodelist", "nodefile/F"),
    *_refused("give the variables with --export", "export-file"),
    *_refused("give --cpus-per-task and --gpus-per-task", "tres-per-task"),
    *_refused("`jsim validate` reads a script without submitting it", "test-only"),
    *_refused("jsim has nothing like it", "bb bbf cluster-constraint container container-id runtime mem-update"),
    *_refused("jsim has nothing like it", "oom-kill-step resources resv-ports stepmgr"),
)
_TABLE = (
    *(*CPU_OPTIONS, *MEMORY_OPTIONS, *RESOURCE_OPTIONS, *HOST_OPTIONS, *_APPLIED),
    *(*KEPT_OPTIONS, *CLUSTER_OPTIONS, *_OF_NO_EFFECT, *COMMAND_OPTIONS, *_REFUSED),
)
OPTIONS = {option.name: option for option in _TABLE}

# Names that older versions of Slurm had, and that scripts still do.
OLDER_NAMES = {"tasks-per-node": "ntasks-per-node", "workdir": "chdir", "share": "oversubscribe", "cluster": "clusters"}
SBATCH = Syntax(
    "sbatch", [*_TABLE, *(OPTIONS[name]._replace(name=older, letter=None) for older, name in OLDER_NAMES.items())]
)

# Of each of these sets, a job has one option at most.
RIVALS = (tuple(option.name for option in MEMORY_OPTIONS), ("requeue", "no-requeue"), ("exclusive", "oversubscribe"))

_SAME_NAME_IN_CAPITALS = (
    "account acctg-freq batch cluster-constraint clusters consolidate-segments constraint container container-id "
    "core-spec cpus-per-gpu delay-boot distribution error exclusive export get-user-env gpu-bind gpu-freq gpus "
    "gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint ignore-pbs input job-name mem-bind mem-per-cpu "
    "mem-per-gpu network no-kill no-requeue open-mode output overcommit partition power profile qos requeue "
    "reservation runtime signal spread-job spread-segments thread-spec threads-per-core tres-bind tres-per-task "
    "use-min-nodes wait wait-all-nodes wckey"
)
# The environment variables that give options.
VARIABLES = {
    "SLURM_CLUSTERS": "clusters",
    "SLURM_HINT": "hint",
    "SBATCH_ARRAY_INX": "array",
    "SBATCH_BURST_BUFFER": "bb",
    "SBATCH_CPU_FREQ_REQ": "cpu-freq",
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_REQ_SWITCH": "switches",
    "SBATCH_SEGMENT_SIZE": "segment",
    "SBATCH_TIMELIMIT": "time",
    **{f"SBATCH_{name.upper().replace('-', '_')}": name for name in _SAME_NAME_IN_CAPITALS.split()},
}
