"""A Slurm script is stored as it was submitted, and its lines hold on every route."""

import os
import socket
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from jsim_provider.errors import InvalidError, NotFoundError
from support import eventually
from support.console import Visitor
from support.servers import Server
from support.soap import Soap

DOCUMENT = """<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"><JobDescription><Application>
<POSIXApplication xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"><Executable>{}</Executable></POSIXApplication>
</Application></JobDescription></JobDefinition>"""
CONFIG = '[resources]\ngpus = ["7"]\n[site.attributes]\na100 = true'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("scripts") / "state", config=CONFIG).start()
    yield server
    server.close()


@pytest.fixture
def write(tmp_path):
    def write(*lines, body="true"):
        path = tmp_path / "job.sh"
        path.write_text("\n".join(["#!/bin/sh", *(f"#SBATCH {line}" for line in lines), body, ""]))
        path.chmod(0o755)
        return path

    return write


def submit(server, *words, **options):
    return server.jsim("submit", *words, **options).stdout.strip()


def output(server, job):
    assert server.finished(job).state == "succeeded", server.client.job(job).status
    return server.client.output(job).decode()


ROUTES = {
    "file": lambda server, path: submit(server, "-f", path),
    "standard input": lambda server, path: submit(server, "-f", "-", input=path.read_text()),
    "a pipe's name": lambda server, path: submit(server, "-f", "/dev/stdin", input=path.read_text()),
    "command": lambda server, path: submit(server, "./job.sh", cwd=path.parent),
    "upload": lambda server, path: submit(server, "--input", path, "./job.sh"),
    "PATH": lambda server, path: server.client.submit(["job.sh"], environment={"PATH": str(path.parent)}).id,
    "text": lambda server, path: server.client.submit(["name"], script=path.read_bytes()).id,
    "as a document": lambda server, path: server.client.submit_document(path.read_text()).id,
    "in a document": lambda server, path: server.client.submit_document(DOCUMENT.format(path)).id,
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_script_runs_as_it_was_submitted_with_what_it_asked_for(server, write, route):
    jobs = []
    for value in (1, 2):
        path = write("--hold --gres=gpu:1", body=f"echo {value} $CUDA_VISIBLE_DEVICES")
        jobs.append(ROUTES[route](server, path))
    path.unlink()
    assert [server.client.job(job).state for job in jobs] == ["held", "held"]
    server.client.control("release", jobs)
    assert [output(server, job) for job in jobs] == ["1 7\n", "2 7\n"]


def test_a_file_without_directives_is_stored_too_and_may_begin_with_a_blank_line(server, tmp_path):
    (tmp_path / "job").write_text("\n#!/usr/bin/env python3\nimport sys; print(sys.argv[1:])\n")
    job = submit(server, "--hold", "-f", "job", "a b", cwd=tmp_path)
    (tmp_path / "job").unlink()
    server.client.release(job)
    assert output(server, job) == "['a b']\n"


def test_a_copy_is_mended_for_each_job_and_goes_with_the_last(server, write):
    array = server.client.submit(
        [write("-a 1-2%1", body='echo "$0"; chmod u+w "$0"; echo exit 9 >>"$0.x"; mv "$0.x" "$0"')]
    )
    first, second = (output(server, job).strip() for job in array.job_ids)
    server.client.delete(array.job_ids[0])
    assert os.path.exists(second)
    server.client.delete(array.job_ids[1])
    assert not os.path.exists(first)


def test_a_dependency_on_an_array_s_number_waits_for_all_of_it(server, write):
    array = server.client.submit(["true"], array="1-2", hold=True)
    job = server.client.submit([write(f"--dependency=afterok:{array.job_ids[0]}")]).id
    server.client.release(array.job_ids[0])
    server.finished(array.job_ids[0])
    assert server.client.job(job).attempts == 0
    server.client.cancel(array.job_ids[1])
    assert "can never be met" in server.finished(job).status


def test_a_dependency_on_one_index_waits_only_for_that(server, write):
    array = server.client.submit(["true"], array="3,7", hold=True)
    job = server.client.submit([write(f"-d afterok:{array.job_ids[0]}_7")]).id
    assert server.client.job(job).state == "blocked"
    server.client.release(array.job_ids[1])
    assert server.finished(job).state == "succeeded"
    with pytest.raises(InvalidError, match=r"line 2: #SBATCH --dependency: there is no job \d+_4"):
        server.client.submit([write(f"-d afterok:{array.job_ids[0]}_4")])
    server.client.cancel(array.job_ids[0])


def test_a_job_can_follow_another_s_start(server, write):
    first, never = (server.shell("sleep 60", hold=True) for _ in range(2))
    early, of_cancelled = (server.client.submit([write(f"-d after:{job}")]).id for job in (first, never))
    assert "to start" in server.client.job(early).status
    server.kill()
    server.start().client.release(first)
    assert server.finished(early).state == "succeeded"
    assert server.finished(server.shell("true", after=f"{first}:start")).state == "succeeded"
    assert [server.client.job(job).state for job in (first, of_cancelled)] == ["running", "blocked"]
    server.client.control("kill", [first, never])
    assert server.finished(of_cancelled).state == "succeeded"
    array = server.client.submit(["true"], array="1-2")
    with pytest.raises(InvalidError, match="not of a whole array"):
        server.client.submit([write(f"-d after:{array.job_ids[0]}")])


def test_a_singleton_waits_for_the_earlier_jobs_of_its_name(server, write):
    earlier = server.client.submit(["false"], name="one", array="1-2", hold=True)
    other = server.client.submit(["true"], name="two", hold=True)
    job = server.client.submit([write("-J one -d singleton")]).id
    assert server.client.job(job).state == "blocked"
    server.client.release(earlier)
    assert server.finished(job).state == "succeeded"
    server.client.cancel(other)


def test_features_gpu_types_reservations_and_clusters_are_attributes_of_the_host(server, write):
    path = write("--gres=gpu:a100:1 -C 'a100|h100' -x other", body="echo $SLURM_JOB_GPUS $SLURM_GPUS_ON_NODE")
    assert output(server, server.client.submit([path]).id) == "7 1\n"
    assert server.finished(server.client.submit([write("-M far,a100 --reservation=a100")]).id).state == "succeeded"
    for line, option in (
        ("-M far,wide", "clusters"),
        ("--reservation=course", "reservation"),
        ("-G v100:1", "gpus"),
        ("-C h100", "constraint"),
        ("-w other", "nodelist"),
        ("--tmp=9000T", "tmp"),
    ):
        with pytest.raises(InvalidError, match=f"line 2: #SBATCH --{option}: The job can never run"):
            server.client.submit([write(line)])


def test_a_job_shows_its_options_and_its_files(server, write, tmp_path):
    path = write("-n2 --comment='a b' --export=ALL,PASSWORD=x -o %N.out", body='echo "$SLURM_NTASKS $SLURM_NODELIST"')
    job = server.finished(submit(server, path, cwd=tmp_path, env={"SBATCH_ACCOUNT": "lab"}))
    host = socket.gethostname().partition(".")[0]
    assert job.slurm_options == ["ntasks=2", "comment=a b", "output=%N.out", "account=lab"]
    assert job.stdout_file == f"{tmp_path}/{host}.out"
    assert (tmp_path / f"{host}.out").read_text() == f"2 {host}\n"


def test_only_a_slurm_job_gets_slurm_s_variables(server, write):
    body = 'echo "$SLURM_CPUS_ON_NODE-$SLURM_CPUS_PER_TASK-$JSIM_STEP_WARNING"'
    assert output(server, submit(server, "-f", write(body=body))) == "--\n"
    assert output(server, submit(server, "-c2", write("-c1 -t2 --signal=USR2@90", body=body))) == "2-2-12@30\n"
    assert output(server, server.client.submit(["sh", "-c", body], sbatch_options=["--exclusive"]).id) == "2--\n"


@pytest.mark.parametrize(("line", "attempts"), [("--requeue", 2), ("--no-requeue", 1)])
def test_a_job_that_is_lost_with_its_runner_is_requeued_if_it_asks(server, write, line, attempts):
    job = server.finished(submit(server, write(line, body='[ "$SLURM_RESTART_COUNT" = 1 ] || kill -9 $PPID')))
    assert (job.attempts, job.state == "succeeded") == (attempts, attempts == 2)


def test_the_partition_is_the_queue_unless_one_is_given(server, write):
    path = write("-p short,long --nice=7")
    with pytest.raises(InvalidError, match=r"line 2: #SBATCH --partition: .*'short,long'"):
        server.client.submit([path])
    assert server.client.job(server.client.submit([path], queue="default").id).queue == "default"
    server.client.create_queue("long")
    job = server.client.job(server.client.submit([path]).id)
    assert (job.queue, job.priority) == ("long", 57)


def test_chdir_starts_from_the_submitter_s_folder_unless_one_is_given(server, write, tmp_path):
    (tmp_path / "below").mkdir()
    write("--chdir=below", body="pwd")
    assert output(server, submit(server, "./job.sh", cwd=tmp_path)) == f"{tmp_path}/below\n"
    assert output(server, submit(server, "-C", tmp_path, "./job.sh")) == f"{tmp_path}\n"


def test_export_keeps_out_the_shell_s_variables_and_not_those_that_are_typed(server, write):
    path = write("--export=KEPT,SET=script,TYPED=script", body="echo $KEPT-$DROPPED-$SET-$TYPED")
    job = submit(server, "-e", "TYPED=typed", path, env=dict.fromkeys(["KEPT", "DROPPED", "SET"], "shell"))
    assert output(server, job) == "shell--script-typed\n"


def test_begin_is_in_the_submitter_s_zone(server, write):
    job = submit(server, write("--begin=2099-01-31T09:00"), env={"TZ": "JST-9"})
    assert server.client.job(job).start_at == datetime(2099, 1, 31, 9, tzinfo=ZoneInfo("Asia/Tokyo"))
    server.client.cancel(job)


@pytest.mark.parametrize("words", [["submit", "-f"], ["submit"], ["recur", "add", "r", "--every", "1h"], ["validate"]])
def test_what_cannot_be_applied_is_refused_by_name(server, write, words):
    assert "line 3: #SBATCH --container" in server.jsim(*words, write("-t 5", "--container=c"), code=2).stderr


def test_a_recurring_job_keeps_its_script_until_it_is_given_one_again(server, write):
    def next_run():
        runs = server.client.recurring_job("kept").runs
        server.client.modify_recurring("kept", every=1, max_runs=runs + 1)
        eventually(lambda: server.client.recurring_job("kept").runs > runs)
        job = server.finished(server.client.recurring_job("kept").last_job)
        return output(server, job.id), job.wall_time, job.cpus

    path = write("-t 5 -c 2 --gpus=1", body="echo old $CUDA_VISIBLE_DEVICES")
    server.jsim("recur", "add", "kept", "--every", "1h", "--", path)
    write("-t 7", body="echo new $CUDA_VISIBLE_DEVICES")
    assert next_run() == ("old 7\n", 300, 2)
    server.jsim("recur", "set", "kept", "--", path)
    path.unlink()
    assert next_run() == ("new\n", 420, 1)


def test_a_recurring_job_refuses_a_script_that_names_one_time(server, write):
    with pytest.raises(InvalidError, match="start time"):
        server.client.create_recurring("once", [write("--begin=now+1hour")], every=60)
    with pytest.raises(NotFoundError):
        server.client.recurring_job("once")


def test_the_console_and_soap_apply_a_script_s_lines(server, write):
    path, console = write("-t 5 -J routed"), Visitor(server)
    console.post("/console/submit", command=f"{path} 'a b'", queue="default")
    console.post("/console/submit/file", document=path.read_text().replace("\n", "\r\n"))
    Soap(server).submission.submitJob(documentText=DOCUMENT.format(path))
    Soap(server).submission.submitJob(documentText=path.read_text())
    assert [job.wall_time for job in server.client.jobs()[-4:]] == [300] * 4
    console.post("/console/recurring/new", name="typed", schedule="@yearly", command=str(path), queue="default")
    (made,) = [
        each for each in server.wbem().EnumerateInstances("JSIM_RecurringBatchJob") if each["ElementName"] == "typed"
    ]
    assert made["MaxWallTime"] == 300


def test_a_missing_feature_comes_with_its_remedy_and_a_bad_address_with_its_line(server, write):
    with pytest.raises(InvalidError, match=r"under \[site.attributes\]"):
        server.client.submit([write("-C h100")])
    (warning,) = server.client.submit([write("--mail-type=END --mail-user=<you>@example.org")]).warnings
    assert warning.startswith("line 2: #SBATCH --mail-user is not applied")
