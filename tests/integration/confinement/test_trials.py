"""While the server tries what the host can do, only those who need the answer wait."""

from concurrent.futures import ThreadPoolExecutor

from support import eventually
from support.confinement import gated_criu_config


def test_a_submission_that_waits_for_a_trial_holds_up_no_other_request(start_server, tmp_path):
    server = start_server(config=gated_criu_config(tmp_path, gate := tmp_path / "open"))
    assert server.finished(server.shell("true")).state == "succeeded"
    assert not (tmp_path / "waiting").exists()
    with ThreadPoolExecutor() as threads:
        submitted = threads.submit(server.client_as(*server.address[1:3]).submit, ["true"], checkpointer="criu")
        listed = threads.submit(server.client_as(*server.address[1:3]).capabilities)
        eventually((tmp_path / "waiting").exists)
        assert server.finished(server.shell("true")).state == "succeeded"
        modelled = {each["Name"]: each for each in server.wbem().EnumerateInstances("JSIM_HostCapability")}
        assert "under way" in modelled["criu"]["Description"]
        assert not submitted.done()
        gate.touch()
    assert server.finished(submitted.result().id).state == "succeeded"
    assert {each.name: each.available for each in listed.result()}["criu"]
