"""What our `sbatch` does itself. backends/test_differential.py holds its jobs to Slurm's."""

import os
import re
import subprocess

import pytest

from support import eventually
from support.servers import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("sbatch") / "state").start()
    server.jsim("slurm", "env")
    yield server
    server.close()


@pytest.fixture
def sbatch(server, tmp_path):
    def sbatch(*words, script="", code=0):
        return server.run(server.folder.slurm_commands / "sbatch", *words, input=script, cwd=tmp_path, code=code)

    return sbatch


@pytest.mark.parametrize(
    ("line", "printed"), [("-J a", r"Submitted batch job \d+\n"), ("--parsable -a 1-3", r"\d+\n"), ("-Q", "")]
)
def test_it_prints_one_id_as_the_script_asks(sbatch, line, printed):
    assert re.fullmatch(printed, sbatch(script=f"#!/bin/sh\n#SBATCH {line}\n").stdout)


@pytest.mark.parametrize(
    ("words", "script", "code", "cause"),
    [
        (["--colour"], "", 255, "'--colour' is not an option of sbatch"),
        (["-t", "soon"], "", 255, "--time: 'soon' is not a time"),
        ([], "#!/bin/sh\n#SBATCH --wrap=true", 255, "line 2: #SBATCH --wrap: it is only for the command line"),
        (["missing.sh"], "", 1, "Unable to open file missing.sh"),
        (["--wrap=true", "argument"], "", 1, "Script arguments not permitted"),
        ([], " \n", 1, "Batch script is empty"),
        ([], "true\n", 1, "does not look like a batch script"),
        ([], "#!/bin/sh\r\ntrue\r\n", 1, "CRLF"),
        (["-N2"], "#!/bin/sh\n", 1, "--nodes: a job on 2 nodes needs"),
    ],
)
def test_a_mistake_is_named_and_submits_nothing(server, sbatch, words, script, code, cause):
    before = len(server.client.jobs())
    assert re.fullmatch(f"sbatch: error: .*{cause}.*\n", sbatch(*words, script=script, code=code).stderr)
    assert len(server.client.jobs()) == before


def test_words_after_the_script_are_its_own_and_the_script_is_copied(server, sbatch, tmp_path):
    (tmp_path / "job.sh").write_text('#!/bin/sh\necho "$@"')
    job = sbatch("--parsable", "-H", "job.sh", "-t", "--wait").stdout.strip()
    (tmp_path / "job.sh").unlink()
    server.client.release(job)
    assert server.finished(job).wall_time is None
    assert (tmp_path / f"slurm-{job}.out").read_text() == "-t --wait\n"


def test_a_job_with_no_variables_finds_srun_and_its_tasks_get_the_warning(sbatch, tmp_path):
    task = "trap 'echo warned; exit 0' USR2; for _ in $(seq 300); do sleep 0.1; done"
    (tmp_path / "task.sh").write_text(task)
    sbatch(
        "-W", "--export=NONE", "-t", "0:60", "--signal=USR2@57", "-o", "out", "--wrap", "srun sh task.sh; echo after"
    )
    assert (tmp_path / "out").read_text().split()[-2:] == ["warned", "after"]


def test_a_wait_outlasts_a_restart_of_the_server(server, tmp_path):
    command = [server.folder.slurm_commands / "sbatch", "--parsable", "-W", "--wrap"]
    command.append("until [ -e go ]; do sleep 0.05; done; exit 7")
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path, env={"PATH": os.defpath}) as waiting:
        job = int(waiting.stdout.readline())
        eventually((tmp_path / f"slurm-{job}.out").exists)
        server.kill()
        (tmp_path / "go").touch()
        server.start()
        assert waiting.wait(60) == 7
