"""Real programs that count, are killed, and go on from their checkpoints."""

import ctypes
import json
import mmap
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from subprocess import PIPE

import pytest

from jsim_provider.errors import DeniedError, InvalidError, RefusedError, UnsupportedError
from jsim_provider.runner.checkpoints import open_files
from jsim_provider.runner.confinement.linux import python_calling
from support import BIN, ROOT, eventually, program, until_exists
from support.accounts import unix_account
from support.confinement import CRIU, criu_config, processes_of, traced
from support.counting import COUNT, assert_completes, assert_unbroken, counts_on, crash, leader, start
from support.jsdl import shell_job, staged
from support.servers import Server

SAVING = ROOT / "examples/count_with_checkpoints.sh"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = criu_config() + 'checkpoint_timeout = "20s"\nmax_restarts = 3'
    server = Server(tmp_path_factory.mktemp("checkpoints") / "state", slots=4, config=config).start()
    yield server
    server.close()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"namespaces": ["network", "ipc", "uts"], "container_type": "cgroup", "network": "192.0.2.0/24"},
    ],
)
def test_an_unmodified_program_resumes_in_mid_count(server, tmp_path, options):
    job = start(server, tmp_path, **options)
    followed = server.client_as(*server.address[1:3]).read_output(job, follow=True)
    seen = b""
    for number in (1, 2):
        assert f"checkpoint {number} " in server.jsim("checkpoint", job).stdout
        counts_on(server, job)
        seen += next(followed)
        crash(server, job)
        eventually(lambda: "Restarted" in server.client.job(job).status)
    server.client.checkpoint(job)
    assert server.client.job(job).status == "Running. Checkpoint 3 is on disk; 2 restarts so far"
    eventually(lambda: len(server.client.output(job)) > len(seen))
    assert_completes(server, job, tmp_path)
    assert_unbroken(server.client.output(job, "stderr"))
    assert seen + b"".join(followed) == server.client.output(job)


