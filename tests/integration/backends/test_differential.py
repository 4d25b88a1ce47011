"""Small scripts, each run directly and through jsim. Their output, files, modes and exit codes must be the same.

The reference is the submitter's shell, and `sbatch` for a Slurm script. The servers are started with a umask and limits
that no submitter here has, so a job that got those would differ.
"""

import os
import re
import shlex
import stat
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest

from jsim_provider.state_folder import StateFolder
from support import BIN, program
from support.backends import NAMES, OwnersServer, group
from support.servers import Server

QUEUE = "differential"
ODD_START = ["sh", "-c", 'umask 005; ulimit -Sn 777; ulimit -Ss 5000; trap "" HUP; exec "$@"', "sh"]
SHELL = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
LIMITS = "for each in c d f l m n s t u v; do ulimit -S -$each; done"


class Case(NamedTuple):
    script: str  # for bash
    before: str = ":"  # what the submitter's shell has done
    arguments: tuple[str, ...] = ()
    options: str = ""  # of sbatch


SCRIPTS = {
    "streams and exit code": Case("echo out; echo error >&2; printf 'no line end \\0\\377'; cat; exit 7"),
    "streams by name": Case("echo 1; echo 2 >/dev/stdout; echo 3 >&2; echo 4 >/dev/stderr; echo 5 >&2"),
    "arguments and variables": Case(
        'printf "[%s]" "$@" "$ODD" "${EMPTY-unset}" "$CUDA_VISIBLE_DEVICES"',
        before="export ODD='a \"b\"\n$c' EMPTY= CUDA_VISIBLE_DEVICES=3",
        arguments=("", "two words", "$HOME *", "-n", "é\n"),
    ),
    "a tee": Case("exec > >(tee run.log) 2>&1; seq 20"),
    "a slow filter": Case("exec > >(sleep 1; sort -r | tee sorted); seq 5; exit 3"),
    "a writer in the background": Case("(sleep 1; echo late >late; echo done) & echo early"),
    "a private umask": Case("umask; touch f; mkdir d; echo x >d/g; chmod +x d/g", before="umask 077"),
    "a shared umask": Case("umask; touch f; mkdir d; ln -s f link", before="umask 002"),
    "usual limits": Case(LIMITS),
    "changed limits": Case(LIMITS, before="ulimit -S -n 300 -s 4096 -t 1000 -f 20000 -v 8000000 -c 0"),
    "limits that dash can't set": Case("ulimit -S -i -q -e -R", before="ulimit -S -i 500 -q 4096 -e 0 -R 900000"),
    "a file size limit": Case("trap '' XFSZ; head -c 9000 /dev/zero >big 2>/dev/null", before="ulimit -Sf 4"),
    "niceness": Case("nice", before="renice -n 17 -p $$ >/dev/null"),
    "signals": Case('for s in HUP INT PIPE TERM; do sh -c "kill -$s \\$\\$"; echo $?; done 2>/dev/null'),
}

SLURM_SCRIPTS = {
    "one file": Case("#SBATCH -o r.out\necho out; echo error >&2; echo more; exit 3"),
    "two files": Case("#SBATCH --output=o.txt\n#SBATCH --error=e.txt\necho out; echo error >&2"),
    "a file that is there": Case("#SBATCH -o r.out\necho new", before="seq 9 >r.out; chmod 666 r.out"),
    "names and arguments": Case('#SBATCH -J fit -o %x-%%.out\nprintf "[%s]" "$@"', arguments=("a b", "")),
    "an array": Case("#SBATCH --array=2-4:2 -o part-%3a\necho $SLURM_ARRAY_TASK_ID"),
    "a private umask": Case("#SBATCH -o r.out\numask; touch f", before="umask 077"),
    "changed limits": Case("#SBATCH -o r.out\nulimit -Sn; ulimit -Ss", before="ulimit -S -n 300 -s 4096"),
}

