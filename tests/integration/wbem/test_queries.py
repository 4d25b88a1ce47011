"""WQL, CQL and FQL through the server."""

import random
from pathlib import Path

import pytest

JOBS = "CIM_BatchJob"


@pytest.fixture(scope="module")
def jobs(shared_server):
    """Several blocks of them, in three queues and four states, each as a dict."""
    client, chance = shared_server.client, random.Random(1)
    for name in ("a", "b"):
        client.create_queue(name)
    client.create_queue("closed", enabled=False)
    ran = []
    for number in range(12):
        client.submit(["true"], hold=True, array="1-25", queue=chance.choice("ab"), name=f"held-{number}")
        ran.append(client.submit([chance.choice(["true", "false"])], queue=chance.choice("ab"), priority=number + 1).id)
        client.submit(["true"], queue="closed")
    client.wait(*ran)
    client.move("3", "default")
    client.delete("4")
    return [dict(each) for each in shared_server.wbem().EnumerateInstances(JOBS)]


CONDITIONS = {
    "QueueName = 'a'": lambda job: job["QueueName"] == "a",
    "'default' = QueueName": lambda job: job["QueueName"] == "default",
    "QueueName = 'A' OR QueueName = 'closed'": lambda job: job["QueueName"] == "closed",
    "QueueName = 'a' AND QueueName = 'b'": lambda job: False,
    "BatchJobStatus = 5": lambda job: job["BatchJobStatus"] == 5,
    "BatchJobStatus = 6.0": lambda job: job["BatchJobStatus"] == 6,
    "BatchJobStatus = 99": lambda job: False,
    "BatchJobStatus = 4 AND QueueName = 'b'": lambda job: (job["BatchJobStatus"], job["QueueName"]) == (4, "b"),
    "BatchJobStatus = 4 AND State = 'held'": lambda job: job["State"] == "held",
    "BatchJobStatus = 5 OR QueueName = 'closed'": lambda job: (
        job["State"] == "succeeded" or job["QueueName"] == "closed"
    ),
    "NOT BatchJobStatus = 4": lambda job: job["BatchJobStatus"] != 4,
    "Owner = '{owner}' AND BatchJobStatus = 6": lambda job: job["BatchJobStatus"] == 6,
    "Name = 'held-3[7]' OR Name = 'false'": lambda job: job["Name"] in ("held-3[7]", "false"),
    "Name = 'HELD-3[7]' OR Name = 'held-3'": lambda job: False,
    "Owner = 'nobody at all'": lambda job: False,
    "JobID = '3' OR JobID = '4' OR JobID = '128' OR JobID = '300'": lambda job: job["JobID"] in ("3", "128", "300"),
    "JobID = '03' OR JobID = '' OR JobID = '99999999999999999999'": lambda job: False,
    "JobID = '3' AND QueueName = 'closed'": lambda job: False,
    "ArrayID = '{array}'": lambda job: job["Name"].startswith("held-0["),
    "ExitCode IS NOT NULL AND Priority < 6": lambda job: job["ExitCode"] is not None and job["Priority"] < 6,
    "TimeCompleted > '20200101000000.000000+000'": lambda job: job["TimeCompleted"] is not None,
}


def ids(found):
    return [each["JobID"] for each in found]


@pytest.mark.parametrize(("condition", "holds"), CONDITIONS.items(), ids=CONDITIONS)
def test_every_language_finds_what_a_full_scan_does(shared_server, jobs, condition, holds):
    conn, expected = shared_server.wbem(use_pull_operations=True), ids(filter(holds, jobs))
    condition = condition.format(owner=jobs[0]["Owner"], array=jobs[0]["ArrayID"])
    for where in (condition, f"({condition}) IS TRUE"):  # no index answers the second
        assert ids(conn.ExecQuery("WQL", f"SELECT JobID FROM {JOBS} WHERE {where}")) == expected
    result = conn.IterQueryInstances("DMTF:CQL", f"SELECT JobID FROM CIM_Job WHERE {condition}", MaxObjectCount=100)
    assert ids(result.generator) == expected
    fql = {"FilterQueryLanguage": "DMTF:FQL", "FilterQuery": condition, "MaxObjectCount": 100}
    assert ids(conn.IterEnumerateInstancePaths(JOBS, **fql)) == expected


