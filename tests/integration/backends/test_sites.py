"""A queue that forwards to several servers: which one a job goes to, and when it moves on."""

import os
from contextlib import closing

import pytest

from jsim_provider.errors import AlreadyExistsError, DeniedError, InvalidError, NotFoundError, RefusedError
from jsim_provider.wire.values import ObjectPath
from support import eventually, program, until_exists
from support.backends import group
from support.confinement import require_root
from support.jsdl import shell_job
from support.sites import Grid
from support.soap import Soap, fault, jdml

pytestmark = group("sites")

BACKEND = ObjectPath("JSIM_Backend")
SPEED = '<Attribute name="Speed"/>'


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    a = "[site]\nattributes = { Speed = 1 }\n[resources]\ncountable = { licence = 1 }"
    b = "[site]\nattributes = { Speed = 9 }"
    with closing(Grid(tmp_path_factory.mktemp("sites"), a=a, b=b, known_as={"b": 'volumes = ["maps"]'})) as grid:
        yield grid


@pytest.fixture
def grid(servers):
    yield servers
    servers.reset()


def ran_at(grid, job_id):
    """The sites at which the job, which has the only name of its kind, has succeeded."""
    job = grid.front.finished(job_id)
    assert (job.status, job.attempts) == ("Completed", 1)
    sites = grid.sites.items()
    return [name for name, site in sites for each in site.client.jobs(states=["succeeded"]) if each.name == job.name]


def named(queue, number=0):
    return {"queue": queue, "name": f"{queue}-{number}"}


def test_a_job_goes_where_its_resources_and_limits_allow(grid):
    queue = grid.queue(a={"max_wall_time": 60})
    wishes = [{}, {"cpus": 3}, {"wall_time": 600}]
    jobs = [grid.front.shell("true", **named(queue, number), **wish) for number, wish in enumerate(wishes)]
    assert [ran_at(grid, job) for job in jobs] == [["a"], ["b"], ["b"]]
    assert ran_at(grid, grid.front.shell("true", **named(grid.queue("ba")), resources=["licence=1"])) == ["a"]
    status = grid.front.finished(grid.front.shell("true", queue=queue, cpus=3, resources=["licence=1"])).status
    assert "a: The job can never run: it asks for 3 CPUs and the server has 2" in status
    assert "b: The job can never run: it asks for 1 of 'licence'" in status


def test_requirements_rank_and_hints_choose_ahead_of_load(grid):
    queue = grid.queue()
    grid.b.reaches(grid.b.shell("sleep 300"), "running")
    is_fast = f"<Greater>{SPEED}<IntegerValue>5</IntegerValue></Greater>"
    volume = '<FileSystem type="XtreemFS"><Volume id="maps"><File>x</File></Volume></FileSystem>'
    documents = [
        jdml("true"),
        jdml("true", f'<BooleanEquation attribute="Requirements">{is_fast}</BooleanEquation>'),
        jdml("true", f'<RealEquation attribute="Rank">{SPEED}</RealEquation>'),
        shell_job("true", f"<jsim:SchedulingHint>{volume}</jsim:SchedulingHint>"),
    ]
    sites = []
    for number, document in enumerate(documents):
        sites += ran_at(grid, grid.front.client.submit_document(document, **named(queue, number)).id)
    assert sites == ["a", "b", "b", "b"]


def test_a_job_goes_to_a_site_whose_policy_allows_its_firewall_rules(grid):
    require_root()
    program("nft"), program("slirp4netns")
    queue = grid.queue(a={"backend_options": ["network_limit=none"]})
    assert ran_at(grid, grid.front.shell("true", **named(queue), network=["127.0.0.1 tcp 443"])) == ["b"]


def test_jobs_are_spread_by_load_for_each_slot(grid):
    array = grid.front.client.submit(["sleep", "300"], queue=grid.queue(), array="1-6")
    for job in array.job_ids:
        grid.front.reaches(job, "running")
    assert sorted(map(grid.site_of, array.job_ids)) == list("aabbbb")


