"""What clusters do beyond the contract, seen through their own tools."""

import os
import shutil
import stat
from contextlib import ExitStack

import pytest

from jsim_provider.client.calls import SERVICE
from jsim_provider.errors import InvalidError, RefusedError, UnsupportedError
from support import eventually, is_alive, until_exists
from support.accounts import unix_account
from support.clusters import each_cluster, handed_over, htcondor, part_of_spool, slurm, with_submit_tool_wrapped

LISTING_TOOLS = {
    "slurm": ["squeue", "-h", "-t", "all", "-o", "%i"],
    "htcondor": ["condor_q", "-all", "-af", "ClusterId"],
    "lsf": ["sh", "-c", "bjobs -u all | awk '{ print $1 }'"],
    "gridengine": ["sh", "-c", "qstat -u '*' | awk '{ print $1 }'"],
}
REMOVAL = {
    "slurm": ("scancel", "CANCELLED"),
    "htcondor": ("condor_rm", "left HTCondor without a result"),
    "lsf": ("bkill", "LSF ended it as EXIT"),
    "gridengine": ("qdel", "left Grid Engine without a result"),
}
FILES = """
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"><JobDescription><Application>
<POSIXApplication xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix">
<Executable>/bin/sh</Executable><Input>in</Input><Output>out</Output><WorkingDirectory>{folder}</WorkingDirectory>
<OpenDescriptorsLimit>77</OpenDescriptorsLimit>
</POSIXApplication></Application></JobDescription></JobDefinition>
"""
TWO_HOSTS = """
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"><JobDescription><Application>
<POSIXApplication xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"><Executable>true</Executable></POSIXApplication>
</Application><Resources><TotalResourceCount><Exact>2</Exact></TotalResourceCount></Resources>
</JobDescription></JobDefinition>
"""
STAGED = """
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"><JobDescription><Application>
<POSIXApplication xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix">
<Executable>tr</Executable><Argument>a-z</Argument><Argument>A-Z</Argument><Input>in</Input><Output>out</Output>
</POSIXApplication></Application>
<DataStaging><FileName>in</FileName><CreationFlag>overwrite</CreationFlag>
<Source><URI>file://{folder}/source</URI></Source></DataStaging>
<DataStaging><FileName>out</FileName><CreationFlag>overwrite</CreationFlag>
<Target><URI>file://{folder}/target</URI></Target></DataStaging>
</JobDescription></JobDefinition>
"""


def submit_document(server, document):
    return server.client.connection.invoke(SERVICE, "SubmitDocument", Document=document, QueueName="open")["JobIDs"][0]


def is_listed(name, system, foreign_id):
    return foreign_id in system.run(*LISTING_TOOLS[name]).split()


@slurm
def test_slurm_gets_settings_and_controls_of_a_waiting_job(serve, system):
    server = serve()
    job = server.shell("true", queue="closed", name="a b", cpus=2, memory=300 << 20, wall_time=61, priority=60)
    foreign_id = handed_over(server, job)

    def shown(fields):
        return system.run("squeue", "-h", "-t", "all", "-j", foreign_id, "-o", fields).strip()

    assert shown("%j|%P|%C|%m|%l|%y") == "a b|closed|2|300M|2:00|10"
    eventually(lambda: "PartitionDown" in server.client.job(job).status)
    server.client.reprioritize(job, 3)
    server.client.hold(job)
    eventually(lambda: shown("%y %r") == "0 JobHeldUser")
    assert [each.id for each in server.client.jobs(states=["held"])] == [job]
    server.client.release(job)
    eventually(lambda: shown("%r") != "JobHeldUser")
    server.client.cancel(job, kill=True)
    assert server.finished(job).state == "cancelled"
    assert shown("%T") == "CANCELLED"


