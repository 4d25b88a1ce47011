"""One suite for the providers, run through the HTTP server and through pywbem's mock."""

import itertools
import socket
from datetime import UTC, datetime, timedelta

import psutil
import pytest
import pywbem
from pywbem import CIMError, CIMInstance, CIMInstanceName, Uint16, Uint32
from pywbem_mock import FakedWBEMConnection

from jsim_provider.config import Config
from jsim_provider.config.batch import JobsConfig, ResourcesConfig
from jsim_provider.mock import mock_connection
from jsim_provider.providers.queues import QueueProvider
from support import eventually, is_alive, until_exists

PENDING, BLOCKED, COMPLETE, FAILED, RUNNING = 3, 4, 5, 6, 7
_numbers = itertools.count()


@pytest.fixture(scope="module", params=["http", "mock"])
def conn(request):
    if request.param == "http":
        yield request.getfixturevalue("shared_server").wbem()
        return
    with mock_connection(config=Config(resources=ResourcesConfig(slots=8), jobs=JobsConfig(grace=1))) as connection:
        assert isinstance(connection, FakedWBEMConnection)
        yield connection


class Queue:
    """A queue of the test's own, used through the draft's class names."""

    def __init__(self, conn, name=None, **properties):
        self.conn, self.name = conn, name or f"q{next(_numbers)}"
        self.path = conn.CreateInstance(CIMInstance("CIM_BatchQueue", {"Name": self.name, **properties}))
        (self.service,) = conn.EnumerateInstanceNames("CIM_BatchService")

    def __getitem__(self, name):
        return self.conn.GetInstance(self.path)[name]

    def set(self, **properties):
        modify(self.conn, self.path, **properties)

    def submit(self, script="true", **parameters):
        parameters = {"Executable": "sh", "Arguments": ["-c", script], "QueueName": self.name} | parameters
        result, outputs = self.conn.InvokeMethod("SubmitJob", self.service, **parameters)
        assert result == 0
        assert outputs["Job"]["JobID"] == outputs["JobID"]
        return outputs["Job"]

    def positions(self):
        links = self.conn.References(self.path, ResultClass="CIM_OwningBatchQueue")
        return {link["Dependent"]["JobID"]: link["QueuePosition"] for link in links}


def modify(conn, path, **properties):
    instance = CIMInstance(path.classname, properties)
    instance.path = path
    conn.ModifyInstance(instance)


def reaches(conn, job, status):
    return eventually(lambda: (instance := conn.GetInstance(job))["BatchJobStatus"] == status and instance)


def change_state(conn, job, state):
    assert conn.InvokeMethod("RequestStateChange", job, RequestedState=Uint16(state))[0] == 0


def output(conn, job, **parameters):
    return conn.InvokeMethod("ReadOutput", job, **parameters)[1]["Data"]


def refused(status, words):
    return pytest.raises(CIMError, match=words, check=lambda error: error.status_code == status)


@pytest.fixture
def queue(conn):
    return Queue(conn)


def test_a_new_server_has_the_default_queue(conn):
    (default,) = [each for each in conn.EnumerateInstances("CIM_BatchQueue") if each["Name"] == "default"]
    expected = {
        "ElementName": "default",
        "Backend": "local",
        "QueueEnabled": True,
        "QueueAccepting": True,
        "QueueStatus": 2,
        "JobPriorityHigh": 1,
        "JobPriorityLow": 100,
        "DefaultJobPriority": 50,
        "MaxTotalJobs": None,
        "NumberOnQueue": 0,
        "OperationalStatus": [2],
    }
    assert {name: default[name] for name in expected} == expected


def test_every_property_of_the_draft_is_sent_with_its_class_s_type(conn, queue, tmp_path):
    job = queue.submit(until_exists(tmp_path / "go"))
    reaches(conn, job, RUNNING)
    for name in (
        *("CIM_BatchQueue", "CIM_BatchJob", "CIM_BatchService", "CIM_BatchSAP", "CIM_OwningBatchQueue"),
        *("CIM_QueueForBatchService", "CIM_BatchServicingQueue", "CIM_OSServicingJob", "CIM_ComputerSystem"),
        *("CIM_OperatingSystem", "CIM_HostedService", "CIM_HostedAccessPoint", "CIM_HostedJobDestination"),
        *("CIM_ServiceAccessBySAP", "CIM_InstalledOS", "CIM_RunningOS"),
    ):
        instance = conn.EnumerateInstances(name)[-1]
        assert conn.GetInstance(instance.path).keys() == instance.keys()
        declared = conn.GetClass(instance.classname, LocalOnly=False).properties
        for each in instance.properties.values():
            assert (each.type, each.is_array) == (declared[each.name].type, declared[each.name].is_array)
        if "Batch" in name or "Servicing" in name:
            assert set(conn.GetClass(name).properties) <= set(instance)
        assert "ElementName" not in declared or instance["ElementName"]
    (tmp_path / "go").touch()