@pytest.mark.parametrize(
    ("first", "second", "shown"),
    [("saved\n", "restored\n", "saved\nrestored\n"), ("unfinished", "ok\n", "unfinished\nok\n")],
)
def test_a_follower_is_told_of_output_that_differs_after_a_restart(server, tmp_path, first, second, shown):
    script = f"""echo a; cd $JSIM_CHECKPOINT_DIR; echo > request; read answer < reply
        [ $answer = restored ] && exec printf '{second}'
        printf '{first}'; {until_exists(tmp_path / "seen")}; kill -KILL $$"""
    command = [BIN / "jsim", "run", "--checkpointer=criu", "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True, env=server.environment) as follower:
        seen = follower.stdout.read(len(f"a\n{first}"))
        (tmp_path / "seen").touch()
        assert seen + follower.stdout.read() == f"a\n{shown}"
        assert follower.stderr.read().count("rewrote its stdout") == 1
    assert follower.returncode == 0


def test_a_follower_is_told_nothing_of_a_stream_that_is_not_written_again(server, tmp_path):
    script = f"""cd $JSIM_CHECKPOINT_DIR; [ -s state ] && exit
        echo 1 > state; echo > request; read answer < reply
        echo Killed >&2; {until_exists(tmp_path / "seen")}; exit 137"""
    command = [BIN / "jsim", "run", "--checkpointer=signal", "--", "sh", "-c", script]
    with subprocess.Popen(command, stderr=PIPE, text=True, env=server.environment) as follower:
        assert follower.stderr.readline() == "Killed\n"
        (tmp_path / "seen").touch()
        assert follower.stderr.read() == ""
    assert follower.returncode == 0


def test_a_crash_before_the_first_checkpoint_ends_the_job_and_says_so(server):
    done = server.jsim("run", "--checkpointer=signal", "--", "sh", "-c", "kill -KILL $$", code=137)
    assert "SIGKILL before its first checkpoint, so it was not restarted" in done.stderr


def test_a_tree_with_a_pipe_and_a_file_is_saved_periodically(server, tmp_path):
    job = start(server, tmp_path, f"({COUNT}) | tee copy", checkpoint_period=1)
    eventually(lambda: "Checkpoint 1" in server.client.job(job).status)
    counts_on(server, job)
    crash(server, job)
    assert_completes(server, job, tmp_path)
    assert (tmp_path / "copy").read_bytes() == server.client.output(job)


def test_a_failed_checkpoint_leaves_the_job_and_the_previous_one(server, tmp_path):
    job = start(server, tmp_path, COUNT.replace("do i=", "do [ -e stray ] && (sleep 60 &) && rm stray; i="))
    assert server.client.checkpoint(job) == 1
    (tmp_path / "stray").touch()
    eventually(lambda: not (tmp_path / "stray").exists())
    with pytest.raises(RefusedError, match="no longer one tree"):
        server.client.checkpoint(job)
    counts_on(server, job)
    crash(server, job)
    eventually(lambda: "Restarted from checkpoint 1" in server.client.job(job).status)
    assert_completes(server, job, tmp_path)


def test_a_kill_during_a_checkpoint_leaves_the_previous_one(start_server, tmp_path):
    """The kill comes when CRIU has all that it needs, and so reports success."""
    (killer := tmp_path / "killer").write_text(f"""#!/bin/sh
        [ $CRTOOLS_SCRIPT_ACTION = post-dump ] && rm {tmp_path}/armed || exit 0
        kill -KILL $CRTOOLS_INIT_PID
        while [ -e /proc/$CRTOOLS_INIT_PID/cwd ]; do sleep 0.01; done""")
    (wrapper := tmp_path / "criu").write_text(f'#!/bin/sh\nexec {program(CRIU)} "$@" --action-script={killer}\n')
    for script in (killer, wrapper):
        script.chmod(0o755)
    server = start_server(config=criu_config().replace(CRIU, str(wrapper)))
    counter = "import itertools as i, os, time\nfor n in i.takewhile(lambda _: not os.path.exists('stop'), i.count(1)):"
    job = start(server, tmp_path, f'exec {sys.executable} -Suc "{counter} print(n); time.sleep(0.02)"')
    assert server.client.checkpoint(job) == 1
    (tmp_path / "armed").touch()
    with pytest.raises(RefusedError, match="died while it was being saved"):
        server.client.checkpoint(job)
    eventually(lambda: "Restarted from checkpoint 1" in server.client.job(job).status)
    assert_completes(server, job, tmp_path)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_it_goes_on_after_its_runner_dies(server, tmp_path, number):
    job = start(server, tmp_path)
    server.client.checkpoint(job)
    counts_on(server, job)
    leader(server, job).parent().send_signal(number)
    eventually(lambda: "Restarted" in server.client.job(job).status)
    assert_completes(server, job, tmp_path)


@pytest.mark.parametrize("checkpointer", ["criu", "signal"])
def test_a_job_keeps_its_sandbox_when_its_runner_dies(server, tmp_path, checkpointer):
    (tmp_path / "in").write_text("staged\n")
    script = COUNT.replace("stop", f"{tmp_path}/stop") if checkpointer == "criu" else f"set 100\n{SAVING.read_text()}"
    files = staged("log", f"file://{tmp_path}/in", f"file://{tmp_path}/out")
    document = shell_job(f"grep -q started log || echo started >> log\n{script}", files)
    job = server.client.submit_document(document, checkpointer=checkpointer, environment=traced(server)).id
    server.first_output(job)
    server.client.checkpoint(job)
    (tmp_path / "in").unlink()
    leader(server, job).parent().kill()
    eventually(lambda: "Restarted" in server.client.job(job).status)
    assert_completes(server, job, tmp_path)
    assert (tmp_path / "out").read_text() == "staged\nstarted\n"


def test_a_new_server_takes_checkpoints_of_the_jobs_that_it_adopts(start_server, tmp_path):
    server = start_server(config=criu_config())
    job = start(server, tmp_path)
    server.client.checkpoint(job)
    server.kill()
    leader(server, job).kill()
    server.start()
    eventually(lambda: "Restarted" in server.client.job(job).status)
    assert server.client.checkpoint(job) == 2
    assert_completes(server, job, tmp_path)


def test_a_closing_window_takes_one_and_the_job_returns_to_it(server, tmp_path):
    def clock(offset):
        return time.strftime("%H:%M:%S", time.gmtime(now + offset))

    now = time.time()
    windows = [f"{clock(-60)}-{clock(3)}", f"{clock(6)}-{clock(600)}"]
    job = start(server, tmp_path, windows=windows, time_zone="UTC")
    eventually(lambda: list(server.state.glob(f"checkpoints/{job}.*/latest")))
    crash(server, job)
    eventually(lambda: "Restarted from checkpoint 1" in server.client.job(job).status)
    assert_completes(server, job, tmp_path)


def test_a_program_asks_for_one_and_keeps_its_shared_memory(server):
    script = """
import ctypes, os
libc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_void_p
cell = ctypes.c_int.from_address(libc.shmat(libc.shmget(7, 4096, 0o1600), None, 0)); cell.value = 41
folder = os.environ["JSIM_CHECKPOINT_DIR"]
with open(folder + "/request", "w") as request: request.write("\\n")
if open(folder + "/reply").readline() == "saved\\n":
    cell.value = 0; print("lost", flush=True); os.abort()
print(cell.value + 1)
"""
    tolerance = """<JobFaultTolerance><Initiator><Application>yes</Application></Initiator>
        <Checkpointer>BLCR</Checkpointer><CheckpointProtocol>Coordinated</CheckpointProtocol>
        <ApplicationSoftwareResources><Sysipcshm>yes</Sysipcshm></ApplicationSoftwareResources></JobFaultTolerance>"""
    document = shell_job(f'exec {sys.executable} -S -c "$SCRIPT"', tolerance)
    submitted = server.client.submit_document(document, environment={"SCRIPT": script}, working_directory="/tmp")
    assert "gets CRIU" in submitted.warnings[0]
    assert server.finished(submitted.id).status == "Completed"
    assert server.client.output(submitted.id) == b"42\n"


def test_sockets_are_refused_at_once_exactly_where_they_could_not_be_saved(server, tmp_path):
    def works(action):
        try:
            return bool(action())
        except (RefusedError, UnsupportedError):
            return False

    holder = "import socket, time; held = socket.create_server(('127.0.0.1', 0)); print(flush=True); time.sleep(60)"
    job = start(server, tmp_path, f'exec {sys.executable} -S -c "{holder}"')
    declared = "<ApplicationSoftwareResources><Sockets>yes</Sockets></ApplicationSoftwareResources>"
    document = shell_job("true", f"<JobFaultTolerance>{declared}</JobFaultTolerance>")
    assert works(lambda: server.client.submit_document(document)) == works(lambda: server.client.checkpoint(job))
    server.client.cancel(job)


def test_a_connection_fails_a_checkpoint_with_no_advice_that_cannot_be_taken(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        job = start(server, tmp_path, f"exec bash -c 'exec 7<>/dev/tcp/127.0.0.1/{listener.getsockname()[1]}; {COUNT}'")
        with pytest.raises(RefusedError, match=r"failed: it has an open TCP connection, which can't be saved$"):
            server.client.checkpoint(job)
        server.client.cancel(job)


def test_incremental_ones_are_refused_exactly_where_the_kernel_tracks_no_changes(server):
    # Bit 55 of a page's entry is set once it has been written to, on a kernel that keeps track.
    with mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) as page, open("/proc/self/pagemap", "rb", 0) as table:
        page[0] = 1
        table.seek(ctypes.addressof(ctypes.c_char.from_buffer(page)) // mmap.PAGESIZE * 8)
        is_tracked = bool(int.from_bytes(table.read(8), sys.byteorder) >> 55 & 1)
    assert {each.name: each.available for each in server.client.capabilities()}["criu incremental"] == is_tracked
    with nullcontext() if is_tracked else pytest.raises(UnsupportedError, match="CONFIG_MEM_SOFT_DIRTY"):
        server.shell("true", checkpoint_modes="incremental")


def test_threads_and_socket_pairs_come_back(server, tmp_path):
    script = """
import itertools, os, socket, threading, time
ours, theirs = socket.socketpair(); token = os.urandom(4).hex()
threading.Thread(target=lambda: [theirs.send(theirs.recv(9)) for _ in itertools.count()], daemon=True).start()
for i in itertools.takewhile(lambda _: not os.path.exists("stop"), itertools.count(1)):
    ours.send(b"%d" % i); os.write(1, f"{ours.recv(9).decode()} {token}\\n".encode()); time.sleep(0.02)
"""
    environment = traced(server) | {"SCRIPT": script}
    job = start(server, tmp_path, f'exec {sys.executable} -S -c "$SCRIPT"', environment=environment)
    server.client.checkpoint(job)
    counts_on(server, job)
    crash(server, job)
    eventually(lambda: "Restarted" in server.client.job(job).status)
    assert_completes(server, job, tmp_path)


def test_a_job_that_keeps_crashing_fails_in_the_end(server, tmp_path):
    job = start(server, tmp_path, f"echo up; {until_exists('stop')}; echo >> crashes; kill -KILL $$")
    server.client.checkpoint(job)
    (tmp_path / "stop").touch()
    finished = server.finished(job)
    assert finished.exit_signal == 9
    assert finished.status == "Killed by signal SIGKILL, with no restart left: confinement.max_restarts is 3"
    assert (tmp_path / "crashes").read_text() == "\n" * 4


def test_a_cancelled_job_stays_dead(server, tmp_path):
    job = start(server, tmp_path)
    server.client.checkpoint(job)
    server.client.cancel(job, kill=True)
    assert server.finished(job).state == "cancelled"
    assert not processes_of(server, job)


def test_a_restore_hands_over_no_file_that_the_job_did_not_have(server, tmp_path):
    job = start(server, tmp_path, f"echo mine > input; exec 7< input; {COUNT}")
    server.client.checkpoint(job)
    (tmp_path / "other").write_text("ours\n")
    (tmp_path / "input").unlink()
    (tmp_path / "input").symlink_to("other")
    leader(server, job).kill()
    assert "other is not the file that the job had open" in server.finished(job).status


def test_a_wrapper_that_would_hide_the_jobs_end_fails_the_restore(start_server, tmp_path):
    (wrapper := tmp_path / "criu").write_text(f'#!/bin/sh\n{program(CRIU)} "$@" || exit\n')
    wrapper.chmod(0o755)
    server = start_server(config=criu_config().replace(CRIU, str(wrapper)))
    server.client.checkpoint(job := start(server, tmp_path))
    leader(server, job).kill()
    assert "must be CRIU itself, or exec it" in server.finished(job).status
    assert not processes_of(server, job)


def test_a_deleted_file_is_saved_only_for_root(tmp_path):
    with tempfile.TemporaryFile() as file, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file) as holder:
        hook = [*python_calling(open_files.record), tmp_path / "holdings", str(holder.pid)]
        for is_root, problem in (("True", b""), ("False", b"no deleted file")):
            done = subprocess.run([*hook, is_root], capture_output=True)
            assert (bool(done.returncode), problem in done.stderr) == (bool(problem), True)


def test_another_user_has_the_signal_protocol_and_no_hold_on_its_images(start_server, tmp_path):
    server = start_server(config=criu_config(), prefix=[program("setpriv"), "--bounding-set=-sys_resource"])
    with unix_account() as account:
        client = server.client_as(account.name, server.client.add_account(account.name, "user"))
        with pytest.raises(UnsupportedError, match="CAP_SYS_RESOURCE"):
            client.submit(["true"], checkpointer="criu")
        with pytest.raises(DeniedError):
            client.checkpoint(start(server, tmp_path))
        job = start(server, account.home, f"set 100\n{SAVING.read_text()}", client, checkpointer="signal")
        client.checkpoint(job)
        (images,) = server.state.glob(f"checkpoints/{job}.*")
        assert {path.stat().st_uid for path in images.rglob("*")} == {0}
        assert images.parent.stat().st_mode & 0o077 == 0
        crash(server, job)
        assert server.finished(job).status == "Completed"
        assert_unbroken(client.output(job))


@pytest.mark.parametrize("mode", ["full", "incremental"])
def test_a_program_saves_its_own_state_on_a_signal(server, tmp_path, mode):
    job = start(server, tmp_path, f"exec sh {SAVING} 150", checkpointer="signal", checkpoint_modes=mode)
    for number in (1, 2):
        assert server.client.checkpoint(job) == number
        counts_on(server, job)
        crash(server, job)
        counts_on(server, job)
    assert server.finished(job).status == "Completed"
    assert server.client.output(job).split() == [b"%d" % each for each in range(1, 151)]


def test_its_redirected_output_is_cut_back_too(server, tmp_path):
    def size(*_):
        return out.exists() and out.stat().st_size // 3

    out, tolerance = tmp_path / "out", "<JobFaultTolerance><Checkpointer>signal</Checkpointer></JobFaultTolerance>"
    document = shell_job(f"exec sh {SAVING} 100", tolerance, posix="<Output>out</Output>")
    job = server.client.submit_document(document, working_directory=tmp_path, environment=traced(server)).id
    counts_on(server, job, size)
    server.client.checkpoint(job)
    counts_on(server, job, size)
    crash(server, job)
    assert server.finished(job).status == "Completed"
    assert out.read_text().split() == [str(each) for each in range(1, 101)]


def test_show_gives_the_confinement_to_those_who_manage_the_job(server):
    asked = {"network": ["127.0.0.0/8 tcp 1", "udp 53"], "namespaces": ["ipc", "uts"], "container_type": "cgroup"}
    job = server.shell("true", hold=True, checkpoint_period=600, delegation=True, **asked)
    shown = {" ".join(line.split()) for line in server.jsim("show", job).stdout.splitlines()}
    assert shown >= {"Network: 127.0.0.0/8 tcp 1; udp 53", "Namespaces: ipc, uts", "Container: cgroup"}
    assert shown >= {"Checkpointer: criu", "Checkpoint every: 10m", "Delegation: yes"}
    assert shown >= {"Checkpoint by: user, system, application", "Checkpoint mode: full"}
    assert json.loads(server.jsim("show", job, "--json").stdout).items() >= asked.items()
    token = server.client.add_account("onlooker")
    with pytest.raises(DeniedError):
        server.client_as("onlooker", token).confinement(job)
    login = {"JSIM_URL": server.address.url, "JSIM_USER": "onlooker", "JSIM_PASSWORD": token}
    assert "Network" not in server.jsim("show", job, env=login).stdout


def test_show_gives_the_rules_that_a_job_gets_from_its_queue(server):
    server.client.create_queue("closed", backend_options=["network_default=none"])
    array = server.client.submit(["true"], queue="closed", hold=True, array="1-3")
    server.client.move(array.job_ids[1], "default")
    assert "none (its queue's default)" in server.jsim("show", array.job_ids[0]).stdout
    shown = json.loads(server.jsim("show", array.id, "--json").stdout)
    assert [job["queue_network"] for job in shown] == [["none"], None, ["none"]]


def test_a_program_that_blocks_every_signal_for_a_moment_is_not_killed_by_the_request(server):
    program = "import signal as s, time; s.pthread_sigmask(s.SIG_BLOCK, s.valid_signals()); print('up', flush=True); "
    job = server.client.submit([sys.executable, "-c", f"{program}time.sleep(60)"], checkpointer="signal").id
    server.first_output(job)
    with pytest.raises(RefusedError, match="no handler for USR1"):
        server.client.checkpoint(job)
    server.client.cancel(job, kill=True)


def test_refusals_name_their_cause(server, tmp_path):
    for options, cause in (
        ({"checkpointer": "signal"}, "no handler for USR1"),
        ({"checkpointer": None}, "takes no checkpoints"),
        ({"checkpoint_initiators": "system"}, "Initiator"),
    ):
        with pytest.raises(RefusedError, match=cause):
            server.client.checkpoint(job := start(server, tmp_path, **options))
        counts_on(server, job)
        server.client.cancel(job)
    logging = "<JobFaultTolerance><CheckpointProtocol>Pessimistic</CheckpointProtocol></JobFaultTolerance>"
    with pytest.raises(UnsupportedError, match="'pessimistic' needs message logging"):
        server.client.submit_document(shell_job("true", logging))
    with pytest.raises(UnsupportedError, match="Concurrent"):
        server.shell("true", checkpoint_modes="concurrent")
    with pytest.raises(InvalidError, match="system among"):
        server.shell("true", checkpoint_period=5, checkpoint_initiators="user")