@htcondor
def test_htcondor_gets_settings_and_controls_of_a_waiting_job(name, serve, system):
    server = serve()
    options = {"cpus": 2, "memory": 300 << 20, "resources": ["gpu=1"], "priority": 60}
    job = server.shell("true", queue="closed", name="a b", **options)
    foreign_id = handed_over(server, job)

    def shown(*fields):
        return system.run("condor_q", "-all", foreign_id, "-af", *fields).strip()

    assert shown("JobBatchName", "RequestCpus", "RequestMemory", "RequestGPUs", "JobPrio") == "a_b 2 300 1 -10"
    eventually(lambda: "no slot has taken it" in server.client.job(job).status)
    server.client.reprioritize(job, 3)
    server.client.hold(job)
    eventually(lambda: shown("JobPrio", "JobStatus") == "47 5")
    server.client.release(job)
    eventually(lambda: shown("JobStatus") == "1")
    server.client.cancel(job, kill=True)
    assert server.finished(job).state == "cancelled"
    assert not is_listed(name, system, foreign_id)


@each_cluster
def test_cancel_sends_term_and_kill_does_not(serve):
    server = serve()
    script = "trap 'echo TERM; exit 1' TERM; echo $$; while :; do sleep 0.05; done"
    jobs = {kill: server.shell(script, queue="open") for kill in (False, True)}
    pids = [int(server.first_output(job)) for job in jobs.values()]
    for kill, job in jobs.items():
        server.reaches(job, "running")
        server.client.cancel(job, kill=kill)
    assert [server.finished(job).state for job in jobs.values()] == ["cancelled"] * 2
    assert [b"TERM" in server.client.output(job) for job in jobs.values()] == [True, False]
    eventually(lambda: not any(map(is_alive, pids)))


@each_cluster
def test_a_result_outlasts_the_clusters_memory(name, serve, system, tmp_path):
    server = serve()
    job = server.shell(f"{until_exists(tmp_path / 'end')}; echo kept; exit 9", queue="open")
    foreign_id = server.reaches(job, "running").backend_job_id
    server.kill()
    (tmp_path / "end").touch()
    eventually(lambda: not is_listed(name, system, foreign_id), timeout=90)
    finished = server.start().finished(job)
    assert (finished.exit_code, server.client.output(job)) == (9, b"kept\n")
    assert finished.execution_host
    eventually(lambda: not any(part_of_spool(name, system, server).iterdir()))


@each_cluster
def test_a_submission_under_way_at_a_crash_is_not_repeated(name, serve, system, tmp_path):
    """The real tool is held up until the next server has started."""
    gate = f'echo call >> {tmp_path}/calls; {until_exists(tmp_path / "go")}; exec "$real" "$@" >/dev/null'
    server = serve(with_submit_tool_wrapped(name, system, tmp_path, gate))
    job = server.shell("echo once", queue="open")
    eventually((tmp_path / "calls").exists)
    server.kill()
    server.start()
    assert server.client.wait(job, timeout=1).unfinished
    (tmp_path / "go").touch()
    assert server.finished(job).state == "succeeded"
    assert (tmp_path / "calls").read_text() == "call\n"


@each_cluster
def test_a_job_removed_with_the_clusters_own_tool_fails(name, serve, system):
    server = serve()
    job = server.shell("true", queue="closed")
    tool, words = REMOVAL[name]
    system.run(tool, handed_over(server, job))
    finished = server.finished(job)
    assert finished.state == "failed"
    assert words in finished.status


@each_cluster
def test_a_removed_job_fails_although_it_exits_with_0_and_the_cluster_has_forgotten_it(name, serve, system):
    server = serve()
    job = server.shell("trap 'exit 0' TERM; sleep 100 & echo ready; wait", queue="open")
    server.first_output(job)
    foreign_id = handed_over(server, job)
    server.stop()
    system.run(REMOVAL[name][0], foreign_id)
    if name == "slurm":
        eventually(lambda: not system.run("scontrol", "show", "job", foreign_id, check=False), 90)
    finished = server.start().finished(job)
    assert (finished.state, finished.status_code) == ("failed", "ended_by_backend")


