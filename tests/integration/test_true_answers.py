"""A request does what its name says, and what is shown of a job is so."""

import os
import socket

import pytest
import pywbem

from jsim_provider.errors import InvalidError, RefusedError
from support import program


def states(server, array):
    return [job.state for job in server.client.jobs(array)]


def test_hold_and_release_take_an_array_s_waiting_jobs_and_suspend_and_resume_its_running_ones(server):
    array = server.client.submit(["sleep", "600"], array="1-5")
    server.reaches(array.job_ids[1], "running")
    for verb, said, expected in [
        ("hold", "Held 3 of 5 jobs", ["running"] * 2 + ["held"] * 3),
        ("resume", None, ["running"] * 2 + ["held"] * 3),
        ("suspend", "Suspended 2 of 5 jobs", ["suspended"] * 2 + ["held"] * 3),
        ("release", "Released 3 of 5 jobs", ["suspended"] * 2 + ["pending"] * 3),
        ("resume", "Resumed 2 of 5 jobs", ["running"] * 2 + ["pending"] * 3),
        ("release", "Released 0 of 5 jobs", ["running"] * 2 + ["pending"] * 3),
        ("cancel", "Cancelled 5 of 5 jobs", None),
    ]:
        done = server.jsim(verb, array.id, code=0 if said else 1)
        assert done.stderr.strip() == (said or f"jsim: Job {array.job_ids[2]} is held, not suspended; release it")
        assert expected in (None, states(server, array))


def test_the_wrong_verb_for_one_job_names_the_right_one(server):
    client = server.client
    running, held = server.shell("sleep 600"), server.shell("true", hold=True)
    server.reaches(running, "running")
    with pytest.raises(RefusedError, match="suspend it"):
        client.hold(running)
    with pytest.raises(RefusedError, match="hold it"):
        client.suspend(held)
    assert server.jsim("suspend", running).stderr == ""
    with pytest.raises(RefusedError, match="resume it"):
        client.release(running)
    assert states(server, [running, held]) == ["suspended", "held"]


def test_request_state_change_holds_or_suspends(server):
    wbem, job = server.wbem(), server.shell("sleep 600")
    server.reaches(job, "running")
    (path,) = wbem.EnumerateInstanceNames("CIM_BatchJob")
    for requested, state in ((3, "suspended"), (2, "running")):
        wbem.InvokeMethod("RequestStateChange", path, RequestedState=pywbem.Uint16(requested))
        assert server.client.job(job).state == state


def test_a_job_shows_the_name_that_its_host_had_when_it_ran(server):
    if os.geteuid() != 0:
        pytest.skip("renaming the host needs root")
    finished, running = server.finished(server.shell("true")).id, server.shell("sleep 600")
    server.reaches(running, "running")
    server.stop()
    server.prefix = [program("unshare"), "--uts", "sh", "-c", 'echo renamed >/proc/sys/kernel/hostname; exec "$@"', "-"]
    later = server.start().finished(server.shell("true")).id
    server.client.cancel(running)
    server.finished(running)
    hosts = [job.execution_host for job in server.client.jobs(finished, running, later)]
    assert hosts == [socket.gethostname(), socket.gethostname(), "renamed"]


def test_states_are_named_in_any_case_and_any_telling_field_shows_that_a_job_has_finished(server):
    client = server.client
    failed, held = server.finished(server.shell("false")).id, server.shell("true", hold=True)
    assert [job.id for job in client.jobs(states=["Failed"])] == [failed]
    assert held in server.jsim("jobs", "--state", "HELD").stdout
    for fields in (("id", "state"), ("finished_at",)):
        assert [job.is_finished for job in client.jobs(fields=fields)] == [True, False]
    with pytest.raises(InvalidError, match="'state'"):
        assert client.jobs(fields=["id"])[0].is_finished


def test_a_memory_limit_that_no_program_could_meet_is_refused(server):
    assert "write 4000M" in server.jsim("submit", "-m", "4000", "--", "true", code=2).stderr
    assert "write 4000M" in server.jsim("recur", "add", "x", "--every", "1h", "-m", "4000", "true", code=2).stderr
    assert not server.client.jobs()
    server.jsim("run", "-m", "100M", "--", "true")
