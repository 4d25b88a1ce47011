"""An array reaches the cluster before its jobs are made here, and each of them still runs exactly once."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from jsim_provider.client import UnreachableError
from support import eventually, until_exists
from support.accounts import unix_account
from support.clusters import each_cluster, handed_over, part_of_spool, slurm, with_submit_tool_wrapped
from support.preludes import after, failing

MANY = 40  # more than are made in the first commit
KILL = "os.kill(os.getpid(), 9)"
BEFORE_SUBMITTING = "jsim_provider.backends.cluster.submitting.Submitter._prepare"
BEFORE_MAKING_THE_REST = "jsim_provider.batch.job_maker.JobMaker._make_jobs"
# So that an array which is small enough to run in a moment is still made in several commits.
FEW_AT_A_TIME = "import jsim_provider.batch.job_maker as job_maker; job_maker._JOBS_MADE_A_STEP = 2"
# The layout of a release that gave the cluster each job by itself.
WITHOUT_ARRAY_FOLDERS = "from jsim_provider.backends.cluster.spool import Spool; Spool.array_folder = lambda *_: None"


class Ledger:
    """Each job writes its index into it."""

    def __init__(self, folder):
        self.file = folder / "ledger"
        self.file.touch()
        self.file.chmod(0o666)
        self.command = ["sh", "-c", f"echo $JSIM_ARRAY_INDEX | tee -a {self.file}"]

    def indexes(self):
        return sorted(map(int, self.file.read_text().split()))


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)


def submit_and_crash(server, switch, command, **options):
    switch.touch()
    with suppress(UnreachableError):
        server.client.submit(command, **options)
    assert server.process.wait(20) == -9
    switch.unlink()


def members_in(system, jobs):
    """Why each that Slurm has of these is waiting, by its ID there."""
    array = jobs[0].backend_job_id.partition("_")[0]
    return dict(line.split() for line in system.run("squeue", "-h", "--array", "-j", array, "-o", "%i %r").splitlines())


@slurm
def test_an_array_takes_one_script_and_nothing_for_each_job(name, serve, system):
    server = serve()
    array = server.client.submit(["true"], array="1-1000", queue="closed")
    handed_over(server, array.job_ids[-1])
    jobs = server.client.jobs(array)
    assert {job.backend_job_id for job in jobs} == set(members_in(system, jobs))
    assert len(jobs) == 1000
    left = sorted(path.name.partition("-")[0] for path in part_of_spool(name, system, server).rglob("*"))
    assert left == ["array", "members", "piece", "script.1", "supervisor"]
    server.client.cancel(array)
    assert server.client.wait(array, timeout=60) == (1000, 0, 1000)
    assert not members_in(system, jobs)
    eventually(lambda: not any(part_of_spool(name, system, server).iterdir()))


@slurm
@pytest.mark.parametrize(("moment", "has_it"), [(BEFORE_SUBMITTING, False), (BEFORE_MAKING_THE_REST, True)])
def test_a_crash_before_the_jobs_are_made_loses_none_and_repeats_none(serve, tmp_path, ledger, moment, has_it):
    server = serve(prefix=failing(moment, KILL, tmp_path / "switch", first=FEW_AT_A_TIME))
    submit_and_crash(server, tmp_path / "switch", ledger.command, array="1-4", queue="open")
    if has_it:  # so they finish before they are made
        eventually(lambda: len(ledger.indexes()) == 4)
    else:
        assert not ledger.indexes()
    server.start()
    assert server.client.wait("A1", timeout=60) == (4, 0, 0)
    assert [server.client.output(job) for job in range(1, 5)] == [b"1\n", b"2\n", b"3\n", b"4\n"]
    assert ledger.indexes() == [1, 2, 3, 4]


@slurm
def test_requests_that_come_before_the_cluster_s_answer_are_carried_out_after_it(name, serve, system, tmp_path):
    wrapper = f'"$real" "$@" && {until_exists(tmp_path / "answer")}'
    server = serve(with_submit_tool_wrapped(name, system, tmp_path, wrapper))
    steered, held, cancelled = (server.client.submit(["true"], array=f"1-{MANY}", queue="closed") for _ in range(3))
    server.client.cancel(steered.job_ids[0])
    server.client.hold(steered.job_ids[-1])
    server.client.hold(held)
    server.client.cancel(cancelled)
    assert not any(job.backend_job_id for job in server.client.jobs(steered, held, cancelled))
    (tmp_path / "answer").touch()

    assert server.client.wait(cancelled, steered.job_ids[0], timeout=60) == (MANY + 1, 0, MANY + 1)
    handed_over(server, held.job_ids[-1])
    others, all_held = server.client.jobs(*steered.job_ids[1:]), server.client.jobs(held)
    eventually(lambda: list(members_in(system, all_held).values()) == ["JobHeldUser"] * MANY)
    eventually(lambda: members_in(system, others)[others[-1].backend_job_id] == "JobHeldUser")
    reasons = members_in(system, others)
    assert set(reasons) == {job.backend_job_id for job in others}
    assert list(reasons.values()).count("JobHeldUser") == 1
    listed = system.run("squeue", "-h", "--array", "-o", "%Z")
    assert listed.count(str(part_of_spool(name, system, server))) == 2 * MANY - 1


@each_cluster
def test_an_array_whose_answer_is_lost_is_found_in_the_cluster(name, serve, system, tmp_path, ledger):
    wrapper = f'echo call >> {tmp_path}/calls; "$real" "$@" >/dev/null; kill -9 $$'
    server = serve(with_submit_tool_wrapped(name, system, tmp_path, wrapper))
    array = server.client.submit(ledger.command, array="1-2", queue="open")
    assert server.client.wait(array, timeout=60) == (2, 0, 0)
    assert (ledger.indexes(), (tmp_path / "calls").read_text()) == ([1, 2], "call\n")


@slurm
def test_a_second_copy_of_a_member_runs_nothing_even_once_the_first_is_forgotten(name, serve, system, tmp_path, ledger):
    server = serve(with_submit_tool_wrapped(name, system, tmp_path, f'tee {tmp_path}/launcher | "$real" "$@"'))
    first, second = server.client.submit(ledger.command, array="1-2", queue="closed").job_ids
    system.run("scontrol", "update", f"JobId={handed_over(server, first)}", "Partition=debug")
    server.finished(first)
    part = part_of_spool(name, system, server)
    eventually(lambda: not list(part.glob("array-*/*/script")))
    environment = {"PATH": os.environ["PATH"], "SLURM_ARRAY_TASK_ID": "1"}
    copy = subprocess.run(["sh", tmp_path / "launcher"], cwd=next(part.glob("piece-*")), env=environment, check=False)
    assert (copy.returncode, ledger.indexes()) == (1, [1])
    assert server.client.job(second).state == "pending"


@slurm
def test_an_array_that_the_site_puts_off_waits_and_then_runs_once(serve, system, ledger):
    server = serve()
    system.run("scontrol", "update", "PartitionName=debug", "State=DRAIN")
    try:
        array = server.client.submit(ledger.command, array="1-4", queue="open")
        eventually(lambda: "has not taken it yet" in server.client.job(array.job_ids[-1]).status)
        server.client.cancel(array.job_ids[1])
        assert server.finished(array.job_ids[1]).state == "cancelled"
    finally:
        system.run("scontrol", "update", "PartitionName=debug", "State=UP")
    assert server.client.wait(array, timeout=60) == (4, 0, 1)
    assert ledger.indexes() == [1, 3, 4]


@slurm
def test_members_that_an_earlier_release_left_in_the_cluster_are_found(serve, system, ledger):
    server = serve(prefix=after(WITHOUT_ARRAY_FOLDERS))
    array = server.client.submit(ledger.command, array="1-2", queue="closed", hold=True)
    server.client.release(array)
    foreign_ids = [handed_over(server, job) for job in array.job_ids]
    assert all(map(str.isdigit, foreign_ids))
    server.kill()
    server.prefix = ()
    server.start()
    system.run("scontrol", "update", f"JobId={','.join(foreign_ids)}", "Partition=debug")
    assert server.client.wait(array, timeout=60) == (2, 0, 0)
    assert [server.client.output(job) for job in array.job_ids] == [b"1\n", b"2\n"]


@slurm
def test_a_member_hears_slurm_s_last_words(serve, system):
    server = serve()
    (job,) = server.client.submit(["sh", "-c", "echo up; sleep 300"], array="7-7", queue="open").job_ids
    server.first_output(job)
    system.run("scancel", handed_over(server, job))
    assert server.finished(job).state == "failed"
    assert re.search(rb"JOB \d+ ON n\d CANCELLED", server.client.output(job, "stderr"))


@slurm
def test_an_owner_who_swaps_a_member_s_folder_gains_nothing(name, serve, system, tmp_path):
    with unix_account() as account:
        server = serve(account=account)
        array = server.client.submit(["id", "-un"], array="1-4", queue="closed")
        *swapped, honest = (handed_over(server, job) for job in array.job_ids)
        part = part_of_spool(name, system, server)
        (piece,), (array_folder,) = part.glob("piece-*"), part.glob("array-*")
        for path, mode in (piece / "script.1", 0o400), (array_folder, 0o700):
            assert (path.owner(), path.stat().st_mode & 0o777) == (account.name, mode)

        # The server's files, which any user could link to, or move if their folder is open to all.
        linked, movable = tmp_path / "linked", Path(system.folder, f"movable-{tmp_path.name}", "folder")
        for folder in linked, movable:
            folder.mkdir(parents=True)
            (folder / "stdout").write_text("secret")
            (folder / "stdout").chmod(0o600)
        for folder in movable, movable.parent:
            folder.chmod(0o777)
        suffix = (piece / "members").read_text().split()[-1]
        first, second, third = (f"{job}.{suffix}" for job in array.job_ids[:3])
        swaps = f"ln -s {linked} {first}; ln -s {linked} {first}.paused; mv {movable} {second}; mkfifo {third}"
        subprocess.run(["sh", "-ec", swaps], cwd=array_folder, user=account.uid, check=True)
        shutil.rmtree(movable.parent)

        system.run("scancel", *swapped)
        system.run("scontrol", "update", f"JobId={honest}", "Partition=debug")
        assert server.client.wait(array, timeout=60) == (4, 0, 3)
        assert [server.client.output(job) for job in array.job_ids] == [b"", b"", b"", f"{account.name}\n".encode()]
        eventually(lambda: not any(part.iterdir()))
        assert (linked / "stdout").read_text() == "secret"


def state_in(system, job):
    return system.run("squeue", "-h", "-j", job.backend_job_id, "-o", "%T").strip()


@slurm
def test_a_member_is_suspended_and_resumed_at_once_while_others_wait(serve, system):
    server = serve()
    array = server.client.submit(["sleep", "600"], array="1-8", queue="open")
    job = server.reaches(array.job_ids[0], "running")
    for _ in range(2):  # each must be over before the next listing can be made
        server.client.suspend(job)
        eventually(lambda: state_in(system, job) == "STOPPED")
        server.client.resume(job)
        eventually(lambda: state_in(system, job) == "RUNNING")


@slurm
def test_a_release_undoes_a_hold_that_came_after_the_start(serve, system, tmp_path):
    server = serve(system.config.replace('poll = "0.2s"', 'poll = "1h"'))  # so that it has not seen them start
    script = f"touch {tmp_path}/$JSIM_ARRAY_INDEX; sleep 600"
    array = server.client.submit(["sh", "-c", script], array="1-6", queue="open")
    eventually((tmp_path / "1").exists)
    assert server.client.hold(array) == 6
    job = server.reaches(array.job_ids[0], "suspended")
    eventually(lambda: state_in(system, job) == "STOPPED")
    assert server.client.release(array) == 6
    eventually(lambda: state_in(system, job) == "RUNNING")
    system.run("scancel", job.backend_job_id.partition("_")[0])
    eventually(lambda: not system.run("squeue", "-h", "-j", job.backend_job_id.partition("_")[0], check=False))


@slurm
def test_at_slurms_limit_on_jobs_as_many_go_as_fit_and_the_others_say_why(serve, system):
    server = serve()
    filling = ("sbatch", "--parsable", "-p", "closed", "--wrap", "true")
    others = [system.run(*filling, f"--array=1-{size}").strip() for size in (10_000, 8000)]
    try:
        array = server.client.submit(["true"], array="1-2500", queue="closed")
        eventually(lambda: "MaxJobCount" in server.client.job(array.job_ids[-1]).status)
        handed_over(server, array.job_ids[100])
    finally:
        system.run("scancel", *others)
    server.client.cancel(array)
    assert server.client.wait(array, timeout=60) == (2500, 0, 2500)
    # They count against the limit until Slurm has forgotten them.
    eventually(lambda: not system.run("squeue", "-h", "-t", "all", "-j", ",".join(others), check=False), 60)
