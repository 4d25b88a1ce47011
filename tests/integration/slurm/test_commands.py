"""What the commands do where a real Slurm can't be the measure."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jsim_provider.formats.slurm_commands import COMMANDS
from support import BIN, eventually
from support.slurm_sides import Side, plain_environment, with_our_commands


def in_job(script, *options):
    """A script that runs this one as a job, and prints its output."""
    return f"cat > script <<'END'\n#!/bin/bash\n{script}\nEND\nsbatch -Q -W -o out {' '.join(options)} script; cat out"


def test_only_the_shell_that_asks_gets_the_commands(tmp_path, start_server):
    assert [name for name in COMMANDS if (BIN / name).exists()] == []
    server = start_server("a state's folder")
    path = with_our_commands(server, plain_environment(tmp_path))["PATH"]
    assert {Path(shutil.which(name, path=path)).parent for name in COMMANDS} == {server.folder.slurm_commands}
    broken = {"PATH": path, "PYTHONHOME": "/none", "HOME": "/none"}
    assert Side(tmp_path, broken).run("sinfo -h -o %P") == "default*\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_help_and_version_need_no_server_and_the_rest_says_so(server, shell, name):
    server.stop()
    arguments = {"sbatch": "--wrap true", "srun": "true", "scancel": "1", "scontrol": "ping"}.get(name, "")
    assert shell.run(f"{name} --help | head -1").startswith(f"Usage: {name} ")
    assert shell.run(f"{name} -V") == "slurm 22.05.8\n"
    complaint, code = shell.run(f"try {name} {arguments}").splitlines()
    assert complaint.startswith(f"{name}: error: No server is running")
    assert code == "exit 1"


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("squeue --federation", "--federation"),
        ("squeue -o %X", "X"),
        ("squeue -O burstbuffer", "burstbuffer"),
        ("sacct --truncate", "--truncate"),
        ("scancel --interactive 1", "--interactive"),
        ("scancel -u '' 1", "--user"),
        ("scancel -n '' -t pd", "--name"),
        ("scontrol update job=1 QOS=high", "QOS"),
        ("scontrol update job=1 TimeLimit=+soon", "soon"),
        ("sinfo --reservation", "--reservation"),
        ("srun --multi-prog x", "--multi-prog"),
        ("srun --mpi=pmix true", "mpirun"),
        ("srun --jobid=1 true", "--jobid"),
        ("srun -N2 true", "--nodes"),
        ("JSIM_JOB_ID=1 srun -d afterok:1 true", "--dependency"),
    ],
)
def test_what_we_lack_is_refused_by_name(shared_server, shell_on, line, named):
    held = shared_server.shell("true", hold=True)
    complaint, code = shell_on(shared_server).run(f"{line}; echo $?").splitlines()
    assert ": error: " in complaint
    assert named in complaint
    assert code != "0"
    assert shared_server.client.job(held).state == "held"


def test_any_job_has_a_state_of_slurms(server, shell):
    server.client.create_queue("closed", enabled=False)
    ids = [
        server.shell("sleep 100", wall_time=1),
        server.client.submit([sys.executable, "-c", "x = b'x' * 2**28; input(x and '')"], memory=2**25).id,
        server.shell("kill -9 $$"),
    ]
    ids.append(server.shell("true", after=ids[2]))
    server.client.wait(ids)
    server.shell("true", queue="closed")
    assert shell.run("squeue -h -t all -S i -o '%t %r'; sacct -nXP -o state,exitcode -j 1,2").splitlines() == [
        "TO TimeLimit",
        "OOM OutOfMemory",
        "F JobLaunchFailure",
        "CA DependencyNeverSatisfied",
        "PD PartitionDown",
        "TIMEOUT|0:0",
        "OUT_OF_MEMORY|0:125",
    ]
    server.client.drain()
    assert shell.run("sinfo -h -S P -o '%P %a %T %C'") == "closed down drained 0/0/2/2\ndefault* up drained 0/0/2/2\n"


def test_a_login_shell_finds_the_commands_through_its_profile(server, shell):
    profile = f"{BIN / 'jsim'} --state-dir {server.folder.path} slurm env >> .profile"
    job = in_job("HOME=$PWD bash -l -c 'command -v srun'")
    assert shell.run(f"{profile}; {job}").splitlines()[-1] == str(server.folder.slurm_commands / "srun")


def test_a_name_can_not_drive_the_terminal(server, shell):
    server.shell("true", name="a\x1b[2Jb", hold=True)
    assert shell.run("squeue -h -o %j; sacct -nP -j 1 -o jobname; scontrol show job 1 | head -1").splitlines() == [
        r"a\x1b[2Jb",
        r"a\x1b[2Jb",
        r"JobId=1 JobName=a\x1b[2Jb",
    ]


def test_a_viewer_sees_nothing_private_and_cancels_nothing(server, shell):
    shell.run("sbatch --comment=secret --wrap 'srun -J secret sleep 100'; await 'sacct -j 1 | grep secret'")
    login = f"export JSIM_URL={server.address.url} JSIM_USER=eve JSIM_PASSWORD={server.client.add_account('eve')}"
    shown = shell.run(f"{login}; squeue -o %all; squeue -s; scontrol show job; sacct -a -l; try scancel 1")
    assert "RUNNING" in shown
    assert "secret" not in shown
    assert "FOLDER" not in shown
    assert shown.endswith("exit 1\n")
    assert server.client.job(1).state == "running"


def test_requeue_runs_a_finished_job_again_and_a_job_of_an_array_alone(server, shell):
    script = '[ "$SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT" = 1 ] && scontrol requeue $SLURM_JOB_ID && sleep 100; true'
    shell.run(f"sbatch -W -a 1-2 --wrap '{script}'")
    assert [job.attempts for job in server.client.jobs()] == [2, 1]
    assert shell.run("scontrol requeue 1_2") == ""
    assert server.finished(2).attempts == 2


def test_a_waiting_step_starts_when_the_cpus_are_free(shell):
    script = """
