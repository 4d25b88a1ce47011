"""A job for each line, and output to files."""

import json
import os
import re
import subprocess

import pytest

from jsim_provider.cli.line_files import read_lines
from jsim_provider.errors import InvalidError
from support import program

AWKWARD = [
    *(b"a/b.c.d", b"a.b/c", b".bashrc", b"d/.rc", b"a.", b"/x", b"/", b".", b"..", b"a//b.c", b"p/q.r/"),
    *(
        b" two  words.t x",
        b"a{}b.{.}",
        b"$(echo no); 'it' \"s\" *",
        b"-n",
        b"caf\xc3\xa9.txt",
        b"caf\xe9.txt",
        b"\\1.\\g",
    ),
]


def submit_lines(server, content, *arguments, **options):
    done = server.jsim("submit", "--each-line", "-", *arguments, input=content, text=False, **options)
    return done.stdout.decode().split()


def outputs(server, ids):
    assert server.client.wait(ids, timeout=60) == (len(ids), 0, 0)
    return b"".join(map(server.client.output, ids))


@pytest.mark.parametrize(
    "command",
    [
        ["printf", "[%s]", "{}", "{.}", "{/}", "{/.}", "{//}", "{#}", "in={}+{/.}.out", "{x}"],
        ["printf", "[%s]", "last:"],
    ],
)
def test_a_command_gets_what_gnu_parallel_would_give_it(shared_server, tmp_path, command):
    content = b"\0".join([*AWKWARD, b"new\nline.txt"])
    parallel = [program("parallel"), "--keep-order", "--quote", "--null", *command]
    environment = os.environ | {"PARALLEL_HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    expected = subprocess.run(parallel, input=content, env=environment, capture_output=True, check=True).stdout
    assert outputs(shared_server, submit_lines(shared_server, content, "--", *command)) == expected


def test_with_no_command_each_line_is_one_for_the_shell(shared_server):
    ran = shared_server.jsim("run", "--each-line", "-", input="echo a | tr a b\n\necho {} $JSIM_ARRAY_INDEX\n")
    assert ran.stdout == "b\n{} 2\n"


@pytest.mark.parametrize(
    "content", [b"a b\nc", b"a b\r\nc\r\n", b"a b\rc\r", b"\xef\xbb\xbfa b\n \n\nc\n", b"a b\0c\0"]
)
def test_a_list_is_read_however_it_was_saved(tmp_path, content):
    (tmp_path / "list").write_bytes(content)
    assert read_lines(str(tmp_path / "list")) == [b"a b", b"c"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        *(("a\nb\n".encode(encoding), "UTF-16") for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        (b"\n \n", "no line"),
        (b"x\n" * 250_001, "over 250,000 lines"),
        (b"x" * (13 << 20), "over 12 MiB"),
    ],
    ids=range(7),
)
def test_a_list_that_cannot_be_used_is_refused(tmp_path, content, words):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(InvalidError, match=words):
        read_lines(str(tmp_path / "list"))


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        (["echo"], {"each_line": []}, "no line"),
        (["echo"], {"each_line": ["a\0b"]}, "NUL"),
        (["echo"], {"each_line": ["a", "b"], "array": "2-3"}, "index 3, but the lines are 1 to 2"),
        (["echo", "{}{}"], {"each_line": ["a", "x" * 70_000]}, "at most 131071 bytes"),
        (["echo", "{}" * 101], {"each_line": ["a"]}, "at most 100 placeholders"),
        (["echo", *"x" * 1001], {"each_line": ["a"]}, "at most 1,000 arguments"),
    ],
)
def test_lines_that_could_not_run_are_refused(shared_server, command, options, words):
    with pytest.raises(InvalidError, match=words):
        shared_server.client.submit(command, **options)


def test_an_array_chooses_among_the_lines(shared_server):
    submitted = shared_server.client.submit(["echo"], each_line=iter("abcd"), array="2,4%1")
    assert outputs(shared_server, submitted.job_ids) == b"b\nd\n"


