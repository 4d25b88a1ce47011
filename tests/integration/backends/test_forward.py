"""What is particular to forwarding. The contract suite has the rest."""

import json
import os
import shutil
from contextlib import ExitStack, closing

import pytest
import pywbem

from jsim_provider.backends.forward.connecting import connect
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import load_config
from jsim_provider.errors import DeniedError, InvalidError, NotFoundError, RefusedError
from support import eventually, is_alive, until_exists
from support.accounts import unix_account
from support.backends import group
from support.backends.forward import System, server_section
from support.daemons import USER
from support.faulty_proxy import FaultyProxy

pytestmark = group("forward")


@pytest.fixture
def other(systems):
    return systems("forward")


@pytest.fixture
def pair(tmp_path):
    """Two servers, which each know both as `a` and `b`."""
    with ExitStack() as stack:
        servers = []
        for name in "ab":
            (tmp_path / name).mkdir()
            servers.append(System(tmp_path / name))
            stack.callback(servers[-1].stop)
        for server in servers:
            server.start(servers[0].section("a") + servers[1].section("b"))
        yield servers


def forwarding(start_server, other, config=None, to=None):
    server = start_server(config=config or other.config)
    server.client.create_queue("out")
    server.client.forward("out", "other", to)
    return server


def there(other, job):
    return other.client.job(job.backend_job_id.partition("@")[0])


def test_a_cim_client_creates_and_removes_forwarding(start_server, other):
    server = start_server(config=other.config)
    wbem = server.wbem()
    (queue,) = wbem.EnumerateInstanceNames("CIM_BatchQueue")
    points = {path["Name"]: path for path in wbem.EnumerateInstanceNames("CIM_BatchSAP")}

    def link_to(name):
        ends = {"Antecedent": points[name], "Dependent": queue}
        return wbem.CreateInstance(pywbem.CIMInstance("CIM_QueueForwardsToBatchSAP", ends))

    with pytest.raises(pywbem.CIMError, match="loop"):
        link_to("cim-xml")
    link = link_to("other")
    with pytest.raises(pywbem.CIMError, match="ALREADY_EXISTS"):
        link_to("other")
    assert wbem.GetInstance(link)["RemoteQueueName"] == "default"
    (point,) = wbem.Associators(queue, AssocClass="CIM_QueueForwardsToBatchSAP")
    assert point["URL"] == f"http://127.0.0.1:{other.port}"
    assert server.finished(server.shell("true", name="by CIM")).state == "succeeded"
    shown = str([each.tomof() for each in wbem.EnumerateInstances("CIM_ManagedElement")])
    assert other.state.credential.read_text() not in shown
    assert str(other.state.credential) not in shown
    wbem.DeleteInstance(link)
    assert wbem.EnumerateInstances("CIM_QueueForwardsToBatchSAP") == []
    server.finished(server.shell("true", name="by CIM"))
    assert [job.name for job in other.client.jobs()].count("by CIM") == 1


def test_the_command_line_forwards_and_the_job_keeps_its_terms(start_server, other, tmp_path):
    other.client.create_queue("named")
    server = start_server(config=other.config)
    server.jsim("queue", "create", "out", "--max-wall-time", "10m")
    assert (
        "no queue named 'absent'"
        in server.jsim("queue", "forward", "out", "other", "--to-queue", "absent", code=1).stderr
    )
    server.jsim("queue", "forward", "out", "other", "--to-queue", "named")
    job = server.reaches(server.shell("sleep 300", queue="out", name="mine", cpus=2), "running")
    remote = there(other, job)
    assert (remote.queue, remote.name, remote.cpus, remote.wall_time) == ("named", "mine", 2, 600)
    # Where the job runs is known once the other server has been asked, which happens in the background.
    (link,) = eventually(lambda: server.wbem().EnumerateInstanceNames("CIM_OSServicingJob"))
    assert (link["Antecedent"]["CSName"], link["Dependent"]["JobID"]) == ("other", job.id)
    with pytest.raises(RefusedError, match="has started jobs"):
        server.client.stop_forwarding("out")
    other.client.cancel(remote.id)
    assert server.finished(job.id).status == f"Cancelled by {USER} on other"
    assert "other: The job can never run" in server.finished(server.shell("true", queue="out", cpus=99)).status
    server.jsim("queue", "unforward", "out")
    assert json.loads(server.jsim("queue", "show", "out", "--json").stdout)["backend"] == "local"
    with pytest.raises(NotFoundError, match="no server named 'nobody'"):
        server.client.forward("out", "nobody")
    with pytest.raises(InvalidError, match="no option 'password=x'"):
        server.client.create_queue("bad", backend="forward", backend_options=["server=other", "password=x"])


