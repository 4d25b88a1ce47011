"""An ordinary user's jobs at a site with a federation and preemption."""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from support import eventually, is_alive, until_exists
from support.accounts import unix_account
from support.backends import OwnersServer, group
from support.federation import Federation

pytestmark = group("slurm-site")


@pytest.fixture(scope="module")
def site():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jsim-site-")))
        folder.chmod(0o755)
        site = Federation(folder)
        site.account = stack.enter_context(unix_account())
        stack.callback(site.stop)
        site.start()
        yield site


@pytest.fixture(scope="module")
def server(site):
    with closing(OwnersServer(site.folder / "state", site.account, config=site.config).start()) as server:
        for name in ("at_home", "abroad"):
            server.administrator.create_queue(name, backend="slurm", backend_options=[f"partition={name}"])
        yield server


def test_a_job_that_a_sibling_runs_is_followed_there(server, site, tmp_path):
    job = server.shell(f"echo up; {until_exists(tmp_path / 'end')}; exit 7", queue="abroad")
    foreign_id = server.reaches(job, "running").backend_job_id
    eventually(lambda: site.run("squeue", "-ha", "-t", "all", "-j", foreign_id, "-o", "%T") == "REVOKED\n")
    assert server.finished(server.shell("sleep 1.5", queue="at_home")).state == "succeeded"  # outlasts file_delay
    assert (server.client.job(job).state, server.client.job(job).execution_host) == ("running", "abroad1")
    (tmp_path / "end").touch()
    assert (server.finished(job).status, server.client.output(job)) == ("Exited with code 7", b"up\n")


def test_a_job_that_a_sibling_runs_can_be_suspended_and_cancelled(server):
    job = server.shell("echo $$; exec sleep 300", queue="abroad")
    pid = int(server.first_output(job))
    server.reaches(job, "running")
    server.client.suspend(job)
    eventually(lambda: "T (stopped)" in Path(f"/proc/{pid}/status").read_text())
    server.client.cancel(job, kill=True)
    assert server.finished(job).state == "cancelled"
    eventually(lambda: not is_alive(pid))


def test_a_preempted_job_does_not_succeed_by_exiting_cleanly(server, site):
    job = server.shell("trap 'exit 0' TERM; echo up; while :; do sleep 0.1; done", queue="at_home")
    server.first_output(job)
    site.run("sbatch", "-M", "home", "-p", "urgent", "-o", "/dev/null", "--wrap", "true")
    assert (server.finished(job).state, server.finished(job).status) == ("failed", "Slurm ended it as PREEMPTED")


def test_a_job_that_an_operator_requeues_runs_again_only_as_a_retry(server, site):
    script = "echo $JSIM_ATTEMPT; [ $JSIM_ATTEMPT = 2 ] || sleep 300"
    job = server.shell(script, queue="at_home", retries=1, retry_delay=0)
    server.first_output(job)
    foreign_id = server.reaches(job, "running").backend_job_id
    site.run("scontrol", "update", f"JobId={foreign_id}", "Requeue=1")
    site.run("scontrol", "requeue", foreign_id)
    assert (server.finished(job).state, server.client.output(job)) == ("succeeded", b"2\n")
    eventually(lambda: foreign_id not in site.run("squeue", "-h", "--sibling", "-o", "%i"))