def test_a_job_s_life_shows_in_its_properties_and_associations(conn, queue, tmp_path):
    job = queue.submit(f"echo out; echo err >&2; {until_exists(tmp_path / 'go')}", Name="life", Hold=True)
    held = conn.GetInstance(job)
    assert (held["BatchJobStatus"], held["ElementName"], held["Priority"], held["StartTime"]) == (
        BLOCKED,
        "life",
        50,
        None,
    )
    assert abs(held["TimeSubmitted"].datetime - datetime.now(UTC)) < timedelta(minutes=1)
    assert conn.AssociatorNames(job, AssocClass="CIM_OSServicingJob") == []
    assert (queue["NumberOnQueue"], queue["RunningJobs"], queue["WaitingJobs"]) == (1, 0, 1)

    change_state(conn, job, 2)
    assert reaches(conn, job, RUNNING)["JobState"] == 4
    (system,) = conn.AssociatorNames(job, AssocClass="CIM_OSServicingJob")
    assert job["JobID"] in [each["JobID"] for each in conn.Associators(system, ResultClass="CIM_BatchJob")]
    assert (queue["NumberOnQueue"], queue["RunningJobs"], queue["WaitingJobs"]) == (1, 1, 0)
    assert output(conn, job, Timeout=Uint32(20_000)) == "out\n"

    (tmp_path / "go").touch()
    done = reaches(conn, job, COMPLETE)
    assert (done["ExitCode"], done["JobState"], done["OperationalStatus"], done["ErrorDescription"]) == (
        0,
        7,
        [17, 2],
        None,
    )
    assert done["TimeSubmitted"].datetime <= done["StartTime"].datetime <= done["TimeCompleted"].datetime
    assert done["PeakMemory"] > 0
    assert output(conn, job, Stream="stderr") == "err\n"
    assert conn.ReferenceNames(job, ResultClass="CIM_OSServicingJob") == []
    assert (queue["NumberOnQueue"], queue.positions()) == (0, {job["JobID"]: 0})

    conn.DeleteInstance(job)
    with refused(pywbem.CIM_ERR_NOT_FOUND, "no instance"):
        conn.GetInstance(job)
    conn.DeleteInstance(queue.path)
    assert queue.name not in [path["Name"] for path in conn.EnumerateInstanceNames("CIM_BatchQueue")]


@pytest.mark.parametrize(
    ("script", "code", "signal", "words"), [("exit 7", 7, None, "code 7"), ("kill -SEGV $$", None, 11, "SIGSEGV")]
)
def test_a_failure_says_how(conn, queue, script, code, signal, words):
    failed = reaches(conn, queue.submit(script), FAILED)
    assert (failed["ExitCode"], failed["ExitSignal"]) == (code, signal)
    assert words in failed["ErrorDescription"]


def test_a_disabled_queue_starts_nothing_and_leaves_running_jobs_alone(conn, queue, tmp_path):
    running = queue.submit(until_exists(tmp_path / "go"))
    queue.set(QueueEnabled=False)
    waiting = queue.submit()
    (tmp_path / "go").touch()
    reaches(conn, running, COMPLETE)
    assert "disabled" in reaches(conn, waiting, PENDING)["JobStatus"]
    queue.set(QueueEnabled=True)
    reaches(conn, waiting, COMPLETE)


def test_each_gate_refuses_by_itself(conn, queue):
    (link,) = conn.ReferenceNames(queue.path, ResultClass="CIM_QueueForBatchService")
    for path, gate in ((queue.path, "QueueAccepting"), (link, "QueueAcceptingFromService")):
        modify(conn, path, **{gate: False})
        assert conn.GetInstance(path)[gate] is False
        with refused(pywbem.CIM_ERR_FAILED, f"{gate} is false"):
            queue.submit()
        modify(conn, path, **{gate: True})
        queue.submit()