def test_files_go_there_and_come_back(start_server, other, tmp_path):
    server = forwarding(start_server, other)
    (tmp_path / "run").write_text("#!/bin/sh\ncat in/data; mkdir out; cp in/data out/copy; pwd >where\n")
    (tmp_path / "run").chmod(0o755)
    (tmp_path / "data").write_bytes(data := os.urandom(1_500_000))
    job = server.client.submit(
        ["./run"], inputs={"run": tmp_path / "run", "in/data": tmp_path / "data"}, queue="out"
    ).id
    assert server.finished(job).status == "Completed"
    server.client.fetch(job, folder=tmp_path)
    assert (tmp_path / "out/copy").read_bytes() == server.client.output(job) == data
    assert (tmp_path / "where").read_text().startswith(str(other.state.path))


def test_a_sandbox_comes_back_as_the_job_left_it(start_server, other, tmp_path):
    server = start_server(config=f'[staging]\nsandboxes = "{tmp_path}/a&b.[c"\n{other.config}')
    other.create_queue(server, "out")
    (tmp_path / "input").touch()
    script = (
        "mkdir empty run1; echo result > run1/data; chmod 640 run1/data; touch -d @86400 run1/data; "
        "truncate -s 1G holes;"
        'ln -s run1 latest; ln -s "$(pwd -P)/run1/data" full; ln -s /nowhere dangling; rm input'
    )
    job = server.shell(script, inputs={"input": tmp_path / "input"}, queue="out")
    assert server.finished(job).status == "Completed"
    sandbox = server.sandbox_path(job).resolve()
    assert sorted(os.listdir(sandbox)) == ["dangling", "empty", "full", "holes", "latest", "run1"]
    links = [os.readlink(sandbox / name) for name in ("latest", "full", "dangling")]
    assert links == ["run1", f"{sandbox}/run1/data", "/nowhere"]
    data, holes = (sandbox / "latest/data").stat(), (sandbox / "holes").stat()
    assert (data.st_mode & 0o777, data.st_mtime, holes.st_size) == (0o640, 86400, 1 << 30)
    assert holes.st_blocks < 1000


def test_deleting_a_job_deletes_each_attempt_there_even_after_an_outage(start_server, pair):
    other = pair[0]
    server = forwarding(start_server, other, other.section("other"))
    retried = server.finished(server.shell("false", queue="out", retries=1, retry_delay=0)).id
    late, kept = (server.finished(server.shell("true", queue="out", name=name)).id for name in ("late", "kept"))
    assert len(other.client.jobs()) == 4
    server.client.delete(retried)
    eventually(lambda: [job.name for job in other.client.jobs()] == ["late", "kept"])
    server.client.stop_forwarding("out")
    other.interrupt()
    server.client.delete(late)
    server.kill()
    server.start()
    other.restore()
    eventually(lambda: [job.name for job in other.client.jobs()] == ["kept"])

    server.stop()
    shutil.copytree(server.state, server.state.with_name("copy"))
    start_server("copy").client.delete(kept)
    assert not list(server.state.with_name("copy").glob("forwarded-*"))


def test_jobs_wait_here_while_the_queue_there_is_closed(start_server, other):
    other.client.create_queue("closed", accepting=False)
    server = forwarding(start_server, other, to="closed")
    array = server.shell("true", queue="out", array="1-12")
    eventually(lambda: "not accepting" in server.client.job("1").status)
    server.client.cancel("1")
    assert server.finished("1").state == "cancelled"
    other.client.modify_queue("closed", accepting=True)
    assert server.client.wait(array, timeout=60) == (12, 0, 1)
    assert len(other.client.jobs(queue="closed")) == 11


