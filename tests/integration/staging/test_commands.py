"""What `jsim` does with the odd folders, names and IDs that users give it."""

import json

import pytest

from support.jsdl import run, shell_job, staged
from support.servers import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("commands") / "state", slots=1).start()
    yield server
    server.close()


def test_an_empty_input_folder_does_not_run_the_job_in_the_current_one(server, tmp_path):
    (tmp_path / "empty").mkdir()
    refused = server.jsim("run", "--input", "empty", "--", "touch", "ran", cwd=tmp_path, code=2)
    assert "empty: The folder holds no file" in refused.stderr
    assert not (tmp_path / "ran").exists()


def test_a_folder_that_cannot_be_uploaded_is_named_with_the_way_round(server, tmp_path):
    (tmp_path / "tree/lib").mkdir(parents=True)
    (tmp_path / "tree/lib/a").touch()
    (tmp_path / "tree/lib64").symlink_to("lib")
    refused = server.jsim("run", "--input", "tree/", "--", "true", cwd=tmp_path, code=2)
    assert "tree/lib64: A link to a folder" in refused.stderr
    assert server.jsim("run", "--input", "tree/lib64", "--", "ls", "lib64", cwd=tmp_path).stdout == "a\n"
    (tmp_path / "job.xml").write_text(shell_job("true", staged("data", "tree/lib")))
    assert "tree/lib is a folder" in server.jsim("submit", "-f", "job.xml", cwd=tmp_path, code=2).stderr


def test_a_clients_file_may_be_named_as_a_uri(server, tmp_path):
    for name, text in {"a b": "spaced ", "c%20d": "literal", "c d": "wrong"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "job.xml").write_text(shell_job("cat x y", staged("x", "a%20b"), staged("y", "c%20d")))
    assert server.jsim("run", "-f", tmp_path / "job.xml").stdout == "spaced literal"


def test_fetch_goes_on_past_a_file_that_fails(server, tmp_path):
    job = run(server, "echo new | tee a b", staged("a", target="a", flag="dontOverwrite"))
    (tmp_path / "a").write_text("old\n")
    done = server.jsim("fetch", job.id, cwd=tmp_path, code=1)
    assert (done.stdout, "a: It exists" in done.stderr) == ("b\n", True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old\n", "b": "new\n"}
    assert "is a file" in server.jsim("fetch", job.id, "-o", "a", cwd=tmp_path, code=2).stderr


def test_an_arrays_files_are_listed_by_job(server, tmp_path):
    (tmp_path / "in").touch()
    ids = server.jsim("submit", "--array", "1-2", "--input", tmp_path / "in", "--", "true").stdout.split()
    for each in ids:
        server.finished(each)
    listed = json.loads(server.jsim("fetch", f"A{ids[0]}", "--json").stdout)
    assert [file["name"] for file in listed] == [f"{each}/in" for each in ids]
    assert f"{ids[1]}/in" in server.jsim("fetch", f"A{ids[0]}", "--list").stdout


@pytest.mark.parametrize("job_id", ["A99999", "out.txt"])
def test_fetch_names_an_id_that_is_no_job(server, job_id):
    assert f"There is no job '{job_id}'" in server.jsim("fetch", job_id, code=1).stderr


def test_stage_out_to_a_bare_path_is_not_reported_as_delivered(server, tmp_path):
    job = run(server, "touch out")
    refused = server.jsim("stage-out", job.id, "--file", "out", "--to", tmp_path / "out", code=2)
    assert "file:///path" in refused.stderr


def test_validate_prints_the_same_words_in_an_ascii_locale(server, tmp_path):
    path = tmp_path / "job.xml"
    path.write_text(shell_job("é", posix='<Environment name="A">ü</Environment>'), encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    facts = json.loads(server.jsim("validate", "--json", path, env=ascii_only).stdout)
    assert (facts["arguments"], facts["environment"]) == (["-c", "é"], {"A": "ü"})


def test_fetch_saves_a_file_at_each_of_its_client_targets(server, tmp_path):
    outputs = (staged("log", target=uri) for uri in ("logs/", "a%20b.txt"))
    (tmp_path / "job.xml").write_text(shell_job("echo made > log", *outputs))
    server.finished(job := server.jsim("submit", "-f", tmp_path / "job.xml").stdout.strip())
    server.jsim("fetch", job, cwd=tmp_path)
    assert [(tmp_path / name).read_text() for name in ("logs/log", "a b.txt")] == ["made\n"] * 2


def test_a_remote_folder_is_not_staged_as_its_listing(server, tmp_path):
    (tmp_path / "job.xml").write_text(shell_job("true", staged("data", "ftp://127.0.0.1:9/folder/")))
    assert "It is a folder" in server.jsim("run", "-f", tmp_path / "job.xml", code=1).stderr
