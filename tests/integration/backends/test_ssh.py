"""What is particular to SSH hosts. The contract suite has the rest."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from jsim_provider.backends.ssh.agent import LIBRARY
from jsim_provider.batch.expressions import Attribute, Call, Constant
from jsim_provider.batch.requirements import Requirements, Volume
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import DeniedError, InvalidError, RefusedError, UnsupportedError
from jsim_provider.languages.jsdl.writer import write_jsdl
from support import eventually, is_alive, program, until_exists
from support.accounts import unix_account
from support.backends import group
from support.backends.ssh import System
from support.servers import Server

pytestmark = group("ssh")
GRACE = '[jobs]\ngrace = "1s"\n'
# Each prints its ID, and has left the job's session, parent or environment behind.
ESCAPES = """
linger='echo $$; exec sleep 300'
(setsid sh -c "$linger" &)
(env -i sh -c "$linger" 9<&- &)
(env -i setsid sh -c "trap '' TERM; $linger" &)
"""


@pytest.fixture
def sshd(systems):
    return systems("ssh")


def with_queue(server):
    server.client.create_queue("far", backend="ssh")
    return server


@pytest.fixture(scope="module", params=["dash", "busybox", "bash"])
def shell_server(request, tmp_path_factory):
    """Its host has that program for `sh`. With busybox it has no other tool."""
    folder = tmp_path_factory.mktemp(request.param)
    (tools := folder / "bin").mkdir()
    shell, path = program(request.param), f"{tools}:/usr/bin:/bin"
    if request.param == "busybox":
        subprocess.run([shell, "--install", "-s", path := tools], check=True)
    else:
        (tools / "sh").symlink_to(shell)
    with ExitStack() as stack:
        stack.callback((sshd := System(folder)).stop)
        sshd.start(ForceCommand=f'echo Welcome >&2; PATH={path}; eval "$SSH_ORIGINAL_COMMAND"')
        stack.callback((server := Server(folder / "state", config=sshd.config + GRACE)).close)
        yield with_queue(server.start())


def pids_of(server, job, count):
    return list(map(int, eventually(lambda: len(found := server.client.output(job).split()) == count and found)))


def test_cancelling_ends_the_whole_tree_and_no_other(shell_server):
    job, other = (shell_server.shell(ESCAPES + "sleep 300", queue="far") for _ in range(2))
    pids, others = pids_of(shell_server, job, 3), pids_of(shell_server, other, 3)
    shell_server.client.cancel(job)
    assert shell_server.finished(job).state == "cancelled"
    assert [is_alive(pid) for pid in pids + others] == [False] * 3 + [True] * 3
    shell_server.client.cancel(other, kill=True)
    assert shell_server.finished(other).state == "cancelled"
    assert not any(map(is_alive, others))


def test_nothing_is_left_when_a_job_ends(shell_server, tmp_path):
    job = shell_server.shell(ESCAPES + until_exists(tmp_path / "end"), queue="far")
    pids = pids_of(shell_server, job, 3)
    (tmp_path / "end").touch()
    assert shell_server.finished(job).state == "succeeded"
    assert not any(map(is_alive, pids))
    eventually(lambda: not list(shell_server.state.parent.glob(f"jobs/*/{job}.*")))


def test_nothing_is_left_by_a_job_that_ends_at_once(shell_server):
    job = shell_server.shell("setsid sleep 300 >/dev/null 2>&1 & echo $!", queue="far")
    assert shell_server.finished(job).state == "succeeded"
    assert not is_alive(int(shell_server.client.output(job)))


def test_limits_are_held_on_the_host(shell_server):
    hog = [sys.executable, "-c", "import time; held = b'x' * (200 << 20); time.sleep(60)"]
    jobs = {
        "CPU time limit": shell_server.shell("while :; do :; done", queue="far", cpu_time=0.3),
        "memory limit": shell_server.client.submit(hog, queue="far", memory=50 << 20).id,
        "wall time limit": shell_server.shell("sleep 60", queue="far", wall_time=1),
        "Completed": shell_server.shell("sleep 1", queue="far", wall_time=600, cpu_time=600, memory=1 << 30),
    }
    for cause, job in jobs.items():
        assert cause in shell_server.finished(job).status


def test_output_and_files_arrive_whole(shell_server, tmp_path):
    (tmp_path / "data").write_bytes(data := os.urandom(2_500_000))
    script = "cat in/data; cp in/data copy; echo a >&2; echo b >/dev/stderr; pwd >where"
    job = shell_server.client.submit(["sh", "-c", script], inputs={"in/data": tmp_path / "data"}, queue="far").id
    assert shell_server.finished(job).state == "succeeded"
    assert (shell_server.client.output(job), shell_server.client.output(job, "stderr")) == (data, b"a\nb\n")
    shell_server.client.fetch(job, folder=tmp_path)
    assert (tmp_path / "copy").read_bytes() == data
    assert (tmp_path / "where").read_text().startswith(str(shell_server.state.parent / "jobs"))


def test_a_job_can_be_interrupted(shell_server):
    assert shell_server.finished(shell_server.shell("kill -INT $$", queue="far")).exit_signal == signal.SIGINT


def test_without_proc_the_tree_is_found_by_ps(tmp_path):
    program("ps")
    calls = b"""proc=/absent; settle . >/dev/null
    launch job 10 0 0 0 0 999 'sh -c "sleep 300 & echo \\$!; wait"'
    until [ -s job/stdout ]; do nap; done
    inspect job; stop job 0
    until [ -e job/closed ]; do nap; done
    inspect job; launch other 10 0 0 100 0 999 true"""
    done = subprocess.run(["sh", "-s", "name"], input=LIBRARY + calls, cwd=tmp_path, capture_output=True, timeout=60)
    running, _, _, closed, _, _, refusal = done.stdout.decode().splitlines()
    assert (running.split()[0], closed.split()[:2]) == ("running", ["closed", "stop"])
    assert refusal == "CPU time and memory limits need /proc"
    assert not is_alive(int((tmp_path / "job/stdout").read_text()))


def test_slots_bound_the_jobs_on_each_host_over_one_connection(start_server, sshd, tmp_path):
    server = with_queue(start_server(config=sshd.host("a", slots=2) + sshd.host("b")))
    array = server.shell(f"echo $SSH_CONNECTION; {until_exists(tmp_path / 'end')}", queue="far", array="1-8")
    eventually(lambda: len(server.client.jobs(states=["running"])) == 3)
    assert sorted(job.execution_host or "" for job in server.client.jobs()) == [""] * 5 + ["a", "a", "b"]
    server.kill()
    server.start()
    eventually(lambda: "too few free slots" in server.client.job("8").status)
    assert len(server.client.jobs(states=["running"])) == 3
    (tmp_path / "end").touch()
    assert server.client.wait(array, timeout=60) == (8, 0, 0)
    assert len({server.client.output(str(job)) for job in range(4, 9)}) <= 2
    with pytest.raises(RefusedError, match="no host has over 2 slots"):
        server.shell("true", queue="far", cpus=3)
    with pytest.raises(UnsupportedError, match="lacks: resources"):
        server.shell("true", queue="far", resources=["gpu=1"])
    with pytest.raises(InvalidError, match="no SSH host 'c'; there are a, b"):
        server.client.create_queue("bad", backend="ssh", backend_options=["hosts=a,c"])


def test_requirements_and_preferences_choose_the_host(start_server, sshd):
    config = sshd.host("a", "attributes = { Speed = 1, Licensed = true }") + sshd.host("b", "attributes.Speed = 9")
    server = with_queue(start_server(config=config + sshd.host("c", 'volumes = ["v1"]\nattributes.Speed = 5')))
    wbem = server.wbem()
    eventually(lambda: [host["Status"] for host in wbem.EnumerateInstances("JSIM_SSHHost")] == ["OK"] * 3)

    def host_for(**wanted):
        document = write_jsdl(JobSpec(executable=b"true", queue="far", requirements=Requirements(**wanted)))
        return server.finished(server.client.submit_document(document).id).execution_host

    speed = Attribute("Speed")
    assert [host_for(candidate_hosts=(name,)) for name in "cba"] == ["c", "b", "a"]
    assert host_for(rank=speed) == "b"
    assert host_for(rank=speed, condition=Call("<", (speed, Constant(9))), operating_system="LINUX") == "c"
    assert host_for(volumes=(Volume("v1"),)) == "c"
    with pytest.raises(RefusedError, match=r"never run.*must be AIX"):
        host_for(operating_system="AIX")


def test_each_queue_and_job_is_tied_to_its_own_operating_system(start_server, sshd, tmp_path):
    server = start_server(config=sshd.host("a") + sshd.host("b"))
    server.client.create_queue("far", backend="ssh", backend_options=["hosts=b"])
    here, there, _ = (server.shell(until_exists(tmp_path / "end"), queue=queue) for queue in ("default", "far", "far"))
    server.reaches(there, "running")
    wbem = server.wbem()

    def partners(path, association, key):
        return [each[key] for each in wbem.AssociatorNames(path, AssocClass=association)]

    systems = {path["CSName"]: path for path in wbem.EnumerateInstanceNames("CIM_OperatingSystem")}
    (own,) = set(systems) - {"a", "b"}
    for name, queues, jobs in ((own, ["default"], [here]), ("a", [], []), ("b", ["far"], [there])):
        assert partners(systems[name], "CIM_BatchServicingQueue", "Name") == queues
        assert partners(systems[name], "CIM_OSServicingJob", "JobID") == jobs
        assert partners(systems[name], "CIM_RunningOS", "Name") == [name]
        assert partners(systems[name], "CIM_InstalledOS", "Name") == [name]
    jobs = wbem.EnumerateInstanceNames("CIM_BatchJob")
    assert [partners(job, "CIM_OSServicingJob", "CSName") for job in jobs] == [[own], ["b"], []]
    for link in wbem.EnumerateInstanceNames("CIM_RunningOS"):
        wbem.GetInstance(link)
    remote = wbem.GetInstance(systems["b"])
    assert (remote["Version"], remote["TotalVisibleMemorySize"]) == (
        os.uname().release,
        psutil.virtual_memory().total // 1024,
    )
    (tmp_path / "end").touch()
    server.client.wait("1", "2", "3")
    assert wbem.EnumerateInstanceNames("CIM_OSServicingJob") == []


@pytest.mark.parametrize("trusted", ["another key", "nothing"])
def test_a_host_with_an_unknown_key_gets_no_job(start_server, sshd, tmp_path, trusted):
    known = tmp_path / "known_hosts"
    known.write_text(f"[127.0.0.1]:{sshd.port} {sshd.key.with_suffix('.pub').read_text()}" * (trusted != "nothing"))
    server = with_queue(start_server(config=sshd.host("a", known_hosts=known)))
    job = server.shell("true", queue="far")
    eventually(lambda: "Host key is not trusted" in server.client.job(job).status)
    assert server.client.job(job).attempts == 0
    known.write_text(sshd.known_hosts.read_text())
    assert server.finished(job).state == "succeeded"


def test_a_refused_login_fails_the_job_by_name(start_server, sshd):
    server = with_queue(start_server(config=sshd.host("a", key=sshd.new_key("stranger"))))
    assert "Could not start: a: Permission denied" in server.finished(server.shell("true", queue="far")).status


def test_a_job_runs_only_in_the_account_that_its_owner_is_given(start_server, sshd, tmp_path):
    with unix_account() as ann, unix_account() as bob:
        config = (
            sshd.host("a") + sshd.host("b", f"accounts.{ann.name} = {{}}") + f'[staging]\nsandboxes = "{sshd.folder}/s"'
        )
        server = with_queue(start_server(config=config))
        as_ann, as_bob = (server.client_as(u.name, server.client.add_account(u.name, "user")) for u in (ann, bob))
        with pytest.raises(DeniedError, match=f"{bob.name} has no account on any host"):
            as_bob.submit(["true"], queue="far")
        (tmp_path / "in").write_text("given")
        job = as_ann.submit(["sh", "-c", "id -un; cp in out"], inputs={"in": tmp_path / "in"}, queue="far").id
        assert (server.finished(job).execution_host, as_ann.output(job)) == ("b", f"{ann.name}\n".encode())
        assert [path.stat().st_uid for path in sshd.folder.glob("s/*/out")] == [ann.uid]
        server.stop()


def test_a_job_whose_supervisor_died_is_lost_and_not_run_again(start_server, sshd, tmp_path):
    server = with_queue(start_server(config=sshd.host("a", folder=tmp_path / "jobs")))
    job = server.shell("echo $$; exec sleep 300", queue="far")
    pid = int(server.first_output(job))
    server.kill()
    (file,) = tmp_path.glob("jobs/*/*/supervisor")
    supervisor = psutil.Process(int(file.read_text().split()[0]))
    for process in (supervisor, *supervisor.children(recursive=True)):
        if process.pid != pid:
            process.kill()
    assert "result is unknown" in server.start().finished(job).status
    assert not is_alive(pid)


def test_a_job_killed_out_of_reach_is_ended_when_the_host_returns(start_server, sshd):
    server = with_queue(start_server(config='[hosts]\ngive_up_after = "1s"\n' + sshd.host("a")))
    job = server.shell("echo $$; exec sleep 300", queue="far")
    pid = int(server.first_output(job))
    sshd.interrupt()
    try:
        server.reaches(job, "unknown")
        server.client.cancel(job, kill=True)
        assert "may still be running" in server.finished(job).status
        assert is_alive(pid)
    finally:
        sshd.restore()
    eventually(lambda: not is_alive(pid), timeout=60)