@each_cluster
def test_a_job_that_signals_its_own_group_is_not_taken_for_removed(serve):
    server = serve()
    assert server.finished(server.shell("trap '' TERM; kill 0; sleep 1", queue="open")).state == "succeeded"


@each_cluster
def test_redirection_and_rlimits_apply(serve, tmp_path):
    server = serve()
    (tmp_path / "in").write_text("ulimit -n")
    assert server.finished(submit_document(server, FILES.format(folder=tmp_path))).state == "succeeded"
    assert (tmp_path / "out").read_text() == "77\n"


@slurm
def test_refusals_name_their_cause(serve, system):
    server = serve()
    with pytest.raises(InvalidError, match=r"take the options partition, .* not 'uid'"):
        system.create_queue(server, "bad", "uid=0")
    with pytest.raises(InvalidError, match="no value for the option qos"):
        system.create_queue(server, "bad", "qos=a\nb")
    with pytest.raises(UnsupportedError, match="CPU time limit can't be held over multiple hosts"):
        server.client.submit_document(TWO_HOSTS, queue="open", cpu_time=1)
    system.create_queue(server, "astray", "partition=absent")
    assert "Invalid partition name" in server.finished(server.shell("true", queue="astray")).status


@slurm
def test_a_restart_completes_our_release_and_lifts_no_other_hold(serve, system):
    def reason(job):
        return system.run("squeue", "-h", "-j", foreign_ids[job], "-o", "%r").strip()

    server = serve()
    theirs, ours = (server.shell("true", queue="closed") for _ in range(2))
    foreign_ids = {job: handed_over(server, job) for job in (theirs, ours)}
    system.run("scontrol", "uhold", foreign_ids[theirs])
    server.client.hold(ours)
    eventually(lambda: reason(ours) == "JobHeldUser")
    server.client.release(ours)
    server.kill()
    server.start()
    eventually(lambda: reason(ours) != "JobHeldUser" and "JobHeldUser" not in server.client.job(ours).status)
    assert reason(theirs) == "JobHeldUser"


@slurm
def test_a_kill_reaches_processes_that_slurm_has_lost_track_of(serve):
    server = serve()
    job = server.shell("(setsid sleep 300 & echo $!); sleep 300", queue="open")
    orphan = int(server.first_output(job))
    server.reaches(job, "running")
    server.client.cancel(job, kill=True)
    eventually(lambda: not is_alive(orphan))


@slurm
def test_a_job_s_end_spares_a_job_that_it_gave_to_slurm(serve, tmp_path):
    server = serve()
    child = f"touch {tmp_path}/began; {until_exists(tmp_path / 'end')}; touch {tmp_path}/ended"
    script = f'sbatch -o /dev/null --wrap "{child}"; {until_exists(tmp_path / "began")}'
    assert server.finished(server.shell(script, queue="open")).state == "succeeded"
    (tmp_path / "end").touch()
    eventually((tmp_path / "ended").exists)


@slurm
def test_another_users_job_runs_as_that_user_and_cant_read_through_the_spool(serve, system):
    with unix_account() as account:
        server = serve(account=account)
        plain = server.shell("id -un", queue="open")
        swaps = f"ln -sf {server.folder.credential} stdout; rm stderr; mkfifo stderr; ln -s {server.state} link"
        tricky = server.shell(f'cd "$(dirname "$(readlink /proc/$$/fd/1)")" && {swaps}', queue="open")
        assert [server.finished(job).state for job in (plain, tricky)] == ["succeeded"] * 2
        assert server.client.output(plain) == f"{account.name}\n".encode()
        assert server.client.output(tricky) == b""
        part = part_of_spool("slurm", system, server)
        eventually(lambda: not any(part.iterdir()))
        assert stat.S_IMODE(part.stat().st_mode) == 0o711
        assert server.folder.credential.exists()


@slurm
def test_the_default_spool_serves_the_servers_user_alone(serve, system):
    with unix_account() as account:
        server = serve(system.config.replace("spool =", "# spool ="), account)
        with pytest.raises(RefusedError, match=r"clusters\.spool"):
            server.shell("true", queue="open")
        with server.as_administrator():
            assert server.finished(server.shell("true", queue="open")).state == "succeeded"


