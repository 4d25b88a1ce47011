"""Sandboxes, uploads and fetching, and what failures, cancelling and crashes do to a transfer."""

import json
import os
import threading
from pathlib import Path

import psutil
import pytest
import requests

from jsim_provider.errors import InvalidError, NotFoundError, RefusedError
from support import eventually, is_alive, until_exists
from support.file_servers import web_server
from support.jsdl import run, shell_job, staged
from support.servers import Server

DELETED = "<DeleteOnTermination>true</DeleteOnTermination>"


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    config = '[staging]\nretry_delay = "0.01s"\nretries = 2\nmax_upload = "8M"'
    server = Server(tmp_path_factory.mktemp("quick") / "state", slots=4, config=config).start()
    yield server
    server.close()


@pytest.fixture
def web(tmp_path):
    (folder := tmp_path / "web").mkdir()
    (folder / "data").write_text("data\n")
    with web_server(folder) as server:
        server.folder, server.stall = folder, threading.Event()
        yield server
        server.stall.set()


def names(server, job_id):
    return [file.name for file in server.client.files(job_id, inputs=True)]


def submit(server, *parts, **options):
    return server.client.submit_document(shell_job(*parts), **options).id


def status_becomes(server, job_id, words):
    eventually(lambda: words in server.client.job(job_id).status)


def swept(element, *values):
    """The end of a document."""
    match = f'<Match xmlns:j="http://schemas.ggf.org/jsdl/2005/11/jsdl">//j:{element}</Match>'
    listed = "".join(f"<Value>{value}</Value>" for value in values)
    assignment = f"<Assignment><DocumentNode>{match}</DocumentNode><Values>{listed}</Values></Assignment>"
    return f"<Sweep>{assignment}</Sweep></JobDefinition>"


def stagers(server):
    found = psutil.Process(server.process.pid).children()
    return [each.pid for each in found if "staging.worker" in " ".join(each.cmdline())]


def test_inputs_go_up_and_results_come_down(quick, tmp_path):
    (tmp_path / "tree/deep").mkdir(parents=True)
    (tmp_path / "tree/deep/a b%.bin").write_bytes(content := os.urandom(5_000_000))
    (tmp_path / "work.sh").write_text("#!/bin/sh\nmkdir out; cp tree/deep/* out/copy; : > \"$(printf 'odd\\377')\"")
    job = quick.jsim("submit", "--input", "tree/", "--input", "work.sh", "--", "work.sh", cwd=tmp_path).stdout.strip()
    assert quick.finished(job).status == "Completed"
    quick.jsim("fetch", job, "-o", got := tmp_path / "got")
    assert sorted(os.listdir(os.fsencode(got))) == [b"odd\xff", b"out"]
    assert (got / "out/copy").read_bytes() == content
    assert quick.jsim("fetch", job, "work.sh", cwd=got).stdout == "work.sh\n"
    assert len(json.loads(quick.jsim("fetch", job, "--json").stdout)) == 4
    assert "has no file 'none'" in quick.jsim("fetch", job, "none", code=1).stderr
    assert "none: No such file" in quick.jsim("submit", "--input", "none", "--", "true", code=2).stderr


def test_an_array_shares_an_upload_until_its_last_job_is_deleted(server, tmp_path):
    (tmp_path / "in").write_text("x")
    script = ["sh", "-c", "(cat in; echo $JSIM_ARRAY_INDEX) > out; echo changed > in; chmod 500 ."]
    array = server.client.submit(script, inputs={"in": tmp_path / "in"}, array="1-2")
    server.client.wait(array.id)
    server.jsim("fetch", array.id, cwd=tmp_path)
    assert [(tmp_path / each / "out").read_text() for each in array.job_ids] == ["x1\n", "x2\n"]
    for each in array.job_ids:
        assert len(os.listdir(server.folder.uploads)) == 1
        server.client.delete(each)
    assert os.listdir(server.folder.uploads) == os.listdir(server.folder.sandboxes) == []


def test_a_refused_or_repeated_submission_leaves_no_upload(server, tmp_path):
    (tmp_path / "in").write_text("x")
    inputs = {"in": tmp_path / "in"}
    with pytest.raises(NotFoundError, match="queue"):
        server.client.submit(["true"], inputs=inputs, queue="none")
    with pytest.raises(InvalidError, match="relative file name"):
        server.client.submit(["true"], inputs={"../in": tmp_path / "in"})
    assert len({server.client.submit(["true"], inputs=inputs, request_id="once").id for _ in range(2)}) == 1
    assert len(os.listdir(server.folder.uploads)) == 1
    assert not list(server.state.glob("incoming/*/*"))


def test_an_upload_needs_a_login_and_has_a_limit(quick, tmp_path):
    url, login = f"{quick.address.url}/files/uploads/mine/a", quick.address[1:3]
    assert requests.put(url, b"x").status_code == 401
    assert requests.put(url, iter([b"x" * (1 << 20)] * 9), auth=login).status_code == 413
    (tmp_path / "big").write_bytes(b"x" * (40 << 20))
    with pytest.raises(RefusedError, match="at most 8M"):
        quick.client.submit(["true"], inputs={"big": tmp_path / "big"})