def test_a_queue_there_is_closed_by_either_gate_by_being_full_or_by_being_disabled(other, tmp_path):
    (tmp_path / "jsim.toml").write_text(other.config)
    settings = load_config(tmp_path / "jsim.toml").hosts.servers["other"]
    other.client.create_queue("shut", accepting=False)
    other.client.create_queue("shut-to-service")
    other.client.accept_from_service("shut-to-service", False)
    other.client.create_queue("full", max_jobs=1)
    other.client.submit(["true"], queue="full", hold=True)
    other.client.create_queue("paused", enabled=False)
    expected = {"default": "yes", "absent": "never"} | dict.fromkeys(
        ["shut", "shut-to-service", "full", "paused"], "closed"
    )
    with closing(connect(settings, USER)) as peer:
        assert {name: peer.offer(JobSpec(executable=b"true", queue=name)).answer for name in expected} == expected


def test_jobs_wait_for_a_draining_server(start_server, other, request):
    server = forwarding(start_server, other)
    other.client.drain()
    request.addfinalizer(lambda: other.client.drain(False))
    job = server.shell("true", queue="out")
    eventually(lambda: "the server is draining" in server.client.job(job).status)
    other.client.drain(False)
    assert server.finished(job).state == "succeeded"


def test_a_lost_answer_neither_doubles_a_job_nor_hides_it_from_cancel(start_server, other, tmp_path, request):
    request.addfinalizer((proxy := FaultyProxy(other.port)).close)
    proxy.lost_answers = [b"SubmitDocument", b"SettleRequest"]
    server = forwarding(start_server, other, server_section("other", proxy.url, other.state.credential))
    job = server.shell(f"echo $$ >> {tmp_path}/ran; exec sleep 300", queue="out")
    eventually(lambda: proxy.lost >= 2 and (tmp_path / "ran").exists())
    assert server.client.job(job).state == "unknown"
    server.client.cancel(job)
    server.kill()
    proxy.lost_answers = []
    assert server.start().finished(job).state == "cancelled"
    (pid,) = (tmp_path / "ran").read_text().split()
    assert not is_alive(int(pid))


def test_loops_are_refused(pair):
    a, b = pair
    for server in pair:
        server.client.create_queue("out")
    with pytest.raises(RefusedError, match="loop"):
        a.client.forward("out", "a")
    a.client.forward("out", "b", "out")
    with pytest.raises(RefusedError, match="loop"):
        b.client.forward("out", "a", "out")
    b.client.create_queue("back")
    b.client.forward("back", "a", "default")  # no job of a's gets into this queue
    with pytest.raises(RefusedError, match="loop"):
        b.client.modify_queue("out", backend="forward", backend_options=["server=a", "queue=out"])
    # A loop that could not be seen when it was made is found by the first job.
    a.interrupt()
    b.client.forward("out", "a", "out")
    a.restore()
    job = a.client.submit(["true"], queue="out").id
    a.client.wait(job, timeout=60)
    assert "loop" in a.client.job(job).status
    assert [len(server.client.jobs()) for server in pair] == [1, 1]


def set_up_anew(server):
    server.stop()
    shutil.rmtree(server.state.path)
    server.start()


def test_a_server_that_was_set_up_anew_is_not_taken_for_the_old_one(pair, tmp_path):
    a, b = pair
    a.client.forward("default", "b")
    job = a.client.submit(["sh", "-c", until_exists(tmp_path / "end")]).id
    eventually(lambda: a.client.job(job).state == "running")
    a.interrupt()
    set_up_anew(b)
    assert b.client.submit(["sleep", "300"]).id == "1"
    a.restore()
    a.client.wait(job, timeout=60)
    assert "b no longer has the job" in a.client.job(job).status
    assert b.client.job("1").state == "running"


def test_no_job_fails_for_a_password_that_has_been_replaced(pair):
    a, b = pair
    a.client.forward("default", "b")
    a.client.wait(a.client.submit(["true"]).id, timeout=60)
    set_up_anew(b)
    a.client.wait(job := a.client.submit(["true"]).id, timeout=60)
    assert a.client.job(job).status == "Completed"


