"""Choosing jobs by ranges and filters, the forms of `jsim jobs`, and parts of logs."""

import csv
import json
import re
import subprocess
from contextlib import closing

import pytest

from jsim_provider.errors import InvalidError, NotFoundError
from support import until_exists
from support.servers import Server
from support.terminals import Terminal


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Job 1; array A2 of 2 to 5, whose job 4 has failed; array A6 of 6 to 8, held; job 9. No test changes them."""
    with closing(Server(tmp_path_factory.mktemp("lab") / "state").start()) as server:
        client = server.client
        client.submit(["sleep", "0.3"], name="=Prepare")
        script = 'printf "one $1\\ntwo"; [ $1 != c.fa ]'
        client.submit(["sh", "-c", script, "_"], name="align", each_line=["a.fq", "b.fq", "c.fa", "d.fq"])
        client.submit(["true"], name="fit", array="10-30:10", hold=True)
        client.submit(["true"], name='say "a, b"')
        client.wait("1", "A2", "9")
        yield server


def listed(server, *arguments):
    rows = json.loads(server.jsim("jobs", "--json", "--columns", "id", *arguments).stdout)
    return [int(row["id"]) for row in rows]


def at_terminal(server, *arguments, **options):
    return closing(Terminal(server.environment, *arguments, **options))


def states(server):
    return [job.state for job in server.client.jobs()]


@pytest.mark.parametrize(
    ("arguments", "ids"),
    [
        ("3-5 9", [3, 4, 5, 9]),
        ("8-99999999999", [8, 9]),
        ("A2_3 a6_20-99", [4, 7, 8]),
        ("A6_11", []),
        ("--name PREP", [1]),
        ("--name b.fq", [3]),
        ("--name ?.fq", [2, 3, 5]),
        ("--name f*t", [6, 7, 8]),
        ("--name fit[20]", [7]),
        ("A2 --state failed", [4]),
        ("--since 1h --finished", [1, 2, 3, 4, 5, 9]),
        ("--since 2099-01-01", [6, 7, 8]),
        ("1 6 9 --sort -elapsed", [1, 9, 6]),
        ("2-7 --sort state,-id", [4, 7, 6, 5, 3, 2]),
    ],
)
def test_jobs_are_chosen_and_sorted(lab, arguments, ids):
    assert listed(lab, *arguments.split()) == ids


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["jobs", "--columns", "id,elapse"], 2, "did you mean 'elapsed'"),
        (["jobs", "--sort", "-size"], 2, "no column 'size'"),
        (["jobs", "7-3"], 2, "ends before it begins"),
        (["submit", "--after", "A6_11", "--", "true"], 1, "There is no job A6_11 to depend on"),
        (["submit", "--after", "A1_1", "--", "true"], 1, "There is no job A1_1 to depend on"),
        (["cancel"], 2, "Give an ID"),
        (["cancel", "--name", "", "--unfinished"], 2, "it is empty"),
        (["cancel", "--name", "nothing"], 1, "No job matches"),
        (["release", "1-5"], 1, "No job matches that is held"),
        (["logs", "A2_9"], 1, "There is no job A2_9"),
        (["jsdl", "A2_9"], 1, "There is no job A2_9"),
    ],
)
def test_a_bad_choice_is_refused_with_its_cause(lab, arguments, code, words):
    assert words in lab.jsim(*arguments, code=code).stderr


def test_an_array_is_one_row_only_on_a_terminal(lab):
    with at_terminal(lab, "jobs", "--columns", "id,name,state,status") as terminal:
        rows = [re.split(r"  +", line.strip()) for line in terminal.expect('b"').splitlines()]
    assert rows[2:4] == [
        ["A2", "align (4 jobs)", "failed", "3 succeeded, 1 failed"],
        ["A6", "fit (3 jobs)", "held", "3 held"],
    ]
    for arguments in (["A2"], ["--expand"]):
        with at_terminal(lab, "jobs", *arguments) as terminal:
            assert "align: a.fq" in terminal.expect("align: d.fq")
    assert [line.split()[0] for line in lab.jsim("jobs").stdout.splitlines()[1:]] == list("123456789")


def test_csv_reads_back_and_holds_no_formula(lab):
    printed = lab.jsim("jobs", "1", "6", "9", "--csv", "--columns", "name,elapsed,submitted_at").stdout
    first, held, last = csv.DictReader(printed.splitlines())
    assert (first["name"], held["elapsed"], last["name"]) == ("'=Prepare", "", 'say "a, b"')
    assert float(first["elapsed"]) >= 0.3
    assert first["submitted_at"] == lab.client.job(1).submitted_at.isoformat()


def test_commands_that_show_take_members_ranges_and_filters(lab):
    assert json.loads(lab.jsim("show", "--json", "A2_3").stdout)["input"] == "c.fa"
    assert [job["id"] for job in json.loads(lab.jsim("show", "--json", "--name", "c.fa").stdout)] == ["4"]
    assert lab.jsim("why", "2-3").stdout.startswith("2 of 2: ")
    assert "c.fa" in lab.jsim("jsdl", "A2_3").stdout
    lab.jsim("wait", "--name", "*.fq")
    assert "job 4" in lab.jsim("wait", "1-5", code=1).stderr


def test_the_logs_of_several_jobs_are_labelled_on_a_terminal_or_by_request(lab):
    assert lab.jsim("logs", "A2_1-2").stdout == "one a.fq\ntwoone b.fq\ntwo"
    assert lab.jsim("logs", "A2", "--state", "failed", "--label").stdout == "c.fa\tone c.fa\nc.fa\ttwo\n"
    with at_terminal(lab, "logs", "A2", "--tail", "1") as terminal:
        assert terminal.expect("d.fq\ttwo").split() == ["a.fq", "two", "b.fq", "two", "c.fa", "two", "d.fq", "two"]


def test_the_logs_of_many_jobs_are_those_of_each_in_turn(server, tmp_path):
    sizes = {2: 0, 3: 700_000, 4: 700_000, 5: 1_200_000}
    cases = "".join(f"{index}) head -c {size} /dev/zero;; " for index, size in sizes.items())
    waits = f"7) echo begun; {until_exists(tmp_path / 'go')};; "
    script = f"i=$JSIM_ARRAY_INDEX; case $i in {cases}{waits} *) echo out $i; echo err $i >&2;; esac"
    array = server.client.submit(["sh", "-c", script], array="1-230")
    server.client.wait(*(job for job in array.job_ids if job != "7"))
    server.first_output("7")
    outputs = list(server.client.short_outputs(array.job_ids))
    assert [index for index, output in enumerate(outputs, 1) if output is None] == [5, 7]
    printed = server.jsim("logs", array.id, text=False)
    for stream in ("stdout", "stderr"):
        assert getattr(printed, stream) == b"".join(server.client.output(job, stream) for job in array.job_ids)
    with pytest.raises(NotFoundError, match="no job 999"):
        list(server.client.short_outputs(["1", "999"]))
    with pytest.raises(InvalidError, match="stdout or stderr"):
        list(server.client.short_outputs(["1"], ["stdin"]))


@pytest.mark.parametrize("script", ["seq 40000", "seq 3; printf end", "echo; echo; echo", "true"])
def test_a_tail_is_what_tail_gives(shared_server, script):
    job = shared_server.finished(shared_server.shell(script))
    whole = shared_server.client.output(job)
    for lines in (0, 1, 2, 3, 4, 30_000):
        expected = subprocess.run(["tail", "-n", str(lines)], input=whole, capture_output=True, check=True).stdout
        assert b"".join(shared_server.client.read_output(job, tail=lines)) == expected


def test_following_goes_on_from_a_tail(shared_server, tmp_path):
    job = shared_server.shell(f"seq 5; until [ -e {tmp_path}/go ]; do sleep 0.02; done; echo 6")
    shared_server.first_output(job)
    with at_terminal(shared_server, "logs", "-f", "--tail", "2", job) as terminal:
        assert terminal.expect("5").split() == ["4", "5"]
        (tmp_path / "go").touch()
        assert terminal.expect("6").split() == ["6"]


def test_a_watch_shows_changes_and_fits_the_terminal(server):
    for number in range(6):
        server.client.submit(["true"], name=f"job-{number}", hold=True)
    with at_terminal(server, "jobs", "--watch", size=(6, 100)) as terminal:
        screen = terminal.expect("job-5")
        assert "3 of 6 rows" in screen
        assert "job-2" not in screen
        server.client.cancel(6)
        terminal.expect("cancelled")
        terminal.type("\x03")
        assert terminal.exit_code() == 130


def test_at_a_terminal_a_command_asks_before_it_acts_on_many(server):
    server.client.submit(["true"], array="1-5", hold=True)
    for answer, code, state in (("\n", 1, "held"), ("y\n", 0, "cancelled")):
        with at_terminal(server, "cancel", "1-2") as terminal:
            terminal.expect(f"Cancel 2 jobs of {server.address.user} (2 held)?")
            terminal.type(answer)
            assert terminal.exit_code() == code
        assert states(server) == [state, state, "held", "held", "held"]
    with at_terminal(server, "cancel", "1-4", "--yes") as terminal:
        terminal.expect("Cancelled 2 of 2 jobs")


def test_commands_that_act_take_from_a_range_or_filter_what_concerns_them(server):
    client = server.client
    client.create_queue("other", enabled=False)
    client.submit(["false"], name="broken", array="1-2")
    client.wait("A1")
    client.submit(["true"], name="later", array="1-3", hold=True)
    server.jsim("move", "1-4", "other")
    server.jsim("modify", "--in-queue", "other", "--wall-time", "1m")
    server.jsim("rerun", "--name", "broken", "--failed", "--queue", "other")
    server.jsim("release", "A3_1")
    assert [(job.queue, job.state, job.wall_time) for job in client.jobs()] == [
        *[("other", "pending", None)] * 2,
        ("other", "pending", 60),
        ("other", "held", 60),
        ("default", "held", None),
    ]
    server.jsim("cancel", "--queue", "other", "--state", "pending")
    server.jsim("rm", "2-9", "--finished")
    assert listed(server) == [1, 4, 5]


def test_a_job_that_is_named_twice_is_listed_once(lab):
    assert listed(lab, "3", "3", "2-4", "A2") == [3, 2, 4, 5]
    assert lab.jsim("jobs", "--csv", "--columns", "state", "6", "6-7").stdout.split()[1:] == ["held", "held"]


def test_a_job_follows_one_member_of_an_array(server):
    client = server.client
    array = client.submit(["true"], array="10-30:10", hold=True)
    second = array.job_ids[1]
    follower = client.submit(["true"], after=[f"{array.id}_20"]).id
    assert f"job {second}" in client.job(follower).status
    client.release(second)
    assert server.finished(follower).state == "succeeded"
    assert states(server) == ["held", "succeeded", "held", "succeeded"]
