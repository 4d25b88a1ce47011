"""An array goes to a cluster as the cluster's own arrays, and each member stays a job of its own."""

import re
from contextlib import contextmanager

from support import eventually, until_exists
from support.clusters import each_cluster, handed_over, htcondor, only, part_of_spool, slurm

# What each cluster says of a member that waits there, and how that reads once it is held.
HELD = {
    "slurm": lambda system, member: "JobHeldUser" in system.run("squeue", "-h", "-j", member, "-o", "%r"),
    "htcondor": lambda system, member: system.run("condor_q", "-all", member, "-af", "JobStatus") == "5\n",
    "gridengine": lambda system, member: bool(
        re.search(rf"^ *{member.replace('.', ' .* hqw .* ')} *$", system.run("qstat", "-u", "*", "-g", "d"), re.M)
    ),
    "lsf": lambda system, member: "PSUSP" in system.run("bjobs", member),
}


def submit_array(server, script, indexes, queue, **options):
    return server.client.submit(["sh", "-c", script], array=indexes, queue=queue, **options).job_ids


def arrays_of(server, jobs):
    """The number of the cluster's array that has each job."""
    return [re.fullmatch(r"(\d+)[_.\[]\d+\]?", handed_over(server, job))[1] for job in jobs]


@contextmanager
def slurm_configured(system, old, new):
    """These settings take effect only at a start."""
    usual = system.file.read_text()
    try:
        system.file.write_text(usual.replace(old, new))
        system.interrupt()
        system.restore()
        yield
    finally:
        system.file.write_text(usual)
        system.interrupt()
        system.restore()


@each_cluster
def test_members_run_in_one_array_across_a_restart_and_are_retried_alone(name, serve, system, tmp_path):
    server = serve()
    script = (
        f"{until_exists(tmp_path / 'go')}; echo $JSIM_ARRAY_INDEX.$JSIM_ATTEMPT $SLURM_ARRAY_TASK_MAX; echo no >&2; "
        "[ $JSIM_ARRAY_INDEX.$JSIM_ATTEMPT != 20.1 ]"
    )
    jobs = submit_array(server, script, "10-30:10", "open", retries=1, retry_delay=0)
    assert len(set(arrays_of(server, jobs))) == 1
    server.kill()
    server.start()
    (tmp_path / "go").touch()
    assert server.client.wait(*jobs, timeout=60) == (3, 0, 0)
    assert [server.client.output(job) for job in jobs] == [b"10.1\n", b"20.2\n", b"30.1\n"]
    assert server.client.output(jobs[0], "stderr") == b"no\n"
    eventually(lambda: not any(part_of_spool(name, system, server).iterdir()))


@slurm
def test_an_array_s_folder_outlasts_a_slow_restart(serve, system):
    server = serve()
    jobs = submit_array(server, "true", "1-2", "closed")
    members = [handed_over(server, job) for job in jobs]
    server.kill()
    part = part_of_spool("slurm", system, server)
    for number in range(20_000):  # to clear these away takes the new server longer than a poll
        (part / f"leftover-{number}").mkdir()
    server.start()
    for member in members:
        system.run("scontrol", "update", f"JobId={member}", "Partition=debug")
    assert server.client.wait(*jobs, timeout=60) == (2, 0, 0)


@each_cluster
def test_a_member_is_held_and_cancelled_alone(name, serve, system):
    server = serve()
    jobs = submit_array(server, "true", "1-3", "closed")
    first, second, third = (handed_over(server, job) for job in jobs)
    server.client.hold(jobs[1])
    eventually(lambda: HELD[name](system, second))
    assert not HELD[name](system, first)
    server.client.cancel(jobs[0])
    assert server.finished(jobs[0]).state == "cancelled"
    server.client.release(jobs[1])
    eventually(lambda: not HELD[name](system, second))
    assert [(job.state, job.backend_job_id) for job in server.client.jobs(*jobs[1:])] == [
        ("pending", second),
        ("pending", third),
    ]


@each_cluster
def test_a_running_member_is_ended_alone(serve, tmp_path):
    server = serve()
    jobs = submit_array(server, f"echo up; {until_exists(tmp_path / 'end')}", "1-2", "open")
    for job in jobs:
        server.first_output(job)
    server.client.cancel(jobs[0])
    assert server.finished(jobs[0]).state == "cancelled"
    (tmp_path / "end").touch()
    assert server.finished(jobs[1]).state == "succeeded"


@slurm
def test_an_array_is_split_at_the_site_s_largest(serve, system):
    with slurm_configured(system, "MaxArraySize=10001", "MaxArraySize=5"):
        server = serve()
        jobs = submit_array(server, "true", "1-10", "closed")
        arrays = arrays_of(server, jobs)
        assert [arrays.count(each) for each in dict.fromkeys(arrays)] == [4, 4, 2]
        server.client.reprioritize(jobs[5], 60)
        eventually(lambda: system.run("squeue", "-h", "-j", handed_over(server, jobs[5]), "-o", "%y") == "10\n")
        assert system.run("squeue", "-h", "-j", handed_over(server, jobs[4]), "-o", "%y") == "0\n"


@slurm
def test_a_site_without_arrays_gets_lone_jobs(serve, system):
    """The first array goes by the limit from before the site changed it."""
    server = serve()
    arrays_of(server, submit_array(server, "true", "1-2", "closed"))
    with slurm_configured(system, "MaxArraySize=10001", "MaxArraySize=0"):
        for _ in range(2):
            jobs = submit_array(server, "echo $JSIM_ARRAY_INDEX", "1-2", "open")
            assert server.client.wait(*jobs, timeout=60) == (2, 0, 0)
            assert [server.client.output(job) for job in jobs] == [b"1\n", b"2\n"]


@slurm
def test_a_refused_array_fails_whole(serve, system):
    server = serve()
    system.create_queue(server, "astray", "partition=absent")
    jobs = submit_array(server, "true", "1-20", "astray")
    assert server.client.wait(*jobs, timeout=60) == (20, 0, 20)
    assert "Invalid partition name" in server.client.job(jobs[-1]).status


@htcondor
def test_an_array_above_the_limit_on_submitted_jobs_goes_in_part(serve, system):
    server = serve()
    with system.configured("MAX_JOBS_PER_OWNER", "3"):
        jobs = submit_array(server, "true", "1-8", "closed")
        arrays_of(server, jobs[:3])
        eventually(lambda: "MAX_JOBS_PER_OWNER" in server.client.job(jobs[-1]).status)
        assert len(system.run("condor_q", "-all", "-af", "ProcId").split()) == 3
    assert len(set(arrays_of(server, jobs))) < len(jobs)


@only("gridengine")
def test_a_grid_engine_array_gets_a_priority_once_its_members_agree(serve, system):
    server = serve()
    jobs = submit_array(server, "true", "1-2", "closed")
    array, _ = arrays_of(server, jobs)
    server.client.reprioritize(jobs[0], 70)
    server.client.hold(jobs[0])
    eventually(lambda: HELD["gridengine"](system, f"{array}.1"))
    assert "priority:" not in system.run("qstat", "-j", array)
    server.client.reprioritize(jobs[1], 70)
    eventually(lambda: re.search(r"^priority: +-20$", system.run("qstat", "-j", array), re.M))