# Without those that name the job, its node or its account, or that only Slurm's own programs read.
VARIABLES = (
    "env | grep -E '^(SLURM_|ENVIRONMENT=)' | grep -vE '^SLURM_(CONF|JOB_?ID|ARRAY_JOB_ID|(JOB_)?NODELIST|SUBMIT_DIR"
    "|JOB_(USER|UID|GID|PARTITION)|TASK_PID|TOPOLOGY_ADDR|NODE_ALIASES|WORKING_CLUSTER|GET_USER_ENV|PRIO_PROCESS)='"
    " | sort"
)
# Real Slurm's own ID for the job, which it keeps on a Slurm queue, is not the one in the names of the files.
IDENTITY = """[ "$SLURM_JOB_ID" = "$SLURM_JOBID" -a "$SLURM_JOB_ID" -gt 0 -a -n "$SLURM_JOB_PARTITION" ]; echo $?
[ "$SLURM_NODELIST $SLURM_JOB_NODELIST" = "$SLURMD_NODENAME $HOSTNAME" -a -n "$SLURM_NODELIST" ]; echo $?
[ "$SLURM_JOB_USER $SLURM_JOB_UID $SLURM_JOB_GID" = "$(id -un) $(id -u) $(id -g)" -a -d "$TMPDIR" ]; echo $?
echo "${SLURM_SUBMIT_DIR##*/} ${PWD##*/}\""""
SBATCH_LINES = {
    "no lines at all": Case(f"{VARIABLES}; echo error >&2; exit 4"),
    "who and where it is": Case(f"#SBATCH -D below -o id%j\n{IDENTITY}", before="mkdir -m 777 below"),
    "tasks": Case(f"#SBATCH -N1 --ntasks-per-node=2 --mem-per-cpu=50 -A lab --comment 'a b' -J fit\n{VARIABLES}"),
    "three sources": Case(
        f"#SBATCH -J script -c 1 --mem=1G -e error\n{VARIABLES}; echo error >&2",
        before="export SBATCH_JOB_NAME=shell SBATCH_MEM_PER_NODE=200",
        options="--mem 100 -c2",
    ),
    "a listed array": Case(f"#SBATCH --array=7,1-2%2\n{VARIABLES}; exit $SLURM_ARRAY_TASK_ID"),
    "patterns": Case("echo a", options="-o id%J_%s_%t_%n_%N_%a_%3t_%q_%5x_%%_% -e 'a\\%j' --open-mode=append"),
    "few variables": Case(
        '#SBATCH --export=KEPT,SET=a -i in\necho "$KEPT-$DROPPED-$SET-$SLURM_EXPORT_ENV"; cat',
        before="export KEPT=1 DROPPED=2; echo input >in",
    ),
    "standard input": Case(
        '#SBATCH -J piped\necho "$SLURM_JOB_NAME $#"', before="exec <$SCRIPT; SCRIPT=", options="-n1"
    ),
    "a wrapped command": Case("", before="SCRIPT=", options="--wrap 'echo $SLURM_JOB_NAME; exit 3'"),
}
ALLOCATION = 'squeue -h -j $SLURM_JOB_ID -o "%D nodes, %C CPUs, memory %m, account %a, %P, nice %y"'
# These need a cluster, so they run only on a Slurm queue.
ON_A_CLUSTER = {
    "four ranks": Case("#SBATCH --ntasks=4\nsrun printenv SLURM_PROCID | sort"),
    "two nodes": Case(f"#SBATCH --nodes=2\nsrun printenv SLURMD_NODENAME | sort; {ALLOCATION}"),
    "the submit folder": Case('#SBATCH -D /\ncd "$SLURM_SUBMIT_DIR"; echo "${PWD##*/}" >where', options="-o /dev/null"),
    "all memory": Case(f"#SBATCH --mem=0\n{ALLOCATION}; {VARIABLES}"),
    "an account and niceness": Case(f"#SBATCH --account=lab --nice=7\n{ALLOCATION}"),
    "an account from the shell": Case(ALLOCATION, before="export SBATCH_ACCOUNT=lab"),
    "an option that only Slurm has": Case(f"#SBATCH --nodelist=n2 --spread-job\n{ALLOCATION}; echo $SLURMD_NODENAME"),
}


class Result(NamedTuple):
    code: int
    stdout: bytes
    stderr: bytes
    files: dict[str, tuple[str, bytes | None]]  # each with its mode and content


def files_in(folder):
    found = {}
    for path in folder.rglob("*"):
        content = None
        if path.is_file():
            content = path.read_bytes()
        found[str(path.relative_to(folder))] = (stat.filemode(path.lstat().st_mode), content)
    return found


def prepare(case, folder):
    script, work = folder / "job.sh", folder / "work"
    work.mkdir(parents=True)
    script.write_text(f"#!/bin/bash\n{case.script}\n")
    for path, mode in ((folder, 0o755), (script, 0o755), (work, 0o777)):
        path.chmod(mode)


def outcome(case, command, folder, environment):
    """Of typing `command` and the script's name in a new folder. It ends when the last writer of its output has."""
    script, work = folder / "job.sh", folder / "work"
    line = f"{shlex.join(map(str, command))} {case.options} $SCRIPT {shlex.join(case.arguments)}"
    done = subprocess.run(
        ["bash", "-c", f"SCRIPT={script}\n{case.before}\nexec {line}"],
        cwd=work,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=180,
    )
    return Result(done.returncode, done.stdout, done.stderr, files_in(work))


def outcomes(table, command, environment):
    """A future for each title. The cases run side by side, for most of their time is spent waiting."""
    futures = {}
    with tempfile.TemporaryDirectory(prefix="jsim-test-") as top, ThreadPoolExecutor(4) as pool:
        os.chmod(top, 0o755)  # for the jobs of another account
        # All first: a script can't be run while a child that was forked as it was written still has it open.
        for number, case in enumerate(table.values()):
            prepare(case, Path(top, str(number)))
        for number, (title, case) in enumerate(table.items()):
            futures[title] = pool.submit(outcome, case, command, Path(top, str(number)), environment)
    return futures


