"""The console's forms and pages, over plain HTTP."""

import re
import shlex

import pytest

from support.confinement import require_root
from support.console import Visitor


@pytest.fixture(scope="module")
def visitor(shared_server):
    shared_server.client.create_queue("short", max_wall_time=60, max_cpu_time=60)
    shared_server.client.create_queue("memory", accepting=False)
    return Visitor(shared_server)


SUBMIT, QUEUE, RECURRING = "/console/submit", "/console/queues/new", "/console/recurring/new"
SOUND = {SUBMIT: {"command": "true", "queue": "short"}, QUEUE: {"name": "q"}}
SOUND[RECURRING] = {"name": "r", "schedule": "@daily", "command": "true"}
MISTAKES = {
    SUBMIT: {
        "command": [" ", "a\0"],
        "name": ["x" * 2000],
        "queue": ["absent", "memory"],
        "priority": ["high", "101"],
        "cpus": ["0", "999"],
        "memory_bytes": ["much", "900T"],
        "wall_seconds": ["soon", "2h", "9" * 18],
        "cpu_milliseconds": ["2h"],
        "after": ["x", "99999"],
        "start_at": ["never", "1900-01-01T00:00"],
        "deadline": ["2001-01-01T00:00"],
        "working_directory": ["relative"],
        "array": ["five", "5-1", "1-9999999"],
        "retries": ["101"],
        "resources": ["gpu=1", "gpu=0"],
        "environment": ["memory"],
        "inputs": ["never-sent.txt", "../x"],
    },
    QUEUE: {
        "name": ["", "short", "a\tb"],
        "default_priority": ["500"],
        "max_running_jobs": ["-1", "9999999999"],
        "backend": ["absent"],
        "backend_options": ["a=b"],
    },
    RECURRING: {
        "name": ["a\tb"],
        "schedule": ["61 * * * *", "every often", "every 0s"],
        "time_zone": ["Mars/Olympus"],
        "cpus": ["999"],
    },
}


@pytest.mark.parametrize("path", MISTAKES)
def test_each_error_is_beside_its_field(visitor, path):
    places = set(visitor.page(path).xpath("//@data-error"))
    for field, texts in MISTAKES[path].items():
        assert field in places
        for text in texts:
            errors = visitor.errors(path, **SOUND[path] | {field: text})
            assert list(errors) == [field], (text, errors)


def test_a_repeated_request_makes_one_job(visitor):
    first, second = (visitor.post(SUBMIT, command="true", request="same").json() for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    "path",
    [
        "/?span=7",
        "/console/jobs?sort=record",
        "/console/jobs?state=x",
        "/console/jobs?after=x",
        "/console/jobs?after=9999999999999999999",
        "/console/jobs/99999",
        "/console/jobs/%23",
        "/console/..%2F..%2Fetc",
        "/console/queues/edit?name=absent",
        "/console/recurring/9",
        "/console/model/class?namespace=x&name=y",
        "/console/model/class?namespace=root/cimv2&name=CIM_BatchQueue&start=[0,5]",
        "/console/model/instance?path=[[[",
        '/console/model/instance?path=["CIM_BatchJob",{"a":null},"root/cimv2"]',
    ],
)
def test_a_bad_address_gets_a_page_that_says_why(visitor, path):
    response = visitor.get(path)
    assert response.status_code in (400, 404, 409)
    assert "Go to the overview" in response.text


def test_long_output_is_cut_to_its_end_and_downloads_whole(shared_server, visitor):
    job = shared_server.finished(shared_server.shell(r"seq 30000; printf '\033[31m<p>\377'")).id
    shown = visitor.page(f"/console/jobs/{job}").get_element_by_id("output").text_content()
    assert shown.endswith("30000\n<p>\ufffd")
    assert "Only the end" in shown
    download = visitor.get(f"/console/jobs/{job}/output/download")
    assert download.content == shared_server.client.output(job)
    assert download.headers["content-disposition"].startswith("attachment")
    assert download.headers["content-type"] == "application/octet-stream"


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (r"\033]0;me@host: ~\007$ ls\r\n\033[?2004l\ra\r\n", "$ ls\na\n"),  # bash at an xterm
        (r"\033[1mbold\033(B\033[m \033[38:5:1m\033]8;;file:///a\033\\link\033]8;;\033\\", "bold link"),
        (r"1 of 2\r2 of 2\r\r\n\r\nend", "2 of 2\n\nend"),
    ],
)
def test_terminal_codes_leave_nothing_in_the_output(shared_server, visitor, written, shown):
    job = shared_server.finished(shared_server.shell(f"printf '{written}'")).id
    assert visitor.get(f"/console/jobs/{job}/output").json()["text"] == shown


