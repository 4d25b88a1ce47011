"""The environment variables that batch systems set for a job, and what becomes of those that a submitter holds.

A variable in the submitter's environment is one of three kinds. Most are the submitter's own, and the job gets them.
Some describe a job that the submitter runs in, and are dropped. The rest are ones that a backend may set: the job
inherits them only where its backend does not.
"""

import re
from collections.abc import Mapping

# These speak of the same devices, so a backend that sets one of them speaks for all.
GPU_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "NVIDIA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
)
JOB_VARIABLES = ("JSIM_JOB_ID", "JSIM_QUEUE", "JSIM_ATTEMPT", "JSIM_CPUS", "JSIM_LAUNCH_ID", "JSIM_MARK")
ARRAY_VARIABLES = ("JSIM_ARRAY_ID", "JSIM_ARRAY_INDEX", "SLURM_ARRAY_TASK_ID")
CREDENTIAL_VARIABLES = ("JSIM_URL", "JSIM_USER", "JSIM_PASSWORD")
CHECKPOINT_VARIABLE = "JSIM_CHECKPOINT_DIR"

_OF_JSIM = frozenset({*JOB_VARIABLES, "JSIM_ARRAY_ID", "JSIM_ARRAY_INDEX", "JSIM_STEP_WARNING", CHECKPOINT_VARIABLE})
# The rest of SLURM_* are a user's settings for Slurm's commands, such as SLURM_CONF.
_OF_A_SLURM_JOB = (
    r"SLURM_(JOB|STEP|ARRAY_|TASK|NODE|HET_|CPU|MEM_|GPU|SHARDS_|TRES_|THREADS_|SUBMIT_|TOPOLOGY_|LAUNCH_|SRUN_|PTY_"
    r"|NTASKS|RLIMIT_|PMI|DIST).*"
    r"|SLURM_(NNODES|NPROCS|PROCID|LOCALID|GTIDS|PRIO_PROCESS|UMASK|CLUSTER_NAME|WORKING_CLUSTER|RESTART_COUNT"
    r"|SCRIPT_CONTEXT|OOM_KILL_STEP|EXPORT_ENV|GET_USER_ENV|CONTAINER(_ID)?)"
    r"|SLURMD_.*|PMIX?_.*"
)
_OF_AN_HTCONDOR_JOB = (
    r"_CONDOR_(SCRATCH_DIR|SLOT.*|JOB_.*|MACHINE_AD|ANCESTOR_.*|CHIRP_CONFIG|BIN|CREDS|WRAPPER_ERROR_FILE|Assigned.*)"
    r"|_CHIRP_.*|BATCH_SYSTEM"
)
_OF_A_GRID_ENGINE_JOB = (
    r"SGE_(JOB_SPOOL_DIR|TASK_.*|O_.*|STD(IN|OUT|ERR)_PATH|CWD_PATH|ACCOUNT|BINDING|HGR_.*)"
    r"|NSLOTS|NHOSTS|NQUEUES|PE_HOSTFILE"
)
# Outside a Grid Engine job, these are likely to be the user's own.
_GRID_ENGINES_PLAIN_NAMES = ("JOB_ID", "JOB_NAME", "JOB_SCRIPT", "PE", "QUEUE", "REQNAME", "REQUEST", "RESTARTED")
# The rest of LSB_* are a user's settings for LSF's commands, such as LSB_DEFAULTQUEUE.
_OF_AN_LSF_JOB = (
    r"LSB_(JOB(ID|INDEX|NAME|FILENAME|EXIT_STAT).*|(MCPU_)?HOSTS|DJOB_.*|QUEUE|SUB_HOST|(OUTPUT|ERROR|ACCT_)FILE"
    r"|CHKFILENAME)|LS_(SUBCWD|JOBPID|EXEC_T)"
)
# HTCondor sets these to the job's number of CPUs.
_THREAD_COUNTS = (
    r"(OMP|MKL|OPENBLAS|NUMEXPR|JULIA|TF)_NUM_THREADS|OMP_THREAD_LIMIT|GOMAXPROCS|CUBACORES|ROOT_MAX_THREADS"
    r"|TF_LOOP_PARALLEL_ITERATIONS|PYTHON_CPU_COUNT"
)
_SCRATCH_VARIABLES = ("TMPDIR", "TMP", "TEMP")
_SET_BY_SOME_BACKEND = "|".join(
    [
        *GPU_VARIABLES,
        *CREDENTIAL_VARIABLES,
        _OF_A_SLURM_JOB,
        _OF_AN_HTCONDOR_JOB,
        _OF_A_GRID_ENGINE_JOB,
        _OF_AN_LSF_JOB,
        _THREAD_COUNTS,
    ]
)


def sort_variables(held: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Of a submitter's environment: what a job gets, and what it gets unless its backend sets it."""
    enclosing = _of_enclosing_jobs(held)
    may_be_set = re.compile(_SET_BY_SOME_BACKEND).fullmatch
    own, inherited = {}, {}
    for name, value in held.items():
        if name in enclosing:
            continue
        if may_be_set(name):
            inherited[name] = value
        else:
            own[name] = value
    return own, inherited


def _of_enclosing_jobs(held: Mapping[str, str]) -> set[str]:
    names = set(_OF_JSIM)
    if "SLURM_JOB_ID" in held or "JSIM_JOB_ID" in held:  # jsim gives arrays one of Slurm's names too
        names.update(filter(re.compile(_OF_A_SLURM_JOB).fullmatch, held))
    scratch = held.get("_CONDOR_SCRATCH_DIR")
    if scratch:  # it is deleted when that job ends
        names.update(filter(re.compile(_OF_AN_HTCONDOR_JOB).fullmatch, held))
        names.update(name for name in _SCRATCH_VARIABLES if held.get(name) == scratch)
    if "LSB_JOBID" in held:
        names.update(filter(re.compile(_OF_AN_LSF_JOB).fullmatch, held))
    if "SGE_JOB_SPOOL_DIR" in held:
        names.update(filter(re.compile(_OF_A_GRID_ENGINE_JOB).fullmatch, held))
        names.update(_GRID_ENGINES_PLAIN_NAMES, _SCRATCH_VARIABLES)
    return names