def test_a_full_queue_refuses_until_a_job_ends(conn):
    queue = Queue(conn, MaxTotalJobs=Uint32(2))
    first, _ = queue.submit(Hold=True), queue.submit(Hold=True)
    assert queue["QueueStatus"] == 3
    with refused(pywbem.CIM_ERR_FAILED, "is full"):
        queue.submit()
    change_state(conn, first, 4)
    assert queue["QueueStatus"] == 2
    queue.submit()


@pytest.mark.parametrize(("high", "low", "order"), [(1, 100, "bdac"), (100, 1, "cabd"), (0, 0, "abcd")])
def test_priorities_run_either_way(conn, tmp_path, high, low, order):
    scale = {"JobPriorityHigh": Uint32(high), "JobPriorityLow": Uint32(low)}
    queue = Queue(conn, QueueEnabled=False, MaxRunningJobs=Uint32(1), **scale)
    jobs = {
        name: queue.submit(f"printf {name} >> {tmp_path}/order", **({"Priority": Uint32(priority)} if high else {}))
        for name, priority in zip("abcd", (50, 10, 90, 10), strict=True)
    }
    assert queue.positions() == {jobs[name]["JobID"]: place for place, name in enumerate(order, 1)}
    queue.set(QueueEnabled=True)
    reaches(conn, jobs[order[-1]], COMPLETE)
    assert (tmp_path / "order").read_text() == order


def test_running_jobs_stand_first_and_a_new_priority_moves_a_job_up(conn):
    queue = Queue(conn, MaxRunningJobs=Uint32(1))
    running, second, third = (queue.submit("sleep 60", Priority=Uint32(90)) for _ in range(3))
    assert "MaxRunningJobs" in reaches(conn, second, PENDING)["JobStatus"]
    modify(conn, third, Priority=Uint32(1))
    assert queue.positions() == {running["JobID"]: 1, third["JobID"]: 2, second["JobID"]: 3}
    with refused(pywbem.CIM_ERR_INVALID_PARAMETER, "outside the range"):
        modify(conn, third, Priority=Uint32(101))
    for job in (third, second, running):
        change_state(conn, job, 5)


def test_a_move_changes_the_path_and_keeps_the_id(conn, queue):
    other, job = Queue(conn), queue.submit(Hold=True)
    moved = conn.InvokeMethod("MoveToQueue", job, QueueName=other.name)[1]["Job"]
    assert (moved["JobID"], moved["QueueName"]) == (job["JobID"], other.name)
    assert (queue["NumberOnQueue"], other["NumberOnQueue"]) == (0, 1)
    with refused(pywbem.CIM_ERR_NOT_FOUND, "no instance"):
        conn.GetInstance(job)
    queue.set(QueueAccepting=False)
    with refused(pywbem.CIM_ERR_FAILED, "not accepting"):
        conn.InvokeMethod("MoveToQueue", moved, QueueName=queue.name)
    with refused(pywbem.CIM_ERR_FAILED, "still holds jobs"):
        conn.DeleteInstance(other.path)


@pytest.mark.parametrize(
    ("on_queue", "on_job", "script", "words"),
    [
        ({"MaxJobWallTime": 1}, {}, "sleep 60", "wall time limit of 1s"),
        ({}, {"MaxWallTime": 1}, "sleep 60", "wall time limit of 1s"),
        ({"MaxJobCPUTime": 200}, {}, "(while :; do :; done) & wait", "CPU time limit of 0.2s"),
        ({"MaxJobCPUTime": 0}, {"MaxCPUTime": 200}, "while :; do /bin/true; done", "CPU time limit of 0.2s"),
    ],
)
def test_limits_end_a_job(conn, on_queue, on_job, script, words):
    queue = Queue(conn, **{name: Uint32(value) for name, value in on_queue.items()})
    failed = reaches(conn, queue.submit(script, **{name: Uint32(value) for name, value in on_job.items()}), FAILED)
    assert words in failed["JobStatus"]
    assert "CPU" not in words or failed["CPUTimeUsed"] >= 200