def shell_for(server):
    url, user, password, _ = server.client.address
    return SHELL | {"JSIM_URL": url, "JSIM_USER": user, "JSIM_PASSWORD": password}


def through_jsim(table, server):
    return outcomes(table, [BIN / "jsim", "run", "--queue", QUEUE, "--"], shell_for(server))


@pytest.fixture(scope="module", params=[pytest.param(name, marks=group(name)) for name in NAMES])
def server(request, systems, tmp_path_factory):
    system = systems(request.param)
    state = tmp_path_factory.mktemp("differential") / "state"
    config = f'{system.config}\n[jobs]\nlinger = "60s"'
    server = OwnersServer(state, system.account, slots=4, config=config, prefix=ODD_START)
    with server.start().as_administrator():
        system.create_queue(server, QUEUE)
    server.finished(server.shell("true", queue=QUEUE))  # or `jsim run` may say that a host is still being reached
    yield server
    server.close()


@pytest.fixture(scope="module")
def in_a_shell():
    return outcomes(SCRIPTS, [], SHELL)


@pytest.fixture(scope="module")
def as_jobs(server):
    return through_jsim(SCRIPTS, server)


@pytest.mark.parametrize("title", SCRIPTS)
def test_a_job_does_what_its_script_does_in_a_shell(title, in_a_shell, as_jobs):
    expected = in_a_shell[title].result()
    assert expected.stdout or expected.files
    assert as_jobs[title].result() == expected


@pytest.fixture(scope="module")
def with_sbatch(systems):
    environment = SHELL | {"SLURM_CONF": str(systems("slurm").file)}
    return outcomes(SLURM_SCRIPTS, [program("sbatch"), "--quiet", "--wait"], environment)


@pytest.fixture(scope="module")
def as_slurm_jobs(server):
    return through_jsim(SLURM_SCRIPTS, server)


@pytest.mark.parametrize("title", SLURM_SCRIPTS)
def test_a_slurm_script_does_what_it_does_with_sbatch(title, with_sbatch, as_slurm_jobs):
    expected = with_sbatch[title].result()
    assert expected.files
    assert as_slurm_jobs[title].result() == expected


def without_id(result):
    """Of `sbatch --parsable`, which prints the ID that the names of files have after `slurm-` or `id`."""
    job_id = int(result.stdout)
    files = {re.sub(rf"(slurm-|id){job_id}(?!\d)", r"\1ID", name): file for name, file in result.files.items()}
    return result._replace(stdout=b"ID", files=files)


@pytest.fixture(scope="module")
def with_slurm_s_command(systems):
    environment = SHELL | {"SLURM_CONF": str(systems("slurm").file)}
    return outcomes(SBATCH_LINES, [program("sbatch"), "--parsable", "--wait"], environment)


@pytest.fixture(scope="module")
def with_our_command(server, tmp_path_factory):
    folder = StateFolder(tmp_path_factory.mktemp("commands"))
    subprocess.run([BIN / "jsim", "slurm", "env"], env={"JSIM_STATE_DIR": str(folder.path)}, check=True)
    command = [folder.slurm_commands / "sbatch", "--parsable", "--wait", "-p", QUEUE]
    return outcomes(SBATCH_LINES, command, shell_for(server))


@pytest.mark.parametrize("title", SBATCH_LINES)
def test_our_sbatch_does_what_slurm_s_does(title, with_slurm_s_command, with_our_command):
    expected = without_id(with_slurm_s_command[title].result())
    assert any(content for _, content in expected.files.values())
    assert without_id(with_our_command[title].result()) == expected


@pytest.fixture(scope="module")
def on_a_cluster(systems, tmp_path_factory):
    """The outcomes under Slurm's own sbatch, and those under ours with a queue on that cluster."""
    slurm = systems("slurm")
    cluster = {"SLURM_CONF": str(slurm.file)}
    with closing(Server(tmp_path_factory.mktemp("cluster") / "state", config=slurm.config).start()) as server:
        slurm.create_queue(server, "debug", "partition=debug")
        server.jsim("slurm", "env")
        options = ["--parsable", "--wait", "--partition=debug"]
        theirs = outcomes(ON_A_CLUSTER, [program("sbatch"), *options], SHELL | cluster)
        ours = outcomes(ON_A_CLUSTER, [server.folder.slurm_commands / "sbatch", *options], shell_for(server) | cluster)
    return theirs, ours


@group("slurm")
@pytest.mark.parametrize("title", ON_A_CLUSTER)
def test_a_script_does_on_a_slurm_queue_what_it_does_under_sbatch(title, on_a_cluster):
    theirs, ours = (without_id(each[title].result()) for each in on_a_cluster)
    assert theirs.code == 0
    assert any(content for _, content in theirs.files.values())
    assert ours == theirs
