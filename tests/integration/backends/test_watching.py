"""A Slurm cluster's own jobs, seen by a client that knows only the CIM_ names."""

from contextlib import closing

import pytest
import pywbem

from support import eventually, until_exists
from support.accounts import unix_account
from support.backends import group
from support.listeners import Listener, subscribe

pytestmark = group("slurm")


@pytest.fixture
def slurm(systems):
    system = systems("slurm")
    yield system
    system.run("scancel", "--me")


@pytest.fixture
def wbem(slurm, start_server):
    wbem = start_server(config=f'{slurm.config}watch = true\nwatch_poll = "0.1s"').wbem()
    eventually(lambda: queue(wbem, "debug"))
    return wbem


def sbatch(slurm, *options, script="true"):
    return slurm.run("sbatch", "--parsable", "--output=/dev/null", *options, "--wrap", script).strip()


def queue(wbem, name):
    return next((each for each in wbem.EnumerateInstances("CIM_BatchQueue") if each["Name"] == name), None)


def job(wbem, job_id, state):
    def found():
        return [each for each in wbem.EnumerateInstances("CIM_BatchJob") if each["JobID"] == job_id]

    return eventually(lambda: [each for each in found() if each["State"] == state])[0]


def test_nothing_is_watched_by_default(server):
    assert [each["Name"] for each in server.wbem().EnumerateInstances("CIM_BatchQueue")] == ["default"]


def test_partitions_are_queues_with_their_jobs_in_line(slurm, wbem):
    name = "a|b <&>\n7|debug|x"
    held = sbatch(slurm, "-p", "closed", "--hold", "-J", name, "-t", "1-2", "-c", "2")
    late = sbatch(slurm, "-p", "closed", "--nice=1000")
    array = sbatch(slurm, "-p", "closed", "--array=9-10")
    job(wbem, f"{array}_10", "pending")
    shown = wbem.GetInstance(job(wbem, held, "held").path)
    assert [shown[each] for each in ("Name", "QueueName", "MaxWallTime", "CPUs")] == [name, "closed", 93600, 2]

    closed, debug = queue(wbem, "closed"), queue(wbem, "debug")
    assert (closed["QueueEnabled"], closed["QueueAccepting"], closed["WaitingJobs"]) == (False, True, 4)
    assert (debug["QueueEnabled"], debug["MaxJobWallTime"]) == (True, 3600)
    assert debug["TimeOfLastPoll"]
    links = wbem.References(closed.path, ResultClass="CIM_OwningBatchQueue")
    line = sorted((each["QueuePosition"], each["Dependent"]["JobID"]) for each in links if each["QueuePosition"])
    assert line == list(enumerate([f"{array}_9", f"{array}_10", late, held], 1))
    assert [each["Name"] for each in wbem.AssociatorNames(shown.path)] == ["closed"]
    pulled = [each["JobID"] for each in wbem.IterEnumerateInstances("JSIM_WatchedJob", MaxObjectCount=1)]
    assert pulled == [each["JobID"] for each in wbem.EnumerateInstanceNames("JSIM_WatchedJob")]

    shown["Priority"] = pywbem.Uint32(5)
    for change in (
        lambda: wbem.DeleteInstance(shown.path),
        lambda: wbem.ModifyInstance(shown, PropertyList=["Priority"]),
        lambda: wbem.InvokeMethod("KillJob", shown.path),
        lambda: wbem.DeleteInstance(closed.path),
    ):
        with pytest.raises(pywbem.CIMError):
            change()
    assert slurm.run("squeue", "-h", "-j", held, "-o", "%r") == "JobHeldUser\n"