def test_a_sweep_uploads_each_job_s_own_file(quick, tmp_path):
    sweep = swept("URI", "one", "two")
    (tmp_path / "job.xml").write_text(shell_job("cat a", staged("a", "one")).replace("</JobDefinition>", sweep))
    for name in ("one", "two"):
        (tmp_path / name).write_text(name)
    assert quick.jsim("run", "-f", tmp_path / "job.xml").stdout == "onetwo"


def test_no_name_or_link_leads_out_of_the_sandbox(quick, tmp_path):
    script = "ln -s /etc/passwd out; ln -s /etc etc; echo x > real; ln -s real inside; mkfifo pipe"
    job = run(
        quick, script, staged("out", target=f"file://{tmp_path}/out"), staged("pipe", target=f"file://{tmp_path}/p")
    )
    assert "out leads out of the sandbox" in job.status
    assert "not a regular file" in job.status
    assert os.listdir(tmp_path) == []
    assert names(quick, job.id) == ["inside", "real"]
    for name, status in {"inside": 200, "out": 403, "etc/passwd": 403, "..%2Fdelivered": 403, "pipe": 404}.items():
        reply = requests.get(f"{quick.address.url}/files/jobs/{job.id}/{name}", auth=quick.address[1:3])
        assert reply.status_code == status, name


def test_folders_file_systems_and_jobs_that_only_stage(quick, tmp_path):
    (tmp_path / "from/inner").mkdir(parents=True)
    (tmp_path / "from/inner/a").write_text("a")
    assert run(quick, None, staged("tree", f"file://{tmp_path}/from", f"file://{tmp_path}/to")).status == "Completed"
    assert (tmp_path / "to/inner/a").read_text() == "a"
    on_root = staged(
        f"{str(tmp_path)[1:]}/b", "file:///etc/passwd", more=f"<FilesystemName>ROOT</FilesystemName>{DELETED}"
    )
    assert run(quick, f"cmp {tmp_path}/b /etc/passwd", on_root).status == "Completed"
    assert not (tmp_path / "b").exists()


def test_a_job_with_a_folder_of_its_own_is_staged_there(quick, tmp_path):
    (tmp_path / "other").write_text("not the job's")
    files = staged("a", "file:///etc/passwd"), staged("b", target="renamed")
    job = run(quick, "cp a b", *files, working_directory=tmp_path)
    assert names(quick, job.id) == ["a", "b"]
    assert quick.client.fetch(job.id, folder=tmp_path / "got") == [f"{tmp_path}/got/renamed"]


def test_passing_failures_are_retried_and_lasting_ones_are_not(quick, web):
    web.script += [503, "cut"]
    assert quick.client.output(run(quick, "cat a", staged("a", f"{web.url}/data")).id) == b"data\n"
    web.script += [403, 503, 503, 503]
    assert run(quick, "true", staged("a", f"{web.url}/data?token=s3cr3t")).status.endswith(
        "?***: The requested URL returned error: 403"
    )
    assert run(quick, "true", staged("a", f"{web.url}/data")).status.endswith("503")
    assert len(web.requests) == 7


def test_a_stalled_transfer_times_out(start_server, web):
    server = start_server(config='[staging]\ntimeout = "1s"\nretries = 0')
    web.script.append(web.stall)
    job = run(server, "true", staged("a", f"{web.url}/data"))
    assert "too slow" in job.status
    assert names(server, job.id) == []


def test_a_failed_stage_out_keeps_the_files_and_can_be_retried(quick, web, tmp_path):
    web.script += [403, 403]
    files = staged("a", target=f"{web.url}/a", more=DELETED), staged("b", target=f"file://{tmp_path}/b", flag="append")
    job = run(quick, "echo a > a; echo b > b", *files)
    assert (job.state, job.exit_code) == ("failed", 0)
    assert job.status.startswith("Stage-out failed: a: to http://")
    assert "403" in quick.jsim("stage-out", job.id, code=1).stderr
    assert names(quick, job.id) == ["a", "b"]
    quick.jsim("stage-out", job.id)
    assert ((web.folder / "a").read_text(), (tmp_path / "b").read_text()) == ("a\n", "b\n")
    assert names(quick, job.id) == ["b"]
    quick.client.stage_out(job.id)
    shown = quick.client.job(job.id)
    assert shown.state == "failed"
    assert shown.status == f"Its files were delivered by a later stage-out. Before that: {job.status}"


def test_an_input_inside_another_is_refused_unless_that_may_be_a_folder(quick, web):
    data, jobs = web.folder / "data", len(list(quick.client.jobs()))
    with pytest.raises(InvalidError, match="'a' is a file, so it can't hold the input 'a/b/c'"):
        quick.client.submit(["true"], inputs={"a/b/c": data, "a.b": data, "a": data})
    with pytest.raises(InvalidError, match="can't hold"):
        run(quick, "true", staged("a", f"{web.url}/data"), staged("./a/b", f"file://{data}"))
    assert len(list(quick.client.jobs())) == jobs
    files = staged("a", f"file://{web.folder}"), staged("a/b", f"{web.url}/data")
    assert run(quick, "cmp a/data a/b", *files).status == "Completed"


