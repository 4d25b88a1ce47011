"""What has no counterpart in a shell: leftovers that must be ended, retries, and the variables that a backend sets."""

import os

import pytest

from jsim_provider.errors import InvalidError
from support import is_alive
from support.backends import NAMES, OwnersServer, group

QUEUE = "surroundings"
ENCLOSING_JOBS = {
    "JSIM_JOB_ID": "outer",
    "JSIM_ATTEMPT": "outer",
    "JSIM_ARRAY_INDEX": "outer",
    "SLURM_JOB_ID": "outer",
    "SLURM_ARRAY_TASK_ID": "outer",
    "SLURM_CPUS_PER_TASK": "outer",
    "SLURMD_NODENAME": "outer",
    "_CONDOR_SCRATCH_DIR": "/outer",
    "_CONDOR_SLOT": "outer",
    "SGE_JOB_SPOOL_DIR": "/outer",
    "JOB_ID": "outer",
    "NSLOTS": "outer",
    "LSB_JOBID": "outer",
    "TMPDIR": "/outer",
}


@pytest.fixture(scope="module", params=[pytest.param(name, marks=group(name)) for name in NAMES])
def server(request, systems, tmp_path_factory):
    system = systems(request.param)
    config = f'{system.config}\n[jobs]\ngrace = "1s"\nlinger = "1s"'
    server = OwnersServer(tmp_path_factory.mktemp("surroundings") / "state", system.account, config=config)
    with server.start().as_administrator():
        system.create_queue(server, QUEUE)
    yield server
    server.close()


def jsim(server, *arguments, env=None, **options):
    url, user, password, _ = server.client.address
    login = {"JSIM_URL": url, "JSIM_USER": user, "JSIM_PASSWORD": password}
    return server.jsim(*arguments, env=login | (env or {}), **options)


def test_the_status_names_what_had_to_be_ended(server):
    script = "sleep 600 & echo $!; until grep -q sleep /proc/$!/comm; do :; done"
    good, bad = (server.shell(f"{script}; exit {code}", queue=QUEUE) for code in (0, 3))
    tidy = server.shell("true", queue=QUEUE)
    ended = "Ended 1 process that it left running: sleep"
    assert (server.finished(good).state, server.finished(good).status) == ("succeeded", f"Completed. {ended}")
    assert server.finished(bad).status == f"Exited with code 3. {ended}"
    assert server.finished(bad).leftovers == ended
    assert not is_alive(int(server.client.output(good)))
    assert (server.finished(tidy).status, server.finished(tidy).leftovers) == ("Completed", None)


def test_a_retry_adds_to_the_output_file_and_commands_name_it(server, tmp_path):
    script, output = tmp_path / "job.sh", tmp_path / "r.out"
    script.write_text("#!/bin/sh\n#SBATCH -o r.out\necho attempt $JSIM_ATTEMPT; [ $JSIM_ATTEMPT = 2 ]\n")
    script.chmod(0o755)
    job = server.client.submit([script], queue=QUEUE, working_directory=tmp_path, retries=1, retry_delay=0).id
    assert server.finished(job).state == "succeeded"
    assert output.read_text() == "attempt 1\nattempt 2\n"
    assert ["Output", "file:", str(output)] in map(str.split, jsim(server, "show", job).stdout.splitlines())
    logs = jsim(server, "logs", job)
    assert (logs.stdout, logs.stderr) == ("", f"jsim: job {job} sends stdout and stderr to {output}\n")


def test_a_job_gets_no_variable_of_an_enclosing_job(server, tmp_path, monkeypatch):
    held = ENCLOSING_JOBS | {"SLURM_TIME_FORMAT": "relative"}
    for name, value in held.items():
        monkeypatch.setenv(name, value)
    passed_on = {name: os.environ[name] for name in held}
    from_python = server.client.submit(["env"], queue=QUEUE, environment=passed_on).id
    from_a_shell = jsim(server, "submit", "-q", QUEUE, "env", env=held, cwd=tmp_path).stdout.strip()
    for job in (from_python, from_a_shell):
        assert server.finished(job).state == "succeeded"
        variables = dict(line.partition("=")[::2] for line in server.client.output(job).decode().splitlines())
        assert not variables.items() & ENCLOSING_JOBS.items()
        assert (variables["JSIM_ATTEMPT"], variables["SLURM_TIME_FORMAT"]) == ("1", "relative")


def test_a_job_that_sets_what_it_will_be_given_is_refused(server):
    with pytest.raises(InvalidError, match="can't set JSIM_CPUS"):
        server.shell("true", queue=QUEUE, environment={"JSIM_CPUS": "64"})
