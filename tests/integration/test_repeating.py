"""A recurring job that repeats a submission, through CIM_BatchSchedulingData."""

import pytest
from pywbem import CIMInstance

from jsim_provider.errors import InvalidError
from support import eventually

SWEEP = """<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
xmlns:p="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"><JobDescription><Application><p:POSIXApplication>
<p:Executable>echo</p:Executable><p:Argument>x</p:Argument></p:POSIXApplication></Application></JobDescription>
<Sweep><Assignment><DocumentNode><Match>//p:Argument</Match></DocumentNode>
<Values><Value>a</Value><Value>b</Value></Values></Assignment></Sweep></JobDefinition>"""


def repeat(server, job_id):
    wbem = server.wbem()
    recurring = wbem.CreateInstance(
        CIMInstance("JSIM_RecurringBatchJob", {"ElementName": "r", "CronExpression": "@yearly"})
    )
    (job,) = [path for path in wbem.EnumerateInstanceNames("CIM_BatchJob") if path["JobID"] == job_id]
    wbem.CreateInstance(CIMInstance("CIM_BatchSchedulingData", {"ManagedElement": job, "SettingData": recurring}))


def run_once(server):
    runs = server.client.recurring_job("r").runs
    server.client.modify_recurring("r", every=1, max_runs=runs + 1)
    eventually(lambda: server.client.recurring_job("r").runs > runs)
    return server.finished(server.client.recurring_job("r").last_job).id


def test_a_sweep_is_repeated_whole(server):
    repeat(server, server.client.submit_document(SWEEP).job_ids[1])
    first = int(run_once(server))
    assert [server.client.output(server.finished(job)) for job in (first, first + 1)] == [b"a\n", b"b\n"]
    with pytest.raises(InvalidError, match="its sweep sets it"):
        server.client.modify_recurring("r", ["true"])


def test_uploaded_inputs_stay_until_nothing_can_need_them(server, start_server, tmp_path):
    (tmp_path / "in").write_text("uploaded")
    template = server.finished(server.client.submit(["cat", "in"], inputs={"in": tmp_path / "in"})).id
    repeat(server, template)
    server.client.delete(run_once(server))
    server.client.delete(template)
    server.client.back_up(tmp_path / "copy")
    server.stop()
    restored = start_server("copy")
    restored.client.drain(False)
    last = run_once(restored)
    assert restored.client.output(last) == b"uploaded"
    restored.client.delete_recurring("r")
    assert len(list(restored.folder.uploads.iterdir())) == 1
    restored.client.delete(last)
    assert not list(restored.folder.uploads.iterdir())


def test_the_repeated_job_keeps_its_inputs_when_the_recurring_job_goes(server, tmp_path):
    (tmp_path / "in").write_text("uploaded")
    template = server.client.submit(["cat", "in"], inputs={"in": tmp_path / "in"}, hold=True).id
    repeat(server, template)
    server.client.delete(run_once(server))
    server.client.delete_recurring("r")
    server.client.release(template)
    assert server.client.output(server.finished(template)) == b"uploaded"