@pytest.mark.parametrize("target", ["copy", "/tmp/copy", ""])
def test_a_stage_out_to_a_target_without_a_scheme_is_refused(quick, tmp_path, target):
    job = run(quick, "echo a > a", staged("a", target=f"file://{tmp_path}/a"))
    with pytest.raises(InvalidError, match="URI with a scheme"):
        quick.client.stage_out(job.id, "a", target)


def test_a_retry_after_a_failed_stage_out_does_not_run_the_program_again(quick, web, tmp_path):
    web.script.append(403)
    job = run(
        quick, f"echo ran | tee -a {tmp_path}/runs a", staged("a", target=f"{web.url}/a"), retries=1, retry_delay=0
    )
    assert (job.status, job.attempts) == ("Completed", 2)
    assert (
        (tmp_path / "runs").read_bytes() == (web.folder / "a").read_bytes() == quick.client.output(job.id) == b"ran\n"
    )


def test_a_failed_program_s_files_are_delivered_once(quick, tmp_path):
    log = staged("log", target=f"file://{tmp_path}/log", flag="append")
    assert run(quick, "echo $JSIM_ATTEMPT >> log; exit 3", log, retries=1, retry_delay=0).status == "Exited with code 3"
    assert (tmp_path / "log").read_text() == "2\n"


def test_one_file_can_be_sent_or_fetched_while_the_job_runs(quick, web, tmp_path):
    job = submit(quick, f"echo early > a; echo ready; {until_exists(tmp_path / 'go')}")
    quick.first_output(job)
    quick.jsim("stage-out", job, "--file", "a", "--to", f"{web.url}/sent")
    assert (web.folder / "sent").read_text() == Path(*quick.client.fetch(job, folder=tmp_path)).read_text() == "early\n"
    quick.client.cancel(job)


@pytest.mark.parametrize("phase", ["in", "out"])
def test_a_transfer_shows_progress_and_can_be_cancelled(quick, web, phase):
    web.script.append(web.stall)
    file = staged("a", f"{web.url}/data") if phase == "in" else staged("a", target=f"{web.url}/a")
    job = submit(quick, "echo x > a", file)
    status_becomes(quick, job, "Staging in: a, 50% of 1000B" if phase == "in" else "Staging out: a, 100%")
    (stager,) = stagers(quick)
    quick.client.cancel(job)
    assert quick.finished(job).state == "cancelled"
    assert not is_alive(stager)
    assert os.listdir(quick.sandbox_path(job)) == ["a"] * (phase == "out")


def test_a_job_suspended_in_stage_in_does_not_start(quick, web):
    web.script.append(web.stall)
    job = submit(quick, "cat a", staged("a", f"{web.url}/data"))
    eventually(lambda: web.requests)
    quick.client.suspend(job)
    web.stall.set()
    eventually(lambda: names(quick, job))
    assert quick.client.wait(job, timeout=0.5).unfinished
    quick.client.resume(job)
    assert b"".join(quick.client.read_output(job, follow=True)) == b"data\n"


def test_a_crash_in_any_phase_loses_nothing_and_runs_nothing_twice(server, web, tmp_path):
    web.script += [web.stall, None, web.stall]
    script = f"cat a >> {tmp_path}/runs; echo ready; {until_exists(tmp_path / 'go')}; cp a b"
    job = submit(server, script, staged("a", f"{web.url}/data"), staged("b", target=f"{web.url}/b"))

    def crash():
        orphans = stagers(server)
        server.kill()
        eventually(lambda: not any(map(is_alive, orphans)))
        server.start()

    eventually(lambda: web.requests)
    crash()
    server.first_output(job)
    crash()
    (tmp_path / "go").touch()
    eventually(lambda: len(web.requests) == 3)
    crash()
    assert server.finished(job).status == "Completed"
    assert (tmp_path / "runs").read_text() == (web.folder / "b").read_text() == "data\n"


def test_a_plain_command_has_no_sandbox(server):
    job = server.finished(server.shell("true"))
    assert not server.folder.sandboxes.exists()
    assert "has no sandbox" in server.jsim("fetch", job.id, code=1).stderr


def test_no_job_of_a_sweep_has_a_folder_outside_its_sandbox(quick):
    sweep = swept("WorkingDirectory", "inner/most", "../../escaped")
    document = shell_job("true", posix="<WorkingDirectory>a</WorkingDirectory>").replace("</JobDefinition>", sweep)
    first, second = map(quick.finished, quick.client.submit_document(document).job_ids)
    assert first.status == "Completed"
    assert "out of the sandbox" in second.status
    assert not (quick.folder.sandboxes / "escaped").exists()