def test_cpu_time_is_live_and_stands_still_while_suspended(conn, queue):
    job = queue.submit("(echo $$; while :; do :; done) & wait")
    pid = int(output(conn, job, Timeout=Uint32(20_000)))
    eventually(lambda: conn.GetInstance(job)["CPUTimeUsed"] > 50)
    change_state(conn, job, 3)
    assert reaches(conn, job, BLOCKED)["JobState"] == 5
    eventually(lambda: psutil.Process(pid).children()[0].status() == psutil.STATUS_STOPPED)
    used = conn.GetInstance(job)["CPUTimeUsed"]
    assert [each["CPUTimeUsed"] for each in conn.Associators(queue.path, ResultClass="CIM_Job")] == [used]
    change_state(conn, job, 2)
    eventually(lambda: conn.Associators(queue.path, ResultClass="CIM_Job")[0]["CPUTimeUsed"] > used)
    assert conn.InvokeMethod("KillJob", job, DeleteOnKill=True)[0] == 0
    assert not is_alive(pid)
    assert queue.positions() == {}


def test_refusals_name_their_cause(conn, queue):
    queue.set(MaxJobWallTime=Uint32(10), MaxJobCPUTime=Uint32(1000))
    for parameters, status, words in [
        ({"Executable": "no-such-program"}, 4, "'no-such-program' was not found"),
        ({"Executable": "/etc/passwd"}, 4, "not an executable file"),
        ({"Executable": ""}, 4, "executable is missing"),
        ({"WorkingDirectory": "/no/such/folder"}, 4, "does not exist"),
        ({"QueueName": "nowhere"}, 6, "no queue named 'nowhere'"),
        ({"MaxWallTime": Uint32(11)}, 1, "11s of wall time"),
        ({"MaxCPUTime": Uint32(1001)}, 1, "of CPU time"),
        ({"Environment": ["NOVALUE"]}, 4, "not NAME=value"),
        ({"Priority": "high"}, 4, "Priority must be a uint32"),
        ({"Colour": "red"}, 4, "no input parameter Colour"),
    ]:
        with refused(status, words):
            queue.submit(**parameters)
    with refused(4, "needs Executable"):
        conn.InvokeMethod("SubmitJob", queue.service)
    with refused(pywbem.CIM_ERR_METHOD_NOT_FOUND, "no method Fly"):
        conn.InvokeMethod("Fly", queue.service)
    with refused(pywbem.CIM_ERR_ALREADY_EXISTS, "already a queue"):
        Queue(conn, queue.name)
    with refused(pywbem.CIM_ERR_NOT_SUPPORTED, "RunningJobs .* can't be changed"):
        queue.set(RunningJobs=Uint32(9))
    assert queue.positions() == {}


def test_the_same_request_id_gives_the_same_job(queue):
    first, again, other = (queue.submit(RequestID=each) for each in ("one", "one", "two"))
    assert first == again != other
    assert len(queue.positions()) == 2


def test_a_whole_instance_can_be_sent_back_after_its_gauges_moved(conn, queue):
    instance = conn.GetInstance(queue.path)
    queue.submit(Hold=True)
    instance["MaxRunningJobs"] = Uint32(3)
    conn.ModifyInstance(instance)
    assert (queue["MaxRunningJobs"], queue["WaitingJobs"]) == (3, 1)
    instance["Description"] = "not listed, so not set"
    del instance["MaxRunningJobs"]
    conn.ModifyInstance(instance, PropertyList=["MaxRunningJobs"])
    assert (queue["MaxRunningJobs"], queue["Description"]) == (None, None)


def test_the_draft_s_names_serve_in_paths_and_for_creating_jobs(conn, queue):
    keys = {"SystemCreationClassName": "CIM_ComputerSystem", "SystemName": socket.gethostname().upper()}
    path = CIMInstanceName("cim_batchqueue", keys | {"CreationClassName": "CIM_BatchQueue", "name": queue.name})
    assert conn.GetInstance(path)["Name"] == queue.name
    job = conn.CreateInstance(CIMInstance("CIM_BatchJob", {"Executable": "true", "QueueName": queue.name}))
    reaches(conn, job, COMPLETE)
    path["SystemName"] = "elsewhere"
    with refused(pywbem.CIM_ERR_NOT_FOUND, "elsewhere"):
        conn.GetInstance(path)


