"""A cluster's nodes in the model, and jobs that have a say in where and when they run."""

import os
import platform
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from jsim_provider.batch.classad import evaluate
from jsim_provider.batch.expressions import Attribute, Call, Constant
from jsim_provider.batch.requirements import Bound, Demand, Requirements, Span
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import RefusedError, UnsupportedError
from jsim_provider.languages.jsdl.writer import write_jsdl
from support import eventually, until_exists
from support.clusters import each_cluster, handed_over, htcondor, only, slurm

ON_LINUX = Call("==", (Attribute("OpSys"), Constant("LINUX")))
IS_N2 = Call("==", (Attribute("Machine"), Constant("n2")))


def submit(server, script="true", *, queue="open", cpus=1, **wanted):
    spec = JobSpec(
        executable=b"/bin/sh", arguments=(b"-c", script.encode()), cpus=cpus, requirements=Requirements(**wanted)
    )
    return server.client.submit_document(write_jsdl(spec).decode(), queue=queue).id


def with_nodes(server):
    eventually(lambda: server.wbem().EnumerateInstanceNames("JSIM_ClusterNode"))
    return server


def related(wbem, path, association, name):
    return [each[name] for each in wbem.AssociatorNames(path, AssocClass=association)]


@each_cluster
def test_nodes_are_operating_systems_that_serve_queues_and_jobs(name, serve, tmp_path):
    server = with_nodes(serve())
    wbem = server.wbem()
    job = server.reaches(server.shell(until_exists(tmp_path / "end"), queue="open"), "running")
    (path,) = wbem.EnumerateInstanceNames("JSIM_BatchJob")
    (system,) = wbem.Associators(path, AssocClass="CIM_OSServicingJob")
    assert (system["CSName"], system["OSType"], system["Status"]) == (f"{name}:{job.execution_host}", 36, "OK")
    assert system["TotalVisibleMemorySize"] >= 1000 * 1024
    assert related(wbem, system.path, "CIM_OSServicingJob", "JobID") == [job.id]
    assert sorted(related(wbem, system.path, "CIM_BatchServicingQueue", "Name")) == ["closed", "open"]
    (node,) = wbem.Associators(system.path, AssocClass="CIM_RunningOS")
    assert (node["ElementName"], node["Backend"], node["CPUs"] > 0) == (job.execution_host, name, True)
    (tmp_path / "end").touch()
    server.finished(job.id)
    assert not related(wbem, system.path, "CIM_OSServicingJob", "JobID")


@each_cluster
def test_a_job_runs_on_a_node_that_meets_its_conditions(serve):
    server = serve()
    memory = Demand("IndividualPhysicalMemory", (Span(lower=Bound(2**29, tolerance=0.01)),))
    job = submit(server, condition=ON_LINUX, rank=Attribute("Cpus"), candidate_hosts=("*",), demands=(memory,))
    assert server.finished(job).state == "succeeded"


@only("slurm", "gridengine", "lsf")
def test_a_job_that_no_node_suits_is_refused_or_waits(serve):
    server = with_nodes(serve())
    with pytest.raises(RefusedError, match=r"can never run: Requirements \(Memory > 1099511627776\) is not true on"):
        submit(server, condition=Call(">", (Attribute("Memory"), Constant(2**40))))
    later = submit(server, condition=Call(">", (Attribute("CurrentTime"), Constant(2**40))))
    assert "CurrentTime is" in server.reaches(later, "blocked").status
    assert server.client.job(later).backend_job_id is None


@slurm
def test_slurm_runs_a_job_only_where_it_may_and_first_where_it_likes(serve, system, tmp_path):
    server = with_nodes(serve())
    for wanted in ({"condition": IS_N2}, {"excluded_hosts": ("n1",)}, {"candidate_hosts": ("?2",)}, {"rank": IS_N2}):
        assert server.finished(submit(server, **wanted)).execution_host == "n2"
    assert server.finished(submit(server, architecture=platform.machine())).state == "succeeded"

    server.reaches(submit(server, until_exists(tmp_path / "end"), cpus=2, condition=IS_N2), "running")
    bound = submit(server, condition=IS_N2)
    handed_over(server, bound)
    server.client.hold(bound)  # or it would keep the next job waiting
    assert server.finished(submit(server, rank=IS_N2)).execution_host == "n1"
    server.client.release(bound)
    (tmp_path / "end").touch()
    assert server.finished(bound).execution_host == "n2"