def test_a_repeated_query_sees_changes(server):
    conn, job = server.wbem(), server.client.submit(["true"], hold=True).id
    text = f"SELECT Priority FROM {JOBS} WHERE BatchJobStatus = 4"
    assert [each["Priority"] for each in conn.ExecQuery("WQL", text)] == [50]
    server.client.cancel(job)
    assert conn.ExecQuery("WQL", text) == []


def test_a_query_on_a_superclass_covers_unlike_classes(conn, jobs):
    def found(text):
        return [(each.classname, dict(each)) for each in conn.ExecQuery("DMTF:CQL", text)]

    assert found("SELECT Name FROM CIM_ManagedElement WHERE JobID = '1' OR Name = 'closed'") == [
        ("JSIM_BatchQueue", {"Name": "closed"}),
        ("JSIM_BatchJob", {"Name": "held-0[1]"}),
    ]
    assert found("SELECT e.Name FROM CIM_ManagedElement AS e WHERE e ISA CIM_BatchService") == [
        ("JSIM_BatchService", {"Name": "jsim"})
    ]
    assert found(f"SELECT JSIM_BatchJob::CPUs FROM {JOBS} WHERE Name LIKE 'h.*-0.*' AND ArrayIndex = 1") == [
        ("JSIM_BatchJob", {"CPUs": 1})
    ]


def test_a_query_gives_paths_that_can_be_followed(conn, jobs):
    (found,) = conn.ExecQuery("WQL", f"SELECT Owner FROM {JOBS} WHERE JobID = '2'")
    assert conn.GetInstance(found.path)["JobID"] == "2"


def test_filters_on_traversals(shared_server, jobs, refused):
    conn = shared_server.wbem(use_pull_operations=True)
    (queue,) = (path for path in conn.EnumerateInstanceNames("CIM_BatchQueue") if path["Name"] == "a")
    fql = {"FilterQueryLanguage": "DMTF:FQL", "MaxObjectCount": 2}
    assert ids(conn.IterAssociatorInstances(queue, FilterQuery="ExitCode >= 0", **fql)) == ids(
        job for job in jobs if job["QueueName"] == "a" and job["ExitCode"] is not None
    )
    (link,) = conn.IterReferenceInstances(queue, FilterQuery="QueuePosition = 2", **fql)
    assert link["QueuePosition"] == 2
    with refused(15, "Nope"):
        list(conn.IterAssociatorInstancePaths(queue, FilterQuery="Nope = 1", **fql))


def test_a_query_cannot_probe_what_is_private(server):
    server.client.submit(["echo", "secret"], hold=True)
    text = f"SELECT JobID FROM {JOBS} WHERE Arguments[0] = 'secret'"
    assert len(server.wbem().ExecQuery("WQL", text)) == 1
    assert server.wbem("watcher", server.client.add_account("watcher")).ExecQuery("WQL", text) == []


def test_a_job_of_a_sweep_is_found_by_its_own_name(server):
    sweep = (Path(__file__).parents[3] / "examples/jsdl/sweep.xml").read_text()
    named = sweep.replace("<Application>", "<JobIdentification><JobName>x</JobName></JobIdentification><Application>")
    document = named.replace("//posix:Argument[1]", "//*[local-name()='JobName']")
    server.wbem().InvokeMethod("SubmitDocument", "JSIM_BatchService", Document=document, Hold=True)
    last = server.client.jobs()[-1]
    assert last.name.startswith("blue")
    found = server.wbem().ExecQuery("WQL", f"SELECT * FROM {JOBS} WHERE Name = '{last.name}'")
    assert [each["JobID"] for each in found] == [last.id]