def test_why_says_what_each_site_lacks_and_other_jobs_go_on(grid):
    queue = grid.queue(b={"enabled": False})
    large = grid.front.shell("true", **named(queue), cpus=3)
    grid.front.reaches(large, "blocked")
    why = grid.front.jsim("why", large).stdout
    assert f"a: The job can never run: it asks for 3 CPUs and the server has 2; b: queue '{queue}' is disabled" in why
    viewer = grid.front.client_as("watcher", grid.front.client.add_account("watcher"))
    assert "CPUs" not in viewer.job(large).status
    assert ran_at(grid, grid.front.shell("true", **named(queue, 1))) == ["a"]
    grid.a.client.drain()
    small = grid.front.shell("true", **named(queue, 2))
    grid.says(small, "a: the server is draining", "b: queue")
    grid.b.client.modify_queue(queue, enabled=True)
    assert [ran_at(grid, job) for job in (large, small)] == [["b"], ["b"]]


def test_only_a_job_that_has_not_started_moves_on_from_a_site_that_drains(grid, tmp_path):
    queue = grid.queue("a", a={"max_running": 1})
    (tmp_path / "input").write_text("carried")
    running = grid.front.shell(until_exists(tmp_path / "end"), **named(queue))
    waiting = grid.front.shell("cat input", **named(queue, 1), inputs={"input": tmp_path / "input"})
    grid.front.reaches(running, "running")
    assert grid.site_of(waiting) == "a"
    grid.a.client.drain()
    grid.says(waiting, "a: Waiting: the server is draining")
    grid.proxies["a"].lost_answers = [b"WithdrawJob"]
    grid.front.client.forward(queue, "b", queue)
    assert ran_at(grid, waiting) == ["b"]
    assert grid.front.client.output(waiting) == b"carried"
    assert [job.status_code for job in grid.a.client.jobs(queue=queue)] == ["running", "withdrawn"]
    (tmp_path / "end").touch()
    assert ran_at(grid, running) == ["a"]


def test_a_job_that_one_site_refuses_tries_the_others(grid):
    queue = grid.queue()
    status = grid.front.finished(grid.front.client.submit(["/no/such/program"], queue=queue).id).status
    assert status.count("/no/such/program") == 2
    assert "a: " in status
    assert "; b: " in status


def test_a_job_whose_answer_was_lost_stays_at_a_site_that_would_now_refuse_it(grid, tmp_path):
    queue = grid.queue()
    grid.proxies["a"].lost_answers = [b"SubmitDocument", b"SettleRequest"]
    (tmp_path / "input").touch()
    job = grid.front.shell("true", **named(queue), inputs={"input": tmp_path / "input"})
    eventually(lambda: grid.a.client.jobs(queue=queue))
    grid.front.reaches(job, "unknown")
    grid.a.client.modify_queue(queue, accepting=False)
    grid.front.kill()
    grid.proxies["a"].lost_answers = []
    grid.front.start()
    assert ran_at(grid, job) == ["a"]
    assert grid.b.client.jobs(queue=queue) == []


def test_a_hand_over_that_arrives_after_the_job_has_moved_on_is_refused(grid):
    queue = grid.queue()
    proxy = grid.proxies["a"]
    proxy.delayed_requests = [b"SubmitDocument"]
    job = grid.front.shell("true", **named(queue))
    eventually(lambda: proxy.delayed)
    grid.a.client.modify_queue(queue, accepting=False)
    assert ran_at(grid, job) == ["b"]
    grid.a.client.modify_queue(queue, accepting=True)
    while proxy.delayed:
        assert b"has been settled" in proxy.deliver()
    assert grid.a.client.jobs(queue=queue) == []