def test_subscribers_hear_a_jobs_life_and_an_outage(slurm, wbem, tmp_path):
    with closing(Listener().start()) as listener:
        subscribe(wbem, listener.url, "SELECT * FROM CIM_InstIndication WHERE SourceInstance.Name = 'heard'")
        job_id = sbatch(slurm, "--hold", "-J", "heard", script=f"{until_exists(tmp_path / 'end')}; exit 7")
        job(wbem, job_id, "held")
        slurm.run("scontrol", "release", job_id)
        assert job(wbem, job_id, "running")["ExecutionHost"] in ("n1", "n2")
        slurm.interrupt()
        try:
            job(wbem, job_id, "unknown")
            assert queue(wbem, "debug")["OperationalStatus"] == [13]
        finally:
            slurm.restore()
        job(wbem, job_id, "running")
        (tmp_path / "end").touch()
        assert job(wbem, job_id, "failed")["ExitCode"] == 7

        def heard():
            return [(each.classname[8:], each["SourceInstance"]["State"]) for each in listener.received]

        eventually(lambda: ("Modification", "failed") in heard())
        assert heard()[0] == ("Creation", "held")
        assert [state for _, state in dict.fromkeys(heard()) if state != "pending"][:3] == [
            "held",
            "running",
            "unknown",
        ]


def test_what_slurm_keeps_private_stays_private(slurm, start_server):
    def set_private_data(words):
        slurm.file.write_text(f"{plain}PrivateData={words}\n" if words else plain)
        slurm.run("scontrol", "reconfigure")

    def names(wbem):
        return {each["Name"] for each in wbem.EnumerateInstances("JSIM_WatchedJob")} & {"roots", "hers"}

    plain = slurm.file.read_text()
    config = f'{slurm.config}watch = true\nwatch_poll = "0.1s"\n[indications]\nleast_role = "user"'
    server = start_server(config=config)
    with unix_account() as ada, closing(Listener().start()) as listener:
        root, user = server.wbem(), server.wbem(ada.name, server.client.add_account(ada.name, "user"))
        viewer = server.wbem("screen", server.client.add_account("screen"))
        roots = job(root, sbatch(slurm, "--hold", "-J", "roots"), "held")
        assert [names(viewer) for _ in range(3)] == [{"roots"}] * 3
        try:
            set_private_data("jobs")
            eventually(lambda: not names(viewer))
            subscribe(user, listener.url, "SELECT * FROM CIM_InstCreation")
            job(root, sbatch(slurm, "--hold", "-J", "roots"), "held")
            job(root, sbatch(slurm, "--hold", "-J", "hers", f"--uid={ada.uid}", "--chdir=/"), "held")
            for _ in range(3):
                assert [names(each) for each in (root, user, viewer)] == [{"roots", "hers"}, {"hers"}, set()]
            assert [each["SourceInstance"]["Name"] for each in listener.wait_for(1)] == ["hers"]
            assert [each["Name"] for each in user.Associators(queue(user, "debug").path, ResultClass="CIM_Job")] == [
                "hers"
            ]
            assert not user.ExecQuery("WQL", f"SELECT * FROM JSIM_WatchedJob WHERE JobID = '{roots['JobID']}'")
            with pytest.raises(pywbem.CIMError, match="NOT_FOUND"):
                user.GetInstance(roots.path)
            assert "roots" not in server.jsim("export", "ldif").stdout
            set_private_data("partitions")
            eventually(lambda: not queue(viewer, "debug"))
            assert queue(root, "debug")
        finally:
            slurm.run("scancel", f"--user={ada.name}")
            set_private_data("")


def test_a_job_of_two_nodes_is_served_by_both(slurm, wbem):
    running = job(wbem, sbatch(slurm, "-N", "2", script="sleep 300"), "running")
    eventually(lambda: wbem.EnumerateInstanceNames("JSIM_ClusterNode"))
    systems = wbem.AssociatorNames(running.path, AssocClass="CIM_OSServicingJob")
    assert [each["Name"] for each in systems] == ["n1", "n2"]
    assert [each["JobID"] for each in wbem.AssociatorNames(systems[1], ResultClass="CIM_Job")] == [running["JobID"]]
    queues = wbem.AssociatorNames(systems[1], ResultClass="CIM_BatchQueue")
    assert {each["Name"] for each in queues} == {"debug", "closed"}