@slurm
def test_a_spool_that_others_can_write_to_is_refused(serve, system, tmp_path):
    with pytest.raises(RefusedError, match="writable by the server's user alone"):
        serve(system.config.replace(f"{system.folder}/spool", str(tmp_path)))


@each_cluster
def test_files_are_staged_in_and_out(serve, system, tmp_path):
    server = serve(f'{system.config}\n[staging]\nsandboxes = "{system.folder}/sandboxes-{tmp_path.name}"')
    (tmp_path / "source").write_text("quiet")
    job = submit_document(server, STAGED.format(folder=tmp_path))
    assert server.finished(job).state == "succeeded"
    assert (tmp_path / "target").read_text() == "QUIET"


@slurm
def test_a_slurm_script_keeps_its_settings(serve, tmp_path):
    script = tmp_path / "job.sh"
    script.write_text("#!/bin/sh\n#SBATCH -J fit -a 1-2 -c 2 -o %x-%a.out\necho $SLURM_CPUS_PER_TASK $SLURM_JOB_NAME\n")
    script.chmod(0o755)
    server = serve()
    server.client.wait(*server.jsim("submit", "-q", "open", "--", "./job.sh", cwd=tmp_path).stdout.split(), timeout=60)
    assert [(tmp_path / f"fit-{index}.out").read_text() for index in (1, 2)] == ["2 fit\n", "2 fit\n"]


@slurm
def test_a_script_has_the_cluster_s_nodes_and_its_srun_though_ours_came_first(serve, tmp_path):
    server = serve()
    server.jsim("slurm", "env", env={"JSIM_STATE_DIR": str(tmp_path)})
    script = "#!/bin/sh\n#SBATCH -N2 -A lab\nsrun printenv SLURMD_NODENAME SLURM_JOB_ACCOUNT | sort"
    path = f"{tmp_path}/jsim-slurm:{os.defpath}"
    job = server.client.submit(["job"], script=script, queue="open", environment={"PATH": path}).id
    assert server.finished(job).state == "succeeded"
    assert server.client.output(job).split() == [b"lab", b"lab", b"n1", b"n2"]


@slurm
def test_a_script_s_choice_of_node_is_the_cluster_s_to_make(serve):
    client = serve().client
    client.create_queue("billed", backend="slurm", backend_options=["account=lab"])
    with pytest.raises(RefusedError, match="--account can't be 'other'"):
        client.submit(["job"], script="#SBATCH -A other", queue="billed")
    job = client.submit(["job"], script="#SBATCH -x n1 --hold", queue="billed")
    with pytest.raises(UnsupportedError, match="Slurm's own options"):
        client.move(job, "default")
    client.release(job)
    client.wait(job, timeout=60)
    assert client.job(job).execution_host == "n2"


@htcondor
def test_a_job_that_htcondor_gives_up_on_fails_and_leaves_its_queue(name, serve, system):
    server = serve()
    job = server.shell("true", queue="closed")
    foreign_id = handed_over(server, job)
    system.run("condor_qedit", foreign_id, "PeriodicHold=true")
    assert "HTCondor gave up on it: The job attribute PeriodicHold" in server.finished(job).status
    assert not is_listed(name, system, foreign_id)


@each_cluster
def test_a_job_ignores_no_signal(serve):
    server = serve()
    job = server.shell("grep SigIgn /proc/self/status", queue="open")
    server.finished(job)
    assert int(server.client.output(job).split()[1], 16) % 2**31 == 0  # those above 31 are the C library's own