@pytest.mark.parametrize(
    ("options", "facts"),
    [
        ({}, {}),
        (
            {"checkpointer": "signal", "checkpoint_period": 600, "network": ["none"], "namespaces": ["pid"]},
            {"Checkpoints": "signal, every 10m", "Network": "none", "Namespaces": "pid"},
        ),
        (
            {"inout": "tty", "open_session": True, "delegation": True},
            {"Interactive": "tty, open session", "Delegation": "may submit child jobs"},
        ),
    ],
)
def test_a_jobs_page_says_how_it_is_confined_and_reached(shared_server, visitor, options, facts):
    if "namespaces" in options:
        require_root()
    page = visitor.page(f"/console/jobs/{shared_server.shell('true', hold=True, **options)}")
    shown = {term.text: term.getnext().text_content() for term in page.xpath("//dt")}
    assert {name: shown[name] for name in shown.keys() - {"Command", "Directory", "Queue", "Owner", "CPUs"}} == facts


def test_a_character_that_is_half_written_waits_for_its_rest(shared_server, visitor):
    job = shared_server.shell(r"printf 'a\303'; sleep 60")
    shared_server.first_output(job)
    piece = visitor.get(f"/console/jobs/{job}/output").json()
    assert (piece["text"], piece["offset"]) == ("a", 1)


def test_a_jobs_page_has_its_reason_relatives_and_history(shared_server, visitor):
    first = shared_server.shell("true", hold=True, name="first")
    second = shared_server.shell("true", after=[first], name="second")
    assert visitor.post("/console/jobs", job=second, action="move", queue="short").ok
    assert list(visitor.errors("/console/jobs", job=second, action="reprioritize", priority="0")) == ["priority"]
    text = " ".join(visitor.page(f"/console/jobs/{second}").text_content().split())
    for words in (f"Waiting for job {first} to succeed", f"After the success of {first} first", "Move to 'short' by"):
        assert words in text
    assert re.search(rf"Followed by\s*{second} second", visitor.page(f"/console/jobs/{first}").text_content())


def test_every_class_and_its_first_instance_can_be_opened(shared_server, visitor):
    shared_server.shell("true", after=[shared_server.shell("true", hold=True)])
    opened = 0
    for path in visitor.page("/console/model").xpath("//main//li/a/@href"):
        for instance in visitor.page(path).xpath("//main//li/a/@href")[:1]:
            opened += bool(visitor.page(instance).xpath("//dd"))
    assert opened > 15


def test_associations_are_paged_and_their_commands_work(shared_server, visitor):
    name = 'it\'s "odd", é'
    shared_server.client.create_queue(name)
    shared_server.shell("true", queue=name, hold=True, array="1-70", name="walked")
    queues = visitor.page("/console/model/class", namespace="root/cimv2", name="CIM_BatchQueue")
    queue = visitor.page(queues.xpath("//a[bdi=$name]/@href", name=name)[0])
    first = visitor.page(queue.xpath("//a[.='Show all']/@href")[0])
    second = visitor.page(first.xpath("//a[@rel='next']/@href")[0])
    names = [each.partition(" ")[0] for page in (first, second) for each in page.xpath("//li//bdi/text()")]
    assert names == [f"walked[{index}]" for index in range(1, 71)]
    link = visitor.page("/console/model/class", namespace="root/cimv2", name="CIM_QueueForBatchService")
    link = visitor.page(link.xpath("//main//li/a/@href")[0])
    for page, expected in ((queue, "odd"), (first, "walked[70]"), (queues, "odd"), (link, "CIM_QueueForBatchService")):
        program, *arguments = shlex.split(page.xpath("//div[@class='command']/code/text()")[0])
        assert program == "pywbemcli"
        assert expected in shared_server.pywbemcli(*arguments).stdout


def test_a_search_finds_one_job_of_an_array_by_its_name(shared_server):
    def found(text, **more):
        page = Visitor(shared_server).page("/console/jobs", search=text, **more)
        return [link.rpartition("/")[2] for link in dict.fromkeys(page.xpath("//tbody//a/@href")) if "/jobs/" in link]

    older, newer = (
        shared_server.client.submit(["true"], name="Fitting", array=indexes, hold=True).job_ids
        for indexes in ("1-200", "100-300:2")
    )
    assert found("fitting[150]") == [newer[25], older[149]]
    assert found("fitting[151]") == [older[150]]
    assert found("fitting[151]", state="running") == found("fitting[999]") == []
