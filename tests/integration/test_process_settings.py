"""A job's umask, limits, niceness and GPUs, by each way of submitting it."""

import os
import resource
import subprocess
import sys

import pytest

from jsim_provider.batch.process_settings import SoftLimits
from jsim_provider.client.surroundings import LIMIT_NAMES
from jsim_provider.errors import InvalidError
from support import BIN, eventually
from support.accounts import unix_account
from support.jsdl import shell_job
from support.servers import Server

REPORT = "echo $(umask) $(ulimit -Sn) $(nice) gpus=$CUDA_VISIBLE_DEVICES"
SUBMITTER = 'umask 027; ulimit -Sn 321; renice -n 18 -p $$ >/dev/null; export CUDA_VISIBLE_DEVICES=7; exec "$@"'
FROM_PYTHON = """
import os, sys
from jsim_provider.client import Client
print(Client().submit(["sh", "-c", sys.argv[1]], environment=os.environ, resources=["gpu=1"]).id)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    odd_start = ["sh", "-c", 'umask 005; ulimit -Sn 777; exec "$@"', "sh"]
    state = tmp_path_factory.mktemp("settings") / "state"
    server = Server(state, config='[resources]\ngpus = ["4"]', prefix=odd_start).start()
    yield server
    server.close()


def as_submitter(server, *command, **options):
    line = ["sh", "-c", SUBMITTER, "sh", *command]
    return subprocess.run(line, env=server.environment, check=True, capture_output=True, text=True, **options).stdout


def report_of(server, job):
    assert server.finished(job).state == "succeeded"
    return server.client.output(job).decode().split()


@pytest.mark.parametrize(
    "command",
    [
        [BIN / "jsim", "submit", "--gpus", "1", "sh", "-c", REPORT],
        [BIN / "jsim", "submit", "--gpus", "1", "--clean-env", "sh", "-c", REPORT],
        [BIN / "jsim", "submit", "--gpus", "1", "-f", "job.xml"],
        [sys.executable, "-c", FROM_PYTHON, REPORT],
    ],
    ids=["command", "clean environment", "document", "Python"],
)
def test_a_job_gets_its_submitters_settings_and_the_servers_gpus(server, command, tmp_path):
    (tmp_path / "job.xml").write_text(shell_job(REPORT))
    job = as_submitter(server, *command, cwd=tmp_path).strip()
    assert report_of(server, job) == ["0027", "321", "18", "gpus=4"]


def test_a_recurring_job_keeps_the_settings_of_whoever_added_it(server):
    as_submitter(server, BIN / "jsim", "recur", "add", "r", "--every", "1h", "--gpus", "1", "--", "sh", "-c", REPORT)
    server.jsim("recur", "set", "r", "--every", "1s", "--max-runs", "1", "--env", "MORE=1")
    job = eventually(lambda: server.client.recurring_job("r").last_job)
    assert report_of(server, job) == ["0027", "321", "18", "gpus=4"]


def test_a_job_that_no_process_submitted_gets_defaults_and_not_the_servers_settings(server):
    wbem = server.wbem()
    (service,) = wbem.EnumerateInstanceNames("JSIM_BatchService")
    _, outputs = wbem.InvokeMethod("SubmitJob", service, Executable="sh", Arguments=["-c", REPORT])
    umask, open_files, _, gpus = report_of(server, outputs["JobID"])
    assert (umask, open_files, gpus) == ("0022", "1024", "gpus=")


def test_a_limit_is_cut_down_to_the_hard_one(server):
    job = server.shell("ulimit -Sn; ulimit -Hn", soft_limits={"NOFILE": resource.RLIM_INFINITY})
    soft, hard = report_of(server, job)
    assert soft == hard


def test_another_account_gets_no_niceness_that_it_could_not_have(server):
    with unix_account() as account:
        client = server.client_as(account.name, account.password)
        job = client.submit(["nice"], niceness=-10).id
        assert int(report_of(server, job)[0]) >= 0


def test_a_nice_server_does_not_make_its_jobs_nice(start_server):
    if subprocess.run(["nice", "-n", "-1", "true"], capture_output=True).stderr:
        pytest.skip("lowering a niceness needs privilege")
    server = start_server(prefix=["nice", "-n", "3"])
    assert report_of(server, server.shell("nice")) == [str(os.nice(0))]


def test_choosing_gpus_by_hand_is_refused_where_the_server_hands_them_out(server, tmp_path):
    refusal = "can't set CUDA_VISIBLE_DEVICES"
    assert refusal in server.jsim("submit", "-e", "CUDA_VISIBLE_DEVICES=1", "true", code=2).stderr
    recurring = ["recur", "add", "g", "--every", "1h", "--clean-env", "-e", "CUDA_VISIBLE_DEVICES=1", "true"]
    assert refusal in server.jsim(*recurring, code=2).stderr
    (tmp_path / "job.xml").write_text(shell_job("true"))
    assert refusal in server.jsim("submit", "-e", "CUDA_VISIBLE_DEVICES=1", "-f", tmp_path / "job.xml", code=2).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"umask": 777}, "umask"),
        ({"niceness": 20}, "niceness"),
        ({"soft_limits": {"FILES": 5}}, "no soft limit 'FILES'"),
        ({"soft_limits": {"NOFILE": -2}}, "NOFILE=-2"),
        ({"soft_limits": "NOFILE=5"}, "are a dict"),
    ],
)
def test_a_setting_that_no_process_could_have_is_refused(server, options, cause):
    with pytest.raises(InvalidError, match=cause):
        server.shell("true", **options)


def test_the_client_passes_on_every_limit_that_the_server_knows():
    assert SoftLimits.__struct_fields__ == LIMIT_NAMES