def test_property_lists_deep_inheritance_and_polymorphism(conn, queue):
    job = queue.submit(Hold=True)
    assert set(conn.GetInstance(job, PropertyList=["jobid", "Owner", "NoSuch"])) == {"JobID", "Owner"}
    assert set(conn.GetInstance(job, PropertyList=[])) == set()
    assert conn.GetInstance(job, IncludeClassOrigin=True).properties["Owner"].class_origin == "CIM_Job"
    deep, shallow = (conn.EnumerateInstances("CIM_Job", DeepInheritance=each)[0] for each in (True, False))
    assert {"Owner", "JobID", "Executable"} <= set(deep)
    assert "Owner" in shallow
    assert {"JobID", "Executable"}.isdisjoint(shallow)
    classes = {path.classname for path in conn.EnumerateInstanceNames("CIM_EnabledLogicalElement")}
    assert {"JSIM_BatchQueue", "JSIM_BatchService", "JSIM_BatchSAP", "CIM_ComputerSystem"} <= classes


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, {"JSIM_BatchJob", "JSIM_BatchService", "CIM_OperatingSystem", "CIM_ComputerSystem", "JSIM_Backend"}),
        ({"AssocClass": "CIM_JobDestinationJobs"}, {"JSIM_BatchJob"}),
        ({"ResultClass": "CIM_Service"}, {"JSIM_BatchService"}),
        ({"Role": "antecedent"}, {"JSIM_BatchJob", "JSIM_BatchService"}),
        ({"ResultRole": "Antecedent"}, {"CIM_OperatingSystem", "CIM_ComputerSystem", "JSIM_Backend"}),
        ({"Role": "Antecedent", "ResultRole": "Antecedent"}, set()),
    ],
)
def test_association_filters(conn, queue, filters, expected):
    queue.submit(Hold=True)
    assert {path.classname for path in conn.AssociatorNames(queue.path, **filters)} == expected
    assert {each.classname for each in conn.Associators(queue.path, PropertyList=[], **filters)} == expected


def test_awkward_keys_survive_inside_association_paths(conn):
    queue = Queue(conn, " \"naïve\" \\ <&> '队列', a=b.c")
    job = queue.submit(Hold=True)
    (link,) = conn.ReferenceNames(job, Role="Dependent")
    assert link["Antecedent"]["Name"] == link["Dependent"]["QueueName"] == queue.name
    assert conn.GetInstance(CIMInstanceName.from_wbem_uri(link.to_wbem_uri()))["QueuePosition"] == 1
    assert conn.ReferenceNames(job, Role="Antecedent") == []


def test_the_host_comes_from_the_host(conn):
    (computer,) = conn.EnumerateInstances("CIM_ComputerSystem")
    (system,) = conn.Associators(computer.path, AssocClass="CIM_RunningOS")
    assert computer["Name"] == socket.gethostname()
    assert system["TotalVisibleMemorySize"] == psutil.virtual_memory().total // 1024
    assert 0 < system["FreePhysicalMemory"] <= system["TotalVisibleMemorySize"]


def test_text_reaches_a_job_unchanged_and_comes_back(conn, queue):
    awkward = ["", " a  b ", "'\"$HOME;`x`\\", "line\nfeed\r\nreturn\r", "<&>]]>", "é😀\t"]
    job = queue.submit(Executable="printf", Arguments=["[%s]", *awkward])
    assert reaches(conn, job, COMPLETE)["Arguments"][1:] == awkward
    assert output(conn, job) == "".join(f"[{each}]" for each in awkward)


def test_a_listing_is_never_stale(conn, queue):
    def listed():
        return [(each["Priority"], each["JobStatus"]) for each in conn.Associators(queue.path, ResultClass="CIM_Job")]

    queue.set(QueueEnabled=False)
    job = queue.submit(Hold=True)
    assert listed() == listed() == [(50, "Held until it is released")]
    modify(conn, job, Priority=Uint32(7))
    change_state(conn, job, 2)
    assert listed() == [(7, f"Waiting: queue '{queue.name}' is disabled")]
    conn.DeleteInstance(job)
    assert listed() == []


def test_a_queue_s_settings_are_marked_as_writable(conn):
    properties = conn.GetClass("JSIM_BatchQueue", LocalOnly=False, IncludeQualifiers=True).properties
    marked = {name for name, each in properties.items() if "Write" in each.qualifiers}
    assert marked >= QueueProvider.writable - {"ElementName", "Description"}  # these two are DMTF's