def test_a_site_settles_requests_and_gives_back_jobs_only_for_their_owner(server):
    invoke = server.client.connection.invoke
    started = server.reaches(server.shell("sleep 300", request_id="made"), "running").id
    held = server.shell("true", hold=True)
    assert invoke(BACKEND, "SettleRequest", RequestID="made")["JobID"] == started
    assert not invoke(BACKEND, "SettleRequest", RequestID="late").get("JobID")
    assert [invoke(BACKEND, "WithdrawJob", JobID=job)["Withdrawn"] for job in (started, held, held)] == [
        False,
        True,
        True,
    ]
    with pytest.raises(InvalidError, match="Give the RequestID"):
        invoke(BACKEND, "SettleRequest", RequestID="")
    viewer = server.client_as("watcher", server.client.add_account("watcher")).connection
    calls = {
        "SettleRequest": {"RequestID": "x"},
        "WithdrawJob": {"JobID": held},
        "MakeOffer": {"Document": jdml("true")},
    }
    for method, arguments in calls.items():
        with pytest.raises(DeniedError):
            viewer.invoke(BACKEND, method, **arguments)
    server.kill()
    with pytest.raises(RefusedError, match="has been settled"):
        server.start().shell("true", request_id="late")
    assert [job.state for job in server.client.jobs()] == ["running", "cancelled"]


def test_sites_are_added_and_removed_one_by_one(grid):
    queue = grid.queue()
    front = grid.front

    def sites():
        wbem = front.wbem()
        (path,) = (each for each in wbem.EnumerateInstanceNames("CIM_BatchQueue") if each["Name"] == queue)
        return [each["Name"] for each in wbem.AssociatorNames(path, AssocClass="CIM_QueueForwardsToBatchSAP")]

    assert sites() == ["a", "b"]
    with pytest.raises(AlreadyExistsError):
        front.client.forward(queue, "a")
    with pytest.raises(InvalidError, match="named twice"):
        front.client.modify_queue(queue, backend_options=["server=a", "server=a"])
    front.jsim("queue", "unforward", queue, "a")
    assert sites() == ["b"]
    with pytest.raises(NotFoundError, match="does not forward its jobs to a"):
        front.client.stop_forwarding(queue, "a")
    assert ran_at(grid, front.shell("true", **named(queue))) == ["b"]
    front.jsim("queue", "forward", queue, "a")
    front.jsim("queue", "unforward", queue)
    assert (sites(), front.client.queue(queue).backend) == ([], "local")


def test_a_server_says_which_other_answers_for_a_uri(grid):
    uri = Soap(grid.b).shell("true").jobURI
    front = Soap(grid.front)
    for operation in (front.monitoring.getJobStatus, front.monitoring.cancelJob):
        with fault("not the URI of a job of this server; b answers for it") as caught:
            operation(uri)
        assert caught.value.detail.findtext(".//{*}service") == f"{grid.proxies['b'].url}/ws-jdml"
    with fault("not the URI of a job of this server$") as caught:
        front.monitoring.getJobStatus("urn:jsim:job:0123456789abcdef:1")
    assert caught.value.detail.find(".//{*}service") is None


def test_the_model_shows_the_operating_systems_of_the_sites(grid):
    queue = grid.queue(sites="")
    for site in "ab":
        grid.front.client.forward(queue, site)
    wbem = grid.front.wbem()
    eventually(lambda: [host["Status"] for host in wbem.EnumerateInstances("JSIM_SiteHost")] == ["OK"] * 2)
    job = grid.front.reaches(grid.front.shell("sleep 300", queue=queue, cpus=3), "running").id

    def systems_of(class_name, key, value, association):
        (path,) = (each for each in wbem.EnumerateInstanceNames(class_name) if each[key] == value)
        return wbem.Associators(path, AssocClass=association)

    (system,) = systems_of("CIM_BatchJob", "JobID", job, "CIM_OSServicingJob")
    assert (system["CSName"], system["Version"]) == ("b", os.uname().release)
    assert [path["JobID"] for path in wbem.AssociatorNames(system.path, AssocClass="CIM_OSServicingJob")] == [job]
    assert [each.path for each in systems_of("JSIM_SiteHost", "Name", "b", "CIM_RunningOS")] == [system.path]
    servicing = systems_of("CIM_BatchQueue", "Name", queue, "CIM_BatchServicingQueue")
    assert [each["CSName"] for each in servicing] == ["a", "b"]