@htcondor
def test_an_evicted_job_fails_though_it_exits_cleanly_while_the_server_is_down(name, serve, system):
    server = serve()
    job = server.shell("trap 'exit 0' TERM; echo up; while :; do sleep 0.1; done", queue="open")
    server.first_output(job)
    foreign_id = server.reaches(job, "running").backend_job_id
    server.kill()
    system.run("condor_vacate_job", foreign_id)
    eventually(lambda: system.run("condor_q", "-all", foreign_id, "-af", "JobStatus") == "1\n")
    finished = server.start().finished(job)
    assert (finished.state, finished.status, server.client.output(job)[:3]) == (
        "failed",
        "HTCondor evicted it",
        b"up\n",
    )
    assert not is_listed(name, system, foreign_id)


@slurm
def test_a_job_waits_while_its_partition_takes_none(serve, system):
    server = serve()
    system.run("scontrol", "update", "PartitionName=closed", "State=DRAIN")
    try:
        job = server.shell("true", queue="closed")
        eventually(lambda: "Slurm has not taken it yet (Required partition not" in server.client.job(job).status)
        assert server.finished(server.shell("true", queue="open")).state == "succeeded"
    finally:
        system.run("scontrol", "update", "PartitionName=closed", "State=DOWN")
    handed_over(server, job)


@slurm
def test_a_job_that_gets_the_id_of_one_of_ours_is_left_alone(serve, system):
    """As when IDs wrap round. Here a cluster of its own loses its state, and counts from 1 again."""
    cluster = type(system)(system.folder / "reset")
    cluster.folder.mkdir()
    with ExitStack() as stack:
        stack.callback(cluster.stop)
        cluster.start()
        server = serve(cluster.config)
        job = server.shell("true", queue="closed")
        foreign_id = handed_over(server, job)
        server.kill()
        cluster.interrupt()
        shutil.rmtree(cluster.folder / "state")
        cluster.restore()
        assert cluster.run("sbatch", "--parsable", "-p", "closed", "--wrap", "true").strip() == foreign_id
        server.start().client.cancel(job)
        assert server.finished(job).state == "cancelled"
        assert cluster.run("squeue", "-h", "-o", "%i %T") == f"{foreign_id} PENDING\n"


@slurm
def test_an_ordinary_job_is_not_nice(serve, system):
    server = serve()
    foreign_id = handed_over(server, server.shell("true", queue="closed"))
    assert system.run("squeue", "-h", "-j", foreign_id, "-o", "%y") == "0\n"


@slurm
def test_the_tools_get_the_servers_credentials_only_for_its_own_user(serve, system, monkeypatch):
    monkeypatch.setenv("KRB5CCNAME", "FILE:/tickets")
    monkeypatch.setenv("SBATCH_ACCOUNT", "lab")
    script = 'echo "$KRB5CCNAME,$SLURM_JOB_ACCOUNT"'
    with unix_account() as account:
        server = serve(account=account)
        jobs = [
            client.submit(["sh", "-c", script], queue="open").id for client in (server.administrator, server.client)
        ]
        server.administrator.wait(*jobs, timeout=60)
        assert [server.administrator.output(job) for job in jobs] == [b"FILE:/tickets,lab\n", b",\n"]


@htcondor
def test_htcondor_takes_settings_from_the_servers_environment(serve, system, monkeypatch):
    monkeypatch.setenv("_CONDOR_JOB_DEFAULT_REQUESTMEMORY", "77")
    server = serve()
    foreign_id = handed_over(server, server.shell("true", queue="closed"))
    assert system.run("condor_q", "-all", foreign_id, "-af", "RequestMemory") == "77\n"


@htcondor
def test_jobs_wait_at_the_limit_on_submitted_jobs(serve, system, tmp_path):
    server = serve()
    with system.configured("MAX_JOBS_PER_OWNER", "1"):  # HTCondor takes minutes to count a user's jobs again
        first = server.shell(until_exists(tmp_path / "end"), queue="open")
        handed_over(server, first)
        others = [server.shell("true", queue="open") for _ in range(2)]
        eventually(lambda: all("MAX_JOBS_PER_OWNER" in server.client.job(job).status for job in others))
    (tmp_path / "end").touch()
    assert server.client.wait(first, *others, timeout=60) == (3, 0, 0)