@slurm
def test_a_preference_for_a_node_keeps_no_job_waiting_or_from_running(serve, system):
    server = with_nodes(serve())
    system.run("scontrol", "update", "NodeName=n1", "AvailableFeatures=old", "ActiveFeatures=old")
    reservation = ["ReservationName=theirs", "Nodes=n2", "Users=nobody", "StartTime=now", "Duration=10"]
    try:
        system.create_queue(server, "old", "constraint=old")
        assert server.finished(submit(server, queue="old", rank=IS_N2)).execution_host == "n1"
        assert server.finished(submit(server, condition=Attribute("old"))).execution_host == "n1"
        system.run("scontrol", "create", "reservation", *reservation)
        assert server.finished(submit(server, rank=IS_N2)).execution_host == "n1"
    finally:
        system.run("scontrol", "delete", reservation[0], check=False)
        system.run("scontrol", "update", "NodeName=n1", "ActiveFeatures=")
        system.run("scontrol", "update", "NodeName=n1", "AvailableFeatures=")


@htcondor
def test_htcondor_judges_requirements_as_we_do(serve, system):
    """Each is true by our rules, so the job runs only if each is by HTCondor's too."""
    machine, cpus, now = Attribute("Machine"), Attribute("Cpus"), Attribute("CurrentTime")
    moment = Call("+", (Call("*", (now, Constant(0))), Constant(1_700_000_000)))
    awkward = 'a "b" \\c $(ProcId) $$(Machine) $ENV(HOME)'
    expressions = [
        Call("size", (Call("strcat", (machine, Constant(awkward))),)),
        Call("glob", (Constant("l?c[a-c]l*"), machine)),
        Call("glob", (Constant("l.*"), machine)),
        Call("regexp", (Constant(r"^L\w+T$"), machine, Constant("i"))),
        Call("/", (Call("-", (cpus,)), Constant(3))),
        Call("!", (Call("isundefined", (Attribute("NoSuchThing"),)),)),
        Call("toupper", (Call("substr", (machine, Constant(1), Constant(3))),)),
        Attribute("OpSysVersion"),
        Attribute("Arch"),
        *(Call(f"get{part}", (moment,)) for part in ("year", "month", "dayofmonth", "dayofweek", "hours", "minutes")),
    ]
    host = {"machine": "localhost", "cpus": 4, "currenttime": int(time.time())}
    host |= {"opsysversion": os.uname().release, "arch": os.uname().machine}
    server = serve()
    for expression in expressions:
        clause = Call("=?=", (expression, Constant(evaluate(expression, host))))
        foreign_id = handed_over(server, submit(server, queue="closed", rank=clause))
        parsed = system.run("condor_q", "-all", foreign_id, "-af:r", "Rank").strip().replace("TARGET.", "MY.")
        assert system.run("condor_status", "-limit", "1", "-af", parsed) == "true\n", parsed
    clauses = [Call("=?=", (each, Constant(evaluate(each, host)))) for each in expressions]
    job = submit(server, condition=Call("&&", tuple(clauses)), architecture=platform.machine())
    assert server.finished(job).state == "succeeded"

    unmatched = handed_over(server, submit(server, excluded_hosts=("localhost",), rank=Attribute("Mips")))
    assert system.run("condor_q", "-all", unmatched, "-af:r", "Rank") == "TARGET.Mips\n"
    assert "No machines matched" in system.run("condor_q", "-all", "-analyze", unmatched)


@htcondor
def test_what_htcondor_cannot_judge_is_refused(serve):
    server = serve()
    with pytest.raises(UnsupportedError, match="does not know the Uptime"):
        submit(server, condition=Call(">", (Attribute("Uptime"), Constant(1))))
    with pytest.raises(UnsupportedError, match="can't be given the text"):
        submit(server, condition=Call("==", (Attribute("Machine"), Constant("a\nqueue 5"))))


def window_closing_in(seconds):
    now = datetime.now(UTC)
    return f"{now - timedelta(hours=1):%H:%M:%S}-{now + timedelta(seconds=seconds):%H:%M:%S}"


@slurm
def test_slurm_s_time_limit_leaves_room_for_the_hours_between_windows(serve, system):
    server = serve()
    job = server.shell("true", queue="closed", windows=[window_closing_in(3600)], time_zone="UTC", wall_time=600)
    assert system.run("squeue", "-h", "-j", handed_over(server, job), "-o", "%l") == "23:10:00\n"


@each_cluster
def test_a_job_stands_still_once_its_window_has_closed(serve):
    server = serve()
    job = server.shell("echo $$; exec sleep 300", queue="open", windows=[window_closing_in(8)], time_zone="UTC")
    status = f"/proc/{int(server.first_output(job))}/status"
    server.reaches(job, "suspended")
    eventually(lambda: "T (stopped)" in Path(status).read_text())