srun -n2 sh -c 'touch up; until [ -s waiting ]; do sleep 0.02; done; touch done' &
until [ -e up ]; do sleep 0.02; done
srun -n1 ls done 2>waiting"""
    assert shell.run(in_job(script, "-n2")) == "done\n"


def test_steps_share_the_gpus(start_server, shell_on):
    shell = shell_on(start_server(config="[resources]\ngpus = [4, 5, 6]"))
    script = """
show='echo $CUDA_VISIBLE_DEVICES'
srun -n1 sh -c "$show"; srun -n2 --gpus-per-task=1 sh -c "$show" | sort
srun -n1 -c1 -G2 sh -c "$show; touch up; until [ -e done ]; do sleep 0.02; done" &
until [ -e up ]; do sleep 0.02; done
srun -n1 -c1 --gres=gpu:1 sh -c "$show; touch done"; wait"""
    assert shell.run(in_job(script, "-n2 -G3")).split() == ["4,5,6", "4", "5", "4,5", "6"]


def test_a_step_is_held_to_its_time_and_leaves_nothing_running(shell):
    script = """
srun -t 0:01 sleep 100; echo $?
srun sh -c 'sleep 1000 & echo $! > pid'; tail --pid=$(cat pid) -s 0.1 -f /dev/null"""
    notice, failure, code = shell.run(in_job(script)).splitlines()
    assert notice.endswith("DUE TO TIME LIMIT ***")
    assert failure.endswith("task 0: Terminated")
    assert code == "143"


def test_a_cancelled_job_s_tasks_get_one_term(server, shell):
    task = "import signal; signal.pthread_sigmask(0, [15]); open('up', 'w'); signal.sigwait([15]); "
    task += "print('again', signal.sigtimedwait([15], 1))"
    script = f'id=$(job -o out --wrap "srun {sys.executable} -c \\"{task}\\""); await "test -e up"; scancel $id'
    assert "again None\n" in shell.run(f"{script}; reaches $id CANCELLED; cat out")


def test_the_tasks_lines_stay_whole(shell):
    lines = shell.run(
        "srun -n2 sh -c 'yes $SLURM_PROCID-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa | head -100000' | sort | uniq -c"
    )
    assert [line.split()[0] for line in lines.splitlines()] == ["100000", "100000"]


def test_a_step_runs_while_the_server_is_away(server, shell, tmp_path):
    shell.run(f"sbatch -D {tmp_path} -o out --wrap 'touch up; until [ -e go ]; do sleep 0.02; done; srun echo ran'")
    eventually((tmp_path / "up").exists)
    server.stop()
    (tmp_path / "go").touch()
    eventually(lambda: (tmp_path / "out").read_text().endswith("ran\n"))
    assert (tmp_path / "out").read_text().startswith("srun: warning: sacct will not list this step")
    assert server.start().finished(1).state == "succeeded"


def test_ending_srun_cancels_its_job(server, shell):
    command = ["srun", "sh", "-c", "echo up; exec sleep 100"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=shell.environment) as srun:
        assert srun.stdout.readline() == b"up\n"
        srun.terminate()
    assert server.finished(1).state == "cancelled"


def test_srun_gives_a_terminal_when_asked(shell):
    assert shell.run("srun --pty sh -c 'test -t 0 && tty'").startswith(os.path.join("/dev", "pts"))


@pytest.mark.parametrize("line", ["squeue", "sacct", "sinfo", "scancel 1", "scontrol show config"])
def test_the_commands_import_nothing_heavy(server, shell, line):
    name, *arguments = line.split()
    command = [sys.executable, "-X", "importtime", server.folder.slurm_commands / name, *arguments]
    timings = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {each.rpartition("|")[2].strip() for each in timings.splitlines()}
    assert not imported & {"click", "msgspec", "lxml", "asyncio", "jsim_provider.batch"}


def test_a_closed_input_is_an_empty_one(shell):
    assert shell.run("try srun cat <&-") == "exit 0\n"


def test_a_filter_takes_all_the_waiting_jobs_of_an_array(server, shell):
    shell.run("for name in doomed other; do sbatch -H -J $name -a 1-5 --wrap true; done")
    shell.run("scancel -n doomed; scancel 6_[2-3]")
    assert [job.id for job in server.client.jobs(states="held")] == ["6", "9", "10"]


def test_a_job_that_requeues_itself_hears_that_it_has(shell):
    script = """
trap : TERM
[ "${SLURM_RESTART_COUNT:-0}" -lt 5 ] && { scontrol requeue $SLURM_JOB_ID; echo $?; }"""
    assert shell.run(in_job(script, "--open-mode=append")).split() == ["0"] * 5


def test_a_requeued_job_empties_its_file_only_if_it_asks_for_that(shell):
    script = """
echo ${SLURM_RESTART_COUNT:-0}
[ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; exec sleep 60; }"""
    assert shell.run(in_job(script)).split() == ["0", "1"]
    assert shell.run(in_job(script, "--open-mode=truncate")).split() == ["1"]


def test_a_job_that_could_not_start_has_an_exit_code(shell):
    script = "id=$(sbatch --parsable -W -o none/out --wrap true); sacct -nXP -j $id -o state,exitcode"
    assert shell.run(script) == "FAILED|1:0\n"
