"""The jobs of HTCondor and Grid Engine, whoever submitted them, seen by a client that knows only the CIM_ names."""

import pwd
from contextlib import closing

from support import eventually, until_exists
from support.clusters import only
from support.listeners import Listener, subscribe

QUEUES = {"htcondor": "htcondor", "gridengine": "gridengine:open"}
RELEASE = {"htcondor": "condor_release", "gridengine": "qrls"}
REMOVE = {"htcondor": "condor_rm", "gridengine": "qdel"}


def submit_two_held(name, system, script):
    """Their IDs."""
    as_user = {"user": system.account.uid, "group": pwd.getpwuid(system.account.uid).pw_gid}
    if name == "gridengine":
        options = ["-h", "-t", "1-2", "-q", "open", "-N", "theirs", "-l", "h_rt=600", "-o", "/dev/null", "-j", "y"]
        number = system.run("qsub", "-terse", *options, "-wd", "/", "-b", "y", script, **as_user).partition(".")[0]
        return [f"{number}.1", f"{number}.2"]
    lines = [f"executable = {script}", "batch_name = theirs", "allowed_job_duration = 600", "hold = true", "queue 2"]
    return system.run("condor_submit", "-terse", "-", input="\n".join(lines), **as_user).split()[::2]


@only("htcondor", "gridengine")
def test_a_job_is_seen_from_its_submission_to_its_result(name, system, start_server, tmp_path):
    def job(job_id, state):
        query = f"SELECT * FROM CIM_BatchJob WHERE JobID = '{job_id}'"
        return eventually(lambda: [each for each in wbem.ExecQuery("WQL", query) if each["State"] == state], 40)[0]

    def queue():
        return [each for each in wbem.EnumerateInstances("CIM_BatchQueue") if each["Name"] == QUEUES[name]]

    script = tmp_path / "job"
    script.write_text(f"#!/bin/sh\n{until_exists(tmp_path / 'end')}; exit 7\n")
    script.chmod(0o755)
    wbem = start_server(config=f'{system.config}watch = true\nwatch_poll = "0.2s"').wbem()
    eventually(queue)
    with closing(Listener().start()) as listener:
        subscribe(wbem, listener.url, "SELECT * FROM CIM_InstIndication WHERE SourceInstance.Name = 'theirs'")
        first, second = submit_two_held(name, system, script)
        held = job(second, "held")
        assert [held[each] for each in ("Name", "Owner", "QueueName", "MaxWallTime", "CPUs")] == [
            *("theirs", system.account.name, QUEUES[name]),
            *(600, 1),
        ]
        system.run(RELEASE[name], first)
        running = job(first, "running")
        assert (queue()[0]["RunningJobs"], queue()[0]["WaitingJobs"]) == (1, 1)
        (node,) = eventually(lambda: wbem.AssociatorNames(running.path, AssocClass="CIM_OSServicingJob"))
        assert node["Name"] == running["ExecutionHost"] == "localhost"
        assert QUEUES[name] in [each["Name"] for each in wbem.AssociatorNames(node, ResultClass="CIM_BatchQueue")]
        (tmp_path / "end").touch()
        assert job(first, "failed")["ExitCode"] == 7
        system.run(REMOVE[name], second)

        def heard():
            own = (each for each in listener.received if each["SourceInstance"]["JobID"] == first)
            return [(each.classname[8:], each["SourceInstance"]["State"]) for each in own]

        eventually(lambda: ("Modification", "failed") in heard())
        assert [each for each in heard() if each[0] != "Modification"] == [("Creation", "held")]