def test_only_those_who_may_see_the_arguments_see_the_input(shared_server):
    client = shared_server.client
    array = client.submit(["{}", "x"], each_line=["/bin/echo", "/secret/t: [2]"], hold=True)
    assert [(job.name, job.input) for job in client.jobs(array)] == [
        ("{}: /bin/echo", "/bin/echo"),
        ("{}: /secret/t: [2]", "/secret/t: [2]"),
    ]
    query = "SELECT JobID FROM JSIM_BatchJob WHERE Name = '{}: /secret/t: [2]'"
    assert [each["JobID"] for each in shared_server.wbem().ExecQuery("WQL", query)] == array.job_ids[1:]

    token = client.add_account("onlooker", "viewer")
    seen = shared_server.client_as("onlooker", token).jobs(array)
    assert [job.name for job in seen] == ["{}[1]", "{}[2]"]
    onlooker = shared_server.wbem("onlooker", token)
    assert "secret" not in repr([seen, onlooker.EnumerateInstances("CIM_BatchJob")])
    assert onlooker.ExecQuery("WQL", query) == []


def test_lines_outlast_a_restart_and_a_rerun(server):
    """Both lists are long enough for the store to keep the one that it read last."""
    lists = [[f"{letter}{number:0500}" for number in range(100)] for letter in "ab"]
    arrays = [server.client.submit(["echo"], each_line=lines, array="1,100") for lines in lists]
    server.client.wait(arrays)
    server.stop()
    server.start()
    server.client.rerun_many(arrays, retries=1)
    for array, lines in [*zip(arrays, lists, strict=True)] * 2:
        assert outputs(server, array.job_ids).decode().split() == [lines[0], lines[-1]]
    assert [job.input for job in server.client.jobs()] == [lines[at] for lines in lists for at in (0, -1)]


def test_an_exported_array_and_one_of_its_jobs_run_as_they_did(shared_server):
    client = shared_server.client
    array = client.submit(["echo", "{.}"], each_line=["a.x", "b{}.y"])
    assert outputs(shared_server, client.submit_document(client.export_jsdl(array)).job_ids) == b"a\nb{}\n"
    assert outputs(shared_server, client.submit_document(client.export_jsdl(array.job_ids[1])).job_ids) == b"b{}\n"


def test_output_and_error_go_to_the_files_that_are_named(shared_server, tmp_path):
    command = ["--", "sh", "-c", 'echo "out $1"; echo err >&2', "_", "{}"]
    files = ["--output", "{/.}.out", "--error", "${JSIM_ARRAY_INDEX}.err"]
    ids = submit_lines(shared_server, b"in/a.txt\nin/b c.txt\n", *files, *command, cwd=tmp_path)
    assert outputs(shared_server, ids) == b""
    shared_server.jsim("run", "--output", "both", "--error", "both", *command, cwd=tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "a.out": "out in/a.txt\n",
        "b c.out": "out in/b c.txt\n",
        "1.err": "err\n",
        "2.err": "err\n",
        "both": "out {}\nerr\n",
    }
    shown = json.loads(shared_server.jsim("show", "--json", ids[0]).stdout)
    assert shown["stdout_file"] == str(tmp_path / "a.out")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"array": "1-3", "stdout_file": "same"}, "would write to 'same'"),
        ({"array": "1-2", "stdout_file": "own${JSIM_JOB_ID}", "stderr_file": "e{#}"}, "would write to 'e{#}'"),
        ({"each_line": ["x/a.txt", "b.txt", "y/a.csv"], "stdout_file": "{/.}.out"}, "would write to 'a.out'"),
        ({"each_line": ["a.txt", ".env"], "stdout_file": "{/.}"}, "is empty"),
        ({"each_line": ["${JSIM_OWNER}"], "stdout_file": "{}.out"}, "can't be part of"),
    ],
)
def test_an_array_that_would_lose_output_is_refused(shared_server, tmp_path, options, words):
    with pytest.raises(InvalidError, match=re.escape(words)):
        shared_server.client.submit(["echo"], working_directory=str(tmp_path), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"array": "1-3", "stdout_file": "/dev/null"},
        {"array": "3", "stdout_file": "one"},
        {"each_line": ["a", "a"], "stdout_file": "{}.${JSIM_ARRAY_INDEX:3}"},
        {"each_line": ["a", "b", "a"], "array": "1-2", "stdout_file": "{}"},
    ],
)
def test_an_array_whose_files_do_not_collide_runs(shared_server, tmp_path, options):
    client = shared_server.client
    submitted = client.submit(["echo"], working_directory=str(tmp_path), **options)
    total, unfinished, failed = client.wait(submitted.id, timeout=60)
    assert (bool(total), unfinished, failed) == (True, 0, 0)
