"""Several users on one host: a queue's limits for each, their order, and the accounts of their use."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from jsim_provider.errors import DeniedError, InvalidError, RefusedError
from support import eventually, until_exists
from support.accounts import unix_account

BURN = "(ulimit -t 1; while :; do :; done) 2>/dev/null & wait"
GPUS = '[resources]\ngpus = ["0"]'


@pytest.fixture(scope="module")
def ada():
    with unix_account("games") as account:
        yield account


@pytest.fixture(scope="module")
def bob():
    with unix_account() as account:
        yield account


def signed_in(server, account):
    return server.client_as(account.name, account.password)


def test_why_shows_the_order_of_users_and_recent_use_outlasts_a_restart(start_server, ada, bob):
    server = start_server(slots=8, config=f'{GPUS}\n[jobs]\nuse_half_life = "20s"')
    adas, bobs = signed_in(server, ada), signed_in(server, bob)
    adas.submit(["sleep", "600"], cpus=4)
    hoard = bobs.submit(["sleep", "600"], resources=["gpu=1"], array="1-10")
    server.reaches(hoard.job_ids[0], "running")
    wanted = adas.submit(["true"], resources=["gpu=1"]).id
    status, _, _, heading, *rows = server.jsim("why", wanted).stdout.splitlines()
    assert status == "Waiting for 1 of 'gpu'"
    assert heading.split()[0] == "USER"
    assert [row.split()[:5] for row in rows] == [
        [ada.name, wanted, "50", "CPUs", "50%"],
        [bob.name, hoard.job_ids[1], "50", "GPUs", "100%"],
    ]
    eventually(lambda: server.client.contenders(wanted)[1].recent > 0.1)
    server.stop()
    client = server.start().client
    assert client.contenders(wanted)[1].recent > 0.1
    client.cancel(hoard.job_ids[0], kill=True)
    assert server.finished(wanted).state == "succeeded"


def test_a_queue_takes_only_the_jobs_of_the_users_and_groups_that_it_lists(server, ada, bob):
    server.jsim("queue", "create", "lab", "--allowed-users", "@games,nobody")
    adas, bobs = signed_in(server, ada), signed_in(server, bob)
    assert server.finished(adas.submit(["true"], queue="lab").id).state == "succeeded"
    held, done = bobs.submit(["true"], hold=True), bobs.submit(["true"])
    server.finished(done.id)
    for way_in in (
        lambda: bobs.submit(["true"], queue="lab"),
        lambda: bobs.move(held, "lab"),
        lambda: server.client.move(held, "lab"),
        lambda: bobs.modify(held, queue="lab"),
        lambda: bobs.rerun(done, queue="lab"),
        lambda: bobs.create_recurring("nightly", ["true"], cron="@daily", queue="lab"),
    ):
        with pytest.raises(DeniedError, match="Queue 'lab' is only for @games, nobody"):
            way_in()
    with pytest.raises(InvalidError, match="no group 'gmaes'"):
        server.client.modify_queue("lab", allowed_users=["@gmaes"])
    server.jsim("queue", "set", "lab", "--allowed-users", "none")
    bobs.move(held, "lab")


def test_a_users_limit_holds_across_a_restart(server, tmp_path):
    server.jsim("queue", "set", "default", "--user-max-running", "1", "--user-max-memory", "1G")
    first, second = (server.shell(until_exists(tmp_path / "go"), memory=50 << 20) for _ in range(2))
    server.reaches(first, "running")
    server.kill()
    client = server.start().client
    assert (client.job(second).state, client.job(second).status_code) == ("pending", "user_limit")
    with pytest.raises(RefusedError, match="at most 1G of memory"):
        client.submit(["true"], memory=2 << 30)
    client.modify_queue("default", user_max_running=None)
    server.reaches(second, "running")
    (tmp_path / "go").touch()


def test_a_listing_tells_a_user_at_a_limit_from_one_who_waits_for_a_slot(start_server, ada, bob):
    server = start_server(slots=1)
    server.client.modify_queue("default", user_max_running=1)
    adas, bobs = signed_in(server, ada), signed_in(server, bob)
    server.reaches(adas.submit(["sleep", "600"]).id, "running")
    for client in (adas, bobs):
        client.submit(["true"], array="1-40")  # so many that the listing renders them ahead
    codes = {(job.owner, job.status_code) for job in server.client.jobs(states=["pending"])}
    assert codes == {(ada.name, "user_limit"), (bob.name, "resources")}


def test_a_job_that_states_no_limit_gets_its_queues_default(server):
    server.jsim("queue", "set", "default", "--default-wall-time", "1s", "--default-memory", "1G")
    plain, own = server.shell("sleep 60"), server.shell("true", wall_time=0, memory=2 << 30)
    assert (server.finished(plain).status_code, server.finished(plain).memory) == ("wall_time_limit", 1 << 30)
    assert (server.finished(own).wall_time or None, server.finished(own).memory) == (None, 2 << 30)
    with pytest.raises(InvalidError, match=r"default wall time .* above its limit"):
        server.client.modify_queue("default", default_wall_time=120, max_wall_time=60)
    with pytest.raises(InvalidError, match=r"default memory won't do.*too small"):
        server.client.modify_queue("default", default_memory=4000)


def test_use_is_summed_by_owner_queue_and_name_and_outlives_the_jobs(start_server, ada):
    server = start_server(slots=4, config=GPUS)
    client = server.client
    client.create_queue("other")
    burner = client.submit(["sh", "-c", BURN], name="burn", cpus=2, memory=1 << 30, resources=["gpu=1"])
    array = signed_in(server, ada).submit(["false"], queue="other", array="1-3", retries=1, retry_delay=0)
    client.cancel(client.submit(["true"], hold=True))
    client.wait(burner, array)
    job = client.job(burner)
    server.jsim("rm", burner.id, array.id)
    server.kill()
    client = server.start().client

    burnt, failed = client.usage("name")
    assert (burnt[:3], failed[:3]) == (("burn", 1, 1), ("false", 3, 6))
    assert burnt.cpu_seconds == pytest.approx(job.cpu_time_used)
    assert burnt.gpu_seconds == burnt.wall_seconds == pytest.approx(job.elapsed, abs=0.01)
    assert burnt.cpu_efficiency == pytest.approx(job.cpu_time_used / job.elapsed / 2, rel=0.02)
    assert burnt.memory_efficiency == pytest.approx(job.peak_memory / 2**30)
    assert (failed.gpu_seconds, failed.memory_efficiency) == (0, None)
    assert [each[:2] for each in client.usage("queue")] == [("default", 1), ("other", 3)]
    assert [each.key for each in client.usage(owner=ada.name)] == [ada.name]
    rows = json.loads(server.jsim("usage", "--since", "1h", "--json").stdout)
    assert [(row["owner"], row["jobs"]) for row in rows] == [(job.owner, 1), (ada.name, 3)]
    assert server.jsim("usage", "--by", "name").stdout.splitlines()[2].split()[:2] == ["false", "3"]
    assert client.usage(since=datetime.now(UTC)) == client.usage(until=job.started_at - timedelta(hours=1)) == []


def test_records_of_use_have_a_retention_of_their_own(start_server):
    server = start_server()
    job = server.finished(server.shell("true", name="é 'x'"))
    assert [each.jobs for each in server.client.usage()] == [1]
    server.stop()
    server = start_server(config='[retention]\nusage_max_age = "1s"')
    eventually(lambda: server.client.usage() == [])
    assert server.client.job(job).state == "succeeded"


def test_no_job_escapes_a_users_memory_limit_by_having_none(server):
    server.jsim("queue", "create", "lab", "--user-max-memory", "300M", "--default-memory", "200M")
    inside = server.client.submit(["true"], queue="lab", hold=True).id
    outside = server.client.submit(["true"], hold=True).id
    for words in (
        ["submit", "-q", "lab", "--memory", "0", "true"],
        ["modify", inside, "--memory", "0"],
        ["modify", outside, "--queue", "lab"],
        ["move", outside, "lab"],
    ):
        assert "needs a memory limit" in server.jsim(*words, code=1).stderr
