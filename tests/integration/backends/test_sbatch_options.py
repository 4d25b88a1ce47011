"""Our table of sbatch's options against the installed sbatch: each is applied, refused or of no effect."""

import re
import subprocess
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.languages.sbatch.directives import DirectiveError, read_directives
from jsim_provider.languages.sbatch.job import Choices, for_queue, with_directives
from jsim_provider.languages.sbatch.options import OPTIONS
from jsim_provider.languages.sbatch.syntax import Takes
from support import program
from support.backends import group

pytestmark = group("slurm")

ENTRY = re.compile(r"^ {1,8}(?:-(\w),? +)?--([a-z][a-z-]*)", re.MULTILINE)  # as in `  -k, --no-kill`
# They can't change the result of a job on one host, off a cluster.
OF_NO_EFFECT = {
    *("account", "qos", "comment", "wckey", "mcs-label", "profile", "acctg-freq"),
    *("contiguous", "spread-job", "switches", "use-min-nodes", "wait-all-nodes", "delay-boot", "prefer"),
    *("hint", "distribution", "mem-bind", "gpu-bind", "gres-flags", "extra-node-info", "threads-per-core"),
    *("ntasks-per-core", "ntasks-per-socket", "sockets-per-node", "cores-per-socket"),
    *("ignore-pbs", "no-kill", "no-requeue", "oversubscribe", "time-min", "get-user-env"),
    *("cpu-freq", "gpu-freq", "parsable", "quiet", "verbose"),
}
# These take a server, or more options, to show: tests/integration/test_scripts.py and test_mail.py have them.
TRIED_ELSEWHERE = {"partition", "dependency", "mail-type", "mail-user", "overcommit", "propagate"}
# Where 2 will not do.
VALUES = {
    "begin": "noon",
    "deadline": "noon",
    "dependency": "afterok:1",
    "export": "A=b",
    "gres": "gpu:2",
    "kill-on-invalid-dep": "no",
    "licenses": "matlab",
    "mail-type": "END",
    "open-mode": "append",
    "signal": "B:USR1",
}


@pytest.fixture(scope="module")
def sbatch(systems):
    """Without a configuration, it would look for one in DNS. Without a script, it submits nothing."""
    environment = {"SLURM_CONF": str(systems("slurm").file)}
    return lambda word: subprocess.run(
        [program("sbatch"), word], env=environment, input="", capture_output=True, text=True, timeout=60
    )


@pytest.fixture(scope="module")
def listed(sbatch):
    """Each option's name, with its letter if it has one."""
    letters = {name: letter for letter, name in ENTRY.findall(sbatch("--help").stdout)}
    assert len(letters) > 80
    return letters


def job_and_warnings(*words):
    directives = read_directives(f"#!/bin/sh\n#SBATCH --gpus-per-node=1 {' '.join(words)}\n".encode())
    spec = with_directives(JobSpec(executable=b"job.sh"), directives, Choices(), datetime(2030, 1, 1, tzinfo=UTC))
    job = for_queue(spec, directives, Queue(name="default", max_wall_seconds=600))
    return replace(job, slurm=None), directives.warnings


def is_dropped(name):
    word = f"--{name}"
    if OPTIONS[name].takes is Takes.VALUE:
        word += "=" + VALUES.get(name, "2")
    try:
        return job_and_warnings(word) == job_and_warnings()
    except DirectiveError as error:
        return f"--{name}" not in str(error)  # a refusal must name it


def test_every_option_is_in_the_table_with_its_letter(listed):
    assert listed.keys() - OPTIONS.keys() == set()
    assert [name for name, letter in listed.items() if letter and OPTIONS[name].letter != letter] == []


def test_no_option_that_could_change_the_result_is_dropped(listed):
    assert set(filter(is_dropped, listed.keys() - TRIED_ELSEWHERE)) == OF_NO_EFFECT & listed.keys()


def test_the_same_options_take_the_next_word_as_their_value(listed, sbatch):
    """Or a flag would swallow the option that follows it."""
    accepted = [name for name in listed if not OPTIONS[name].refusal]
    theirs = {name for name in accepted if "requires an argument" in sbatch(f"--{name}").stderr}
    assert {name for name in accepted if OPTIONS[name].takes is Takes.VALUE} == theirs
