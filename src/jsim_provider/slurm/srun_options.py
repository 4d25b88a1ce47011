"""The options of srun, and which of them are a job's, for an srun that is not in one."""

from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch import values
from jsim_provider.languages.sbatch.syntax import Option, Takes
from jsim_provider.slurm.command_line import CommandLine, flag


def _mpi(text: str) -> str:
    if text != "none":
        raise InvalidError("jsim gives tasks no PMI; start an MPI program with mpirun")
    return text


def _kills(text: str) -> bool:
    if text not in ("", "0", "1"):
        raise InvalidError(f"{text[:80]!r} is neither 0 nor 1")
    return text != "0"


def _seconds(text: str) -> int:
    if not text.isdecimal():
        raise InvalidError(f"{text[:80]!r} is not a number of seconds")
    return int(text)


# Both a job and a step have these.
_OF_BOTH = [
    Option("ntasks", "n", values.count),
    Option("ntasks-per-node", None, values.count),
    Option("cpus-per-task", "c", values.count),
    Option("cpus-per-gpu", None, values.count),
    Option("nodes", "N", values.fewest_nodes),
    Option("nodelist", "w"),
    Option("gpus", "G", values.gpus),
    Option("gpus-per-node", None, values.gpus),
    Option("gpus-per-task", None, values.gpus),
    Option("gres", None, values.resources),
    Option("mem", None, values.size),
    Option("mem-per-cpu", None, values.size),
    Option("mem-per-gpu", None, values.size),
    Option("time", "t", values.seconds),
    Option("job-name", "J"),
    Option("chdir", "D"),
    Option("export", None, values.export),
    Option("exclusive", None, str, Takes.OPTIONAL_VALUE),
    flag("overcommit", "O"),
]
_OF_A_STEP = [
    Option("output", "o"),
    Option("error", "e"),
    Option("input", "i"),
    Option("open-mode", None, values.appends),
    flag("label", "l"),
    flag("unbuffered", "u"),
    flag("pty"),
    flag("exact"),
    flag("overlap"),
    flag("quiet", "Q"),
    flag("verbose", "v"),
    Option("kill-on-bad-exit", "K", _kills, Takes.OPTIONAL_VALUE),
    Option("wait", "W", _seconds),
    Option("mpi", None, _mpi),
    Option("jobid"),
    # Where tasks are placed, which changes no result. `srun` says that it does not apply them.
    Option("cpu-bind"),
    Option("cpu_bind"),
    Option("mem-bind"),
    Option("gpu-bind"),
    Option("hint"),
    Option("distribution", "m"),
]
# The server reads these as sbatch's. In a job they have been settled, and Slurm passes over them too.
_OF_A_JOB = [
    Option("partition", "p"),
    Option("account", "A"),
    Option("qos", "q"),
    Option("constraint", "C"),
    Option("reservation"),
    Option("licenses", "L"),
    Option("comment"),
    Option("wckey"),
    Option("clusters", "M"),
    Option("nice", None, str, Takes.OPTIONAL_VALUE),
]
# In a job these would ask for something that can't be done.
_ONLY_OF_A_JOB = [
    Option("dependency", "d"),
    Option("begin", "b"),
    Option("deadline"),
    Option("exclude", "x"),
    Option("signal"),
    Option("mail-type"),
    Option("mail-user"),
    flag("hold", "H"),
]

COMMAND_LINE = CommandLine(
    "srun [OPTIONS] COMMAND [ARGUMENT]...",
    [*_OF_BOTH, *_OF_A_STEP, *_OF_A_JOB, *_ONLY_OF_A_JOB],
    {
        "SRUN_CPUS_PER_TASK": "cpus-per-task",
        "SLURM_EXPORT_ENV": "export",
        "SRUN_EXPORT_ENV": "export",
        "SLURM_LABELIO": "label",
        "SLURM_UNBUFFEREDIO": "unbuffered",
        "SLURM_EXACT": "exact",
        "SLURM_OVERCOMMIT": "overcommit",
        "SLURM_OVERLAP": "overlap",
        "SLURM_KILL_BAD_EXIT": "kill-on-bad-exit",
        "SLURM_MPI_TYPE": "mpi",
    },
)
FOR_THE_JOB = frozenset(option.name for option in (*_OF_BOTH, *_OF_A_JOB, *_ONLY_OF_A_JOB))
FOR_THE_STEP = frozenset(option.name for option in _OF_A_STEP) | {"overcommit", "gpus-per-task", "job-name"}
REFUSED_IN_A_JOB = frozenset(option.name for option in _ONLY_OF_A_JOB)
PLACEMENT = ("cpu-bind", "cpu_bind", "mem-bind", "gpu-bind", "hint")
