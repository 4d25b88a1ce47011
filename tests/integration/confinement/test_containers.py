"""Namespaces and cgroups, and that control and accounting work inside them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from jsim_provider.errors import InvalidError, UnsupportedError
from support import eventually, is_alive, program
from support.confinement import gated_criu_config, processes_of, require_root, traced
from support.jsdl import shell_job

KINDS = {"network": "net", "pid": "pid", "ipc": "ipc", "uts": "uts"}
ALL = list(KINDS)
SHOW = "cd /proc/self/ns/../../$$/ns && readlink net pid ipc uts"


@pytest.fixture
def server(shared_server):
    require_root()
    return shared_server


def own_namespaces(printed):
    ours = {name: os.readlink(f"/proc/self/ns/{kind}") for name, kind in KINDS.items()}
    assert len(printed.split()) == len(KINDS)
    return [name for name, link in ours.items() if link not in printed]


@pytest.mark.parametrize("wanted", [["network"], ["pid"], ["ipc"], ["uts"], ALL])
def test_a_job_gets_the_namespaces_that_it_names(server, wanted):
    done = server.jsim("run", "--namespaces", ",".join(wanted), "--", "sh", "-c", f"{SHOW}; exit 3", code=3)
    assert own_namespaces(done.stdout) == wanted


@pytest.mark.parametrize("options", [{"namespaces": ["network"]}, {"network": "none"}])
def test_a_job_pings_its_own_loopback(server, options):
    job = server.finished(server.shell(f"{program('ping')} -c 1 127.0.0.1", **options))
    assert job.status == "Completed", server.client.output(job.id, "stderr")


def test_a_document_asks_for_them_and_an_option_adds_a_cgroup(server):
    flags = "<ContainerParameter><PidNS>yes</PidNS><Uts>yes</Uts></ContainerParameter>"
    document = shell_job(f"{SHOW}; cat /proc/self/cgroup >&2", f"<JobFaultTolerance>{flags}</JobFaultTolerance>")
    job = server.finished(server.client.submit_document(document, container_type="cgroup").id)
    assert own_namespaces(server.client.output(job.id).decode()) == ["pid", "uts"]
    name = next(line for line in server.client.output(job.id, "stderr").decode().split() if "jsim-" in line)
    assert not list(Path("/sys/fs/cgroup").glob(f"**/{name.rpartition('/')[2]}"))


def test_suspending_and_cancelling_reach_an_orphan_inside(server):
    job = server.shell("(setsid sleep 60 &); echo up; exec sleep 60", namespaces=ALL, environment=traced(server))
    server.first_output(job)
    inside = eventually(lambda: len(found := processes_of(server, job)) == 2 and found)
    server.client.suspend(job)
    eventually(lambda: {each.status() for each in inside} == {psutil.STATUS_STOPPED})
    server.client.resume(job)
    eventually(lambda: psutil.STATUS_STOPPED not in {each.status() for each in inside})
    server.client.cancel(job)
    assert server.finished(job).exit_signal == 15
    assert not any(is_alive(each.pid) for each in inside)


def test_exec_runs_in_the_same_namespaces(server):
    job = server.shell(f"{SHOW}; exec sleep 60", namespaces=ALL, open_session=True)
    inside = server.first_output(job).decode()
    assert own_namespaces(inside) == ALL
    assert server.jsim("exec", job, "--", "sh", "-c", SHOW, stdin=subprocess.DEVNULL).stdout == inside
    server.client.suspend(job)
    assert server.jsim("exec", job, "--", "true", stdin=subprocess.DEVNULL, code=1).stderr.count("is suspended") == 1
    server.client.cancel(job)
    assert server.finished(job).state == "cancelled"


def test_the_cpu_of_orphans_counts(server):
    spin = f"{sys.executable} -S -c 'import time\nwhile time.process_time() < 0.2: pass'"
    job = server.finished(server.shell(f"({spin} &) | cat", namespaces=["pid"]))
    assert (job.state, job.cpu_time_used >= 0.15) == ("succeeded", True)


def test_a_program_that_cannot_start_says_why(server, tmp_path):
    (path := tmp_path / "broken").write_text("#!/no/such/shell\n")
    path.chmod(0o755)
    assert "Could not start" in server.finished(server.client.submit([path], namespaces=ALL).id).status


def test_the_kernel_holds_a_cgroup_to_its_memory_and_threads(server):
    hog = server.client.submit([sys.executable, "-c", "b'x' * 2**28"], container_type="cgroup", memory=40 << 20)
    job = server.finished(hog.id)
    assert "memory limit" in job.status
    assert job.peak_memory < 60 << 20
    document = shell_job("sleep 1 | sleep 1 | sleep 1 | sleep 1", posix="<ThreadCountLimit>3</ThreadCountLimit>")
    job = server.finished(server.client.submit_document(document, container_type="cgroup").id)
    assert b"fork" in server.client.output(job.id, "stderr")
    with pytest.raises(UnsupportedError, match="ThreadCountLimit only with --container cgroup"):
        server.client.submit_document(document)


def test_what_no_host_gives_is_refused_by_name(server):
    with pytest.raises(UnsupportedError, match="openvz"):
        server.shell("true", container_type="OpenVZ")
    with pytest.raises(InvalidError, match="'time'"):
        server.shell("true", namespaces=["time"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--network=none", "--network=tcp 8001"], "can't stand beside other rules"),
        (["--network=icmp 80"], "icmp has no ports"),
        (["--tty", "--raw"], "not both"),
        (["--checkpointer=none"], "leave it out for no checkpoints"),
        (["--checkpointer=singal"], "must be criu or signal"),
        (["--checkpoint-every=0"], "at least 1 second"),
    ],
)
def test_options_that_contradict_themselves_are_refused(server, options, cause):
    assert cause in server.jsim("submit", "--hold", *options, "--", "true", code=2).stderr


def test_an_ipv4_address_in_ipv6_form_is_that_address(server):
    job = server.shell("true", hold=True, network=["::ffff:192.0.2.2 ::ffff:198.51.100.0/120 ::/0 tcp"])
    assert server.client.confinement(job).network == ["192.0.2.2/32 198.51.100.0/24 ::/0 tcp"]


def test_an_ordinary_user_gets_namespaces_too():
    """The runner's modules are loaded first, since that user may be unable to read them."""
    require_root()
    script = f"""
import ctypes, os, subprocess
from jsim_provider.backends.local import capabilities
from jsim_provider.runner.confinement import container, linux
os.setgid(65534); os.setuid(65534); ctypes.CDLL(None).prctl(4, 1)  # dumpable, as after an exec
linux.become_subreaper()
kinds = capabilities.namespace_kinds({set(KINDS.values())})
box = container.Container(dict(namespaces=kinds, firewall=None, cgroups={{}}))
box.open()
box.spawn(["sh", "-c", "{SHOW}; id -u >&2; grep CapEff /proc/self/status >&2"], lambda: None).wait()
assert box.spawn(["{program("ping")}", "-c1", "127.0.0.1"], lambda: None, stdout=subprocess.DEVNULL).wait() == 0
box.close()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert own_namespaces(done.stdout) == ALL
    assert done.stderr.split() == ["65534", "CapEff:", "0" * 16]


def test_a_host_that_lacks_something_says_so_everywhere(start_server):
    require_root()
    server = start_server(prefix=[program("setpriv"), "--bounding-set=-sys_admin"], config='[confinement]\ncriu = "no"')
    listed = {each["name"]: each for each in json.loads(server.jsim("doctor", "--json").stdout)}
    assert {name for name, each in listed.items() if each["available"]} == {"cgroup", "signal"}
    assert "confinement.criu" in listed["criu"]["description"]
    assert {each["remedy"] for name, each in listed.items() if "criu" in name} == {listed["criu"]["remedy"]}
    modelled = server.wbem().EnumerateInstances("JSIM_HostCapability")
    assert {each["Name"]: each["Remedy"] for each in modelled} == {key: listed[key]["remedy"] for key in listed}
    for name, option in (("namespaces", "--network=none"), ("criu", "--checkpointer=criu")):
        refusal = server.jsim("submit", option, "--", "true", code=1).stderr
        assert listed[name]["description"] in refusal
        assert listed[name]["remedy"] in refusal


def test_a_launch_that_waits_for_a_trial_holds_up_no_other_job_and_can_be_cancelled(start_server, tmp_path):
    (gate := tmp_path / "open").touch()
    server = start_server(slots=3, config=gated_criu_config(tmp_path, gate))
    kept, cancelled = (server.shell(script, checkpointer="criu", hold=True) for script in ("true", "sleep 60"))
    server.stop()
    gate.unlink()
    server.start()
    for job in (kept, cancelled):
        server.client.release(job)
    assert server.finished(server.shell("true")).state == "succeeded"
    server.client.cancel(cancelled)
    assert not server.client.job(kept).is_finished
    gate.touch()
    assert [server.finished(job).state for job in (kept, cancelled)] == ["succeeded", "cancelled"]


def test_doctor_needs_no_server(server, tmp_path):
    table = server.jsim("doctor", env={"JSIM_STATE_DIR": str(tmp_path / "none")}).stdout
    assert table.splitlines()[1].split()[:2] == ["namespaces", "yes"]
