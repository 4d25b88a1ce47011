"""Recurring jobs on a real server and a real clock."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from pywbem import CIMDateTime, CIMError, CIMInstance, Sint8, Uint16, Uint32

from jsim_provider.errors import AlreadyExistsError, InvalidError
from support import eventually


def only(server):
    (found,) = server.client.recurring_jobs()
    return found


def test_runs_come_until_paused_and_outlast_their_schedule(server):
    added = server.jsim("recur", "add", "tick", "--every", "1s", "--", "echo", "tick").stdout
    assert "Next:" in added
    eventually(lambda: len(server.client.jobs(states=["succeeded"])) >= 2)
    server.jsim("recur", "pause", "tick")
    runs = only(server).runs
    time.sleep(1.2)
    assert (only(server).runs, only(server).next_times) == (runs, [])
    server.jsim("recur", "set", "tick", "--max-runs", str(runs + 1), "--", "echo", "tock")
    server.jsim("recur", "resume", "tick")
    eventually(lambda: only(server).runs == runs + 1)
    assert server.finished(last := only(server).last_job).name == "tick"
    assert server.client.output(last) == b"tock\n"
    assert json.loads(server.jsim("recur", "--json").stdout)[0]["next_times"] == []
    server.jsim("recur", "rm", "tick")
    assert (server.client.recurring_jobs(), len(server.client.jobs())) == ([], runs + 1)


def test_a_change_keeps_the_environment_and_counts_a_new_interval_from_now(server):
    server.jsim("recur", "add", "r", "--every", "1h", "-e", "A=1", "--", "sh", "-c", "echo $A $B $C", env={"C": "3"})
    server.jsim("recur", "set", "r", "--every", "1s", "-e", "B=2", env={"C": "other"})
    server.finished(job := eventually(lambda: only(server).last_job))
    assert server.client.output(job) == b"1 2 3\n"


def test_its_queue_can_t_be_deleted_from_under_it(server):
    server.client.create_queue("nightly")
    server.client.create_recurring("r", ["true"], cron="@yearly", queue="nightly")
    assert "/r submits to queue" in server.jsim("queue", "rm", "nightly", code=1).stderr


def test_runs_overlap_only_when_allowed(server):
    server.client.create_recurring("slow", ["sleep", "600"], every=1)
    assert "had not finished" in eventually(lambda: only(server).last_skip_reason)
    assert only(server).runs == 1
    server.client.modify_recurring("slow", allow_overlap=True)
    eventually(lambda: only(server).runs > 1)


@pytest.mark.parametrize(("catch_up", "runs"), [(True, 1), (False, 0)])
def test_a_missed_run_is_made_up_for_once_however_often_the_server_crashes(server, catch_up, runs):
    first = datetime.now(UTC) + timedelta(seconds=2)
    server.client.create_recurring("hourly", ["true"], every=3600, first_at=first, catch_up=catch_up)
    server.kill()
    eventually(lambda: datetime.now(UTC) > first)
    server.start().kill()
    assert len(server.start().client.jobs()) == only(server).runs == runs
    assert only(server).next_times[0] == first + timedelta(hours=1)


def test_the_draft_s_classes_alone_can_repeat_a_job(server):
    wbem, template = server.wbem(), server.shell("echo again", hold=True)
    due = datetime.now(UTC) + timedelta(seconds=3)
    time_of_day = CIMDateTime(timedelta(hours=due.hour, minutes=due.minute, seconds=due.second))
    schedule = {"RunDay": Sint8(due.day), "RunStartInterval": time_of_day, "LocalOrUtcTime": Uint16(2)}
    recurring = wbem.CreateInstance(CIMInstance("CIM_RecurringBatchJob", schedule | {"JobRunTimes": Uint32(2)}))
    (job,) = wbem.EnumerateInstanceNames("CIM_BatchJob")
    link = wbem.CreateInstance(
        CIMInstance("CIM_BatchSchedulingData", {"ManagedElement": job, "SettingData": recurring})
    )
    made = eventually(lambda: wbem.GetInstance(recurring)["LastJobID"])
    server.finished(made)
    assert server.client.output(made) == b"again\n"

    tied = wbem.AssociatorNames(recurring, "CIM_BatchSchedulingData", Role="RecurringBatchJob", ResultRole="BatchJob")
    assert [path["JobID"] for path in tied] == [template, made]
    assert [each["InstanceID"] for each in wbem.Associators(tied[1], "CIM_ElementSettingData")] == [
        recurring["InstanceID"]
    ]
    instance = wbem.GetInstance(link)
    instance["IsCurrent"] = Uint16(2)
    wbem.ModifyInstance(instance)
    assert only(server).paused

    whole = wbem.GetInstance(recurring)
    whole["Paused"], whole["CronExpression"] = False, "@daily"
    wbem.ModifyInstance(whole)
    assert (wbem.GetInstance(recurring)["RunDay"], len(only(server).next_times)) == (None, 1)
    wbem.DeleteInstance(link)
    assert only(server).next_times == []
    wbem.DeleteInstance(recurring)
    with pytest.raises(CIMError, match="no instance"):
        wbem.GetInstance(recurring)


def test_bad_schedules_are_refused(server):
    server.client.create_recurring("taken", ["true"], cron="0 9 * * mon", time_zone="Asia/Tokyo")
    assert {moment.strftime("%a %H:%M") for moment in only(server).next_times} == {"Mon 00:00"}
    for settings, words in [
        ({}, "needs one schedule"),
        ({"cron": "@daily", "every": 5}, "needs one schedule"),
        ({"cron": "61 * * * *"}, "not a cron expression"),
        ({"every": 0.1}, "at least one second"),
        ({"cron": "@daily", "time_zone": "Mars/Olympus"}, "not a time zone"),
        ({"cron": "@daily", "until": datetime(2020, 1, 1, tzinfo=UTC)}, "no time left"),
    ]:
        with pytest.raises(InvalidError, match=words):
            server.client.create_recurring("bad", ["true"], **settings)
    with pytest.raises(AlreadyExistsError):
        server.client.create_recurring("taken", ["true"], every=5)
