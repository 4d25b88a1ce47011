"""Backends in the model, and one from another package."""

import json
import tomllib

import pytest

from jsim_provider.errors import InvalidError, UnsupportedError
from support import ROOT

EXAMPLE = ROOT / "examples/backend"


@pytest.fixture
def server(start_server, tmp_path, monkeypatch):
    """With the example installed, and a package that is broken."""
    ((group, points),) = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"].items()
    (installed := tmp_path / "acme_rehearsal-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: acme-rehearsal\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nrehearsal = {points['rehearsal']}\nbroken = absent:B\n")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{EXAMPLE}")
    return start_server()


def test_a_backend_from_another_package_takes_jobs(server):
    server.jsim("queue", "create", "dry", "--backend", "rehearsal")
    assert server.jsim("run", "--queue", "dry", "--memory", "1G", "--", "make", "a b").stdout == "make 'a b'\n"
    with pytest.raises(UnsupportedError, match="'rehearsal' of queue 'dry' lacks: wall time limit, exclusive"):
        server.shell("true", queue="dry", wall_time=5, exclusive=True)
    with pytest.raises(InvalidError, match="whole number"):
        server.client.modify_queue("dry", backend_options=["seconds=soon"])
    server.client.modify_queue("dry", backend_options=["seconds=600"])
    job = server.reaches(server.shell("true", queue="dry"), "running").id
    server.kill()
    server.start().client.cancel(job)
    assert server.finished(job).state == "cancelled"


def test_the_model_shows_each_backend_with_its_features_and_queues(server):
    server.client.create_queue("dry", backend="rehearsal")
    wbem = server.wbem()
    backends = {each["Name"]: each for each in wbem.EnumerateInstances("JSIM_Backend")}
    assert {name: each["OperationalStatus"] for name, each in backends.items()} == {
        **{name: [2] for name in ("local", "slurm", "htcondor", "gridengine", "lsf", "ssh", "forward", "rehearsal")},
        "broken": [6],
    }
    assert "can't be loaded" in backends["broken"]["Description"]
    assert {"memory limit", "staging"} <= set(backends["rehearsal"]["Features"])
    assert "wall time limit" in set(backends["ssh"]["Features"]) - set(backends["rehearsal"]["Features"])
    for name, queues in (("local", ["default"]), ("rehearsal", ["dry"]), ("ssh", [])):
        found = wbem.AssociatorNames(backends[name].path, ResultClass="CIM_BatchQueue")
        assert [path["Name"] for path in found] == queues
    listed = json.loads(server.jsim("queue", "backends", "--json").stdout)
    assert {each["name"]: each["features"] for each in listed} == {n: b["Features"] for n, b in backends.items()}


def test_a_server_goes_on_without_a_backend_and_takes_its_jobs_up_when_it_is_back(server):
    server.client.create_queue("dry", backend="rehearsal", backend_options=["seconds=600"], max_running=3)
    kept, cancelled, killed, waiting = (server.shell("true", queue="dry") for _ in range(4))
    server.reaches(killed, "running")
    server.stop()
    installed = server.environment.pop("PYTHONPATH")
    client = server.start().client
    assert "There is no backend 'rehearsal'" in server.log.read_text()
    assert server.finished(server.shell("true")).state == "succeeded"
    assert (client.job(kept).state, client.output(kept)) == ("unknown", b"")
    assert "'rehearsal' is missing; install it" in client.job(waiting).status
    assert "backend is missing" in client.queue("dry").status
    statuses = {each["Name"]: each["OperationalStatus"] for each in server.wbem().EnumerateInstances("JSIM_Backend")}
    assert statuses["rehearsal"] == [6]
    statuses = {each["Name"]: each["OperationalStatus"] for each in server.wbem().EnumerateInstances("JSIM_BatchQueue")}
    assert statuses == {"default": [2], "dry": [16]}
    with pytest.raises(UnsupportedError, match=r"'rehearsal'.*install it"):
        server.shell("true", queue="dry")
    with pytest.raises(UnsupportedError, match="'rehearsal'"):
        client.create_queue("another", backend="rehearsal")
    client.modify_queue("dry", max_running=1)
    client.cancel(cancelled)
    assert "when its backend is back" in client.job(cancelled).status
    client.cancel(killed, kill=True)
    assert "may still be running" in server.finished(killed).status

    server.stop()
    server.environment["PYTHONPATH"] = installed
    server.start()
    assert server.reaches(kept, "running").attempts == 1
    assert server.finished(cancelled).state == "cancelled"
    assert "MaxRunningJobs" in server.client.job(waiting).status


def test_a_queue_without_its_backend_can_get_another_or_be_deleted(server):
    jobs = {}
    for name in ("changed", "deleted"):
        server.client.create_queue(name, backend="rehearsal", enabled=False)
        jobs[name] = server.shell("true", queue=name)
    server.stop()
    del server.environment["PYTHONPATH"]
    client = server.start().client
    client.modify_queue("changed", backend="local", enabled=True)
    assert server.finished(jobs["changed"]).state == "succeeded"
    client.delete(jobs["deleted"])
    client.delete_queue("deleted")


def test_the_ssh_backend_without_its_extra_is_missing(start_server, tmp_path):
    server = start_server(config='[hosts.ssh.a]\naddress = "127.0.0.1"\nkey = "no-such-key"')  # so it never connects
    server.client.create_queue("far", backend="ssh")
    job = server.shell("true", queue="far", hold=True)
    server.stop()
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['asyncssh'] = None")
    server.environment["PYTHONPATH"] = str(tmp_path)
    server.start().client.release(job)
    assert "'ssh' is missing" in server.client.job(job).status
    assert "jsim-provider[ssh]" in {each.name: each.description for each in server.client.backends()}["ssh"]
    assert len(server.wbem().EnumerateInstances("CIM_ComputerSystem")) == 1