def test_a_job_waits_while_its_owners_password_is_wrong(start_server, other, tmp_path):
    shutil.copy(other.state.credential, token := tmp_path / "token")
    server = forwarding(start_server, other, server_section("other", f"http://127.0.0.1:{other.port}", token))
    server.stop()
    token.write_text("wrong")
    job = server.start().shell("true", queue="out")
    assert "password is wrong" in server.reaches(job, "blocked").status
    shutil.copy(other.state.credential, token)
    assert server.finished(job).state == "succeeded"


def test_jobs_that_get_the_ids_of_lost_ones_are_still_followed(start_server, pair, tmp_path):
    _, b = pair
    shutil.copy(b.state.credential, token := tmp_path / "token")
    server = forwarding(start_server, b, server_section("other", f"http://127.0.0.1:{b.port}", token))
    lost = server.shell("sleep 300", queue="out", array="1-4")
    eventually(lambda: [job.state for job in server.client.jobs()] == ["running"] * 4)
    server.stop()
    set_up_anew(b)
    server.start()
    eventually(lambda: all(job.state == "unknown" for job in server.client.jobs()))
    shutil.copy(b.state.credential, token)
    new = server.shell(until_exists(tmp_path / "end"), queue="out", array="1-4")
    assert server.client.wait(lost, timeout=60) == (4, 0, 4)
    eventually(lambda: len(server.client.jobs(states=["running"])) == 4)
    (tmp_path / "end").touch()
    assert server.client.wait(new, timeout=20) == (4, 0, 0)


def test_a_job_runs_only_in_the_account_that_its_owner_is_given(start_server, other, tmp_path):
    with unix_account() as ann, unix_account() as bob:
        (token := tmp_path / "token").write_text(other.client.add_account(ann.name, "user"))
        config = f'{other.config}accounts.{ann.name}.password_file = "{token}"'
        server = forwarding(start_server, other, config)
        as_ann, as_bob = (server.client_as(u.name, server.client.add_account(u.name, "user")) for u in (ann, bob))
        with pytest.raises(DeniedError, match=f"{bob.name} has no account on other"):
            as_bob.submit(["true"], queue="out")
        with pytest.raises(DeniedError, match="administrator"):
            as_ann.stop_forwarding("out")
        job = as_ann.submit(["id", "-un"], queue="out").id
        assert (server.finished(job).state, as_ann.output(job)) == ("succeeded", f"{ann.name}\n".encode())


@pytest.fixture
def secure(tmp_path):
    """A server with a generated certificate."""
    (tmp_path / "secure").mkdir()
    system = System(tmp_path / "secure")
    system.start("[server]\ntls = true")
    system.config = system.config.replace("http:", "https:")
    yield system
    system.stop()


def test_forwarding_to_a_server_that_is_not_trusted_is_refused(start_server, secure):
    with pytest.raises(RefusedError, match=r"other: Its certificate is not trusted \(.*self.signed.*ca_file"):
        forwarding(start_server, secure)


def test_jobs_carry_on_once_a_renewed_certificate_is_copied(start_server, secure, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    certificate = secure.state.address().ca_file
    shutil.copy(certificate, tmp_path / "ca.pem")
    server = forwarding(start_server, secure, secure.config + 'ca_file = "~/ca.pem"\n')
    job = server.shell(f"{until_exists(tmp_path / 'end')}; echo kept", queue="out")
    server.reaches(job, "running")
    secure.interrupt()
    os.remove(certificate)
    secure.restore()
    eventually(lambda: "not trusted" in server.client.job(job).status)
    shutil.copy(certificate, tmp_path / "ca.pem")
    (tmp_path / "end").touch()
    assert server.finished(job).state == "succeeded"
    assert server.client.output(job) == b"kept\n"


def test_jobs_wait_while_the_ca_file_is_missing(start_server, secure, tmp_path):
    shutil.copy(certificate := secure.state.address().ca_file, copy := tmp_path / "ca.pem")
    server = forwarding(start_server, secure, secure.config + f'ca_file = "{copy}"\n')
    copy.unlink()
    job = server.shell("true", queue="out")
    eventually(lambda: "CA file" in server.client.job(job).status)
    shutil.copy(certificate, copy)
    assert server.finished(job).state == "succeeded"
