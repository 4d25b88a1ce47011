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
        **{name: [2] for name in ("local", "slurm", "htcondor", "ssh", "forward", "rehearsal")},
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
