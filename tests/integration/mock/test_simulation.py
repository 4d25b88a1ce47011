"""Simulated jobs and time."""

import math
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from pywbem import CIMInstance, Uint16, Uint32, Uint64

from jsim_provider.errors import InvalidError
from jsim_provider.mock import Behaviour, mock_connection, simulate
from support import eventually

PENDING, BLOCKED, COMPLETE, FAILED, RUNNING = 3, 4, 5, 6, 7


@pytest.fixture
def sim():
    with simulate() as simulation:
        yield simulation


def submit(conn, executable="render", **options):
    return conn.InvokeMethod("SubmitJob", "JSIM_BatchService", Executable=executable, **options)[1]["Job"]


def statuses(sim):
    return [each["BatchJobStatus"] for each in sim.connection.EnumerateInstances("CIM_BatchJob")]


@pytest.mark.parametrize("backend", ["local", "slurm"])
def test_jobs_take_their_turns_without_a_process(sim, backend):
    children = set(psutil.Process().children())
    conn, start = sim.connection, sim.now
    conn.CreateInstance(CIMInstance("CIM_BatchQueue", {"Name": "one", "MaxRunningJobs": Uint32(1), "Backend": backend}))
    sim.behave("render", run_time="25m")
    jobs = [submit(conn, QueueName="one") for _ in range(4)]
    sim.advance("1h")
    assert statuses(sim) == [COMPLETE, COMPLETE, RUNNING, PENDING]
    third = conn.GetInstance(jobs[2])
    assert third["StartTime"].datetime == start + timedelta(minutes=50)
    assert third["ElapsedTime"].timedelta == timedelta(minutes=10)
    assert set(psutil.Process().children()) <= children


def test_a_window_pauses_a_job(sim):
    sim.behave("*", run_time=timedelta(hours=3))
    job = submit(sim.connection, Windows=["mon-fri 20:00-22:00"])
    for day, hour, expected in ((7, 19, BLOCKED), (7, 20, RUNNING), (7, 23, BLOCKED), (9, 0, COMPLETE)):
        sim.advance_to(datetime(2030, 1, day, hour, tzinfo=UTC))
        assert statuses(sim) == [expected]
    assert sim.connection.GetInstance(job)["TimeCompleted"].datetime == datetime(2030, 1, 8, 21, tzinfo=UTC)


def test_a_recurring_job_runs_at_its_times(sim):
    values = {"ElementName": "often", "Executable": "render", "CronExpression": "*/20 * * * *"}
    sim.connection.CreateInstance(CIMInstance("JSIM_RecurringBatchJob", values))
    sim.advance(3600)
    assert statuses(sim) == [COMPLETE, COMPLETE, RUNNING]
    jobs = sim.connection.EnumerateInstances("CIM_BatchJob")
    assert [each["StartTime"].datetime.strftime("%H:%M:%S") for each in jobs] == ["00:20:00", "00:40:00", "01:00:00"]


def test_each_attempt_and_each_job_of_an_array_may_differ(sim):
    sim.behave("flaky", Behaviour(exit_code=1), Behaviour(run_time=0))
    sim.behave("part[2]", exit_code=9)
    submit(sim.connection, Name="flaky", Retries=Uint32(1), RetryDelay=Uint32(600))
    submit(sim.connection, Name="part", Array="1-2")
    sim.advance(659)
    assert statuses(sim) == [BLOCKED, COMPLETE, FAILED]
    sim.advance(1)
    assert statuses(sim) == [COMPLETE, COMPLETE, FAILED]


ENDINGS = {
    "exit": ("echo hi; exit 3", {"exit_code": 3}, {}),
    "wall": ("echo hi; exec sleep 600", {"run_time": math.inf}, {"MaxWallTime": Uint32(1)}),
    "cpu": ("echo hi; while :; do :; done", {"cpu_load": 1}, {"MaxCPUTime": Uint32(200)}),
    "memory": ("echo hi; exec tail /dev/zero", {"memory": 1 << 30}, {"MaxMemory": Uint64(20 << 20)}),
    "terminate": ("echo hi; exec sleep 600", {}, {}),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_a_simulated_job_ends_as_a_real_one_does(sim, name):
    script, behaviour, limits = ENDINGS[name]

    def ending(conn, let_time_pass):
        job = submit(conn, "sh", Arguments=["-c", f"ulimit -v 500000; {script}"], **limits)
        output = conn.InvokeMethod("ReadOutput", job, Timeout=Uint32(20_000))[1]["Data"]
        if name == "terminate":
            conn.InvokeMethod("RequestStateChange", job, RequestedState=Uint16(4))
        let_time_pass()
        eventually(lambda: conn.GetInstance(job)["BatchJobStatus"] == FAILED)
        return output, [conn.GetInstance(job)[each] for each in ("JobState", "ExitCode", "ErrorDescription")]

    sim.behave("sh", stdout="hi\n", **behaviour)
    with mock_connection() as real:
        assert ending(sim.connection, lambda: sim.advance("1h")) == ending(real, lambda: None)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda sim: sim.advance(-1),
        lambda sim: sim.advance(math.inf),
        lambda sim: sim.advance("soon"),
        lambda sim: sim.advance_to(datetime(2031, 1, 1)),
        lambda sim: sim.advance_to(datetime(2020, 1, 1, tzinfo=UTC)),
        lambda sim: sim.behave("*", exit_code=256),
        lambda sim: sim.behave("*", run_time=math.nan),
        lambda sim: sim.behave("*", 60),
    ],
)
def test_a_mistake_is_refused_and_no_time_passes(sim, mistake):
    start = sim.now
    with pytest.raises(InvalidError):
        mistake(sim)
    assert sim.now == start
