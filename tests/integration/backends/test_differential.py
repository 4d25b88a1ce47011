"""Small scripts, each run directly and through jsim. Their output, files, modes and exit codes must be the same.

The reference is the submitter's shell, and `sbatch` for a Slurm script. The servers are started with a umask and limits
that no submitter here has, so a job that got those would differ.
"""

import os
import shlex
import stat
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

from support import BIN, program
from support.backends import NAMES, OwnersServer, group

QUEUE = "differential"
ODD_START = ["sh", "-c", 'umask 005; ulimit -Sn 777; ulimit -Ss 5000; trap "" HUP; exec "$@"', "sh"]
SHELL = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
LIMITS = "for each in c d f l m n s t u v; do ulimit -S -$each; done"


class Case(NamedTuple):
    script: str  # for bash
    before: str = ":"  # what the submitter's shell has done
    arguments: tuple[str, ...] = ()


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


def outcome(case, command, folder, environment):
    """Of typing `command` and the script's name in a new folder. It ends when the last writer of its output has."""
    script, work = folder / "job.sh", folder / "work"
    work.mkdir(parents=True)
    script.write_text(f"#!/bin/bash\n{case.script}\n")
    for path, mode in ((folder, 0o755), (script, 0o755), (work, 0o777)):
        path.chmod(mode)
    line = shlex.join(map(str, [*command, script, *case.arguments]))
    done = subprocess.run(
        ["bash", "-c", f"{case.before}\nexec {line}"],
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
        for number, (title, case) in enumerate(table.items()):
            futures[title] = pool.submit(outcome, case, command, Path(top, str(number)), environment)
    return futures


def through_jsim(table, server):
    url, user, password, _ = server.client.address
    environment = SHELL | {"JSIM_URL": url, "JSIM_USER": user, "JSIM_PASSWORD": password}
    return outcomes(table, [BIN / "jsim", "run", "--queue", QUEUE, "--"], environment)


@pytest.fixture(scope="module", params=[pytest.param(name, marks=group(name)) for name in NAMES])
def server(request, systems, tmp_path_factory):
    system = systems(request.param)
    state = tmp_path_factory.mktemp("differential") / "state"
    config = f'{system.config}\n[jobs]\nlinger = "60s"'
    server = OwnersServer(state, system.account, slots=4, config=config, prefix=ODD_START)
    with server.start().as_administrator():
        system.create_queue(server, QUEUE)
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
