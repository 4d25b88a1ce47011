"""Containers, checkpoints, terminals and delegation, for a job that another server runs."""

import os
import signal
from contextlib import closing

import pytest

from jsim_provider.errors import DeniedError, JsimError, RefusedError, UnsupportedError
from support import BIN, eventually, until_exists
from support.backends import group
from support.confinement import criu_config, leaders_of, require_root, traced
from support.sites import Grid
from support.terminals import Terminal

pytestmark = group("site-features")

# It saves once, when asked. What it prints after that differs from one start to the next.
SAVES_ONCE = """
trap 'echo saved > "$JSIM_CHECKPOINT_DIR/state"; echo > "$JSIM_CHECKPOINT_DIR/request"
      read -r _ < "$JSIM_CHECKPOINT_DIR/reply"; echo lost in the crash' USR1
if [ -s "$JSIM_CHECKPOINT_DIR/state" ]; then echo written after the restart; else echo before; fi
"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    b = ""
    if os.geteuid() == 0:
        b = criu_config()
    with closing(Grid(tmp_path_factory.mktemp("sites"), a='[confinement]\ncriu = "/no/criu"', b=b)) as grid:
        yield grid


@pytest.fixture
def grid(servers):
    yield servers
    servers.reset()


def test_a_job_has_its_container_at_the_site(grid):
    require_root()
    job = grid.front.shell("echo $$", queue=grid.queue(), namespaces=["pid"])
    assert grid.front.finished(job).state == "succeeded"
    assert int(grid.front.client.output(job)) < 10


def test_a_job_goes_to_the_site_that_has_its_checkpointer(grid):
    require_root()
    front = grid.front
    job = front.reaches(front.shell("exec sleep 300", queue=grid.queue(), checkpointer="criu"), "running").id
    assert grid.site_of(job) == "b"
    assert front.jsim("checkpoint", job).returncode == 0
    grid.says(job, "Checkpoint 1 is on disk")
    with pytest.raises(UnsupportedError, match="CRIU's checkpoints"):
        front.client.migrate(job, "a")


@pytest.mark.filterwarnings("ignore:job .* went back to a checkpoint")
def test_output_follows_a_restart_from_a_checkpoint(grid, tmp_path):
    front = grid.front
    script = SAVES_ONCE + until_exists(tmp_path / "end")
    options = {"queue": grid.queue("a"), "checkpointer": "signal", "environment": traced(grid.a)}
    held = front.shell("true", hold=True, **options)
    with pytest.raises(RefusedError, match="not running"):
        front.client.checkpoint(held)
    job = front.shell(script, **options)
    front.first_output(job)
    there = front.reaches(job, "running").backend_job_id.partition("@")[0]
    assert front.client.checkpoint(job) == 1
    eventually(lambda: front.client.output(job) == b"before\nlost in the crash\n")
    (leader,) = leaders_of(grid.a, there)
    leader.send_signal(signal.SIGKILL)
    eventually(lambda: front.client.output(job) == b"before\nwritten after the restart\n")
    (tmp_path / "end").touch()
    assert front.finished(job).state == "succeeded"
    assert front.client.output(job) == b"before\nwritten after the restart\n"


def test_a_terminal_reaches_a_job_at_a_site_and_outlasts_a_restart_here(grid):
    front = grid.front
    command = ["run", "--queue", grid.queue(), "--tty", "--", "env", "PS1=ready> ", "bash", "--norc"]
    with closing(Terminal(front.environment | {"TERM": "vt100"}, *command)) as screen:
        screen.expect("ready> ")
        screen.type("echo $TERM $(stty size)\r")
        screen.expect("vt100 30 100")
        front.kill()
        front.start()
        screen.type("echo $((6*7)); exit 7\r")
        screen.expect("42")
        assert screen.exit_code() == 7


def test_bytes_pass_through_a_job_and_commands_run_in_one(grid):
    front = grid.front
    queue = grid.queue()
    data = os.urandom(300_000)
    assert front.jsim("run", "--queue", queue, "--raw", "--", "cat", input=data, text=False).stdout == data
    job = front.shell("sleep 300", queue=queue, open_session=True, environment={"WORD": "inside"})
    assert front.jsim("exec", job, "--", "sh", "-c", "echo $WORD; exit 3", input="", code=3).stdout == "inside\n"


def test_a_delegated_job_gets_the_credential_of_its_site_alone(grid):
    front = grid.front
    script = f"{BIN}/jsim run --name child -- echo from the child; echo $JSIM_URL"
    job = front.shell(script, queue=grid.queue("b"), delegation=True)
    there = front.finished(job)
    assert there.state == "succeeded"
    assert front.client.output(job).decode() == f"from the child\n{grid.b.address.url}\n"
    (parent,) = grid.b.client.jobs(queue=there.queue)
    assert "jsim_job_" not in grid.b.client.export_jsdl(parent.id)
    assert "child" in [each.name for each in grid.b.client.jobs()]


# It counts until it is told to end, in its output and in a file, and saves its place when asked.
COUNTS = """
trap 'asked=yes' USR1
read -r count < "$JSIM_CHECKPOINT_DIR/state" || count=0
until [ -e "$END" ]; do
    count=$((count + 1)); echo "$count"; echo "$count" >> tally; sleep 0.02
    if [ "$asked" ]; then
        asked=; echo "$count" > "$JSIM_CHECKPOINT_DIR/state"; echo > "$JSIM_CHECKPOINT_DIR/request"
        read -r _ < "$JSIM_CHECKPOINT_DIR/reply"
    fi
done
"""


def counting(grid, tmp_path):
    (tmp_path / "tally").write_text("0\n")
    options = {"inputs": {"tally": tmp_path / "tally"}, "environment": {"END": str(tmp_path / "end")}}
    job = grid.front.shell(COUNTS, queue=grid.queue(), checkpointer="signal", **options)
    counts_at(grid, job, "a", attempt=1)
    return job


def counts_at(grid, job, site, attempt):
    client = grid.front.client
    eventually(lambda: client.job(job).attempts == attempt and client.output(job, attempt=attempt))
    grid.front.reaches(job, "running")
    assert grid.site_of(job) == site


def test_a_job_moves_there_and_back_with_no_gap_and_no_repeat(grid, tmp_path):
    front = grid.front
    job = counting(grid, tmp_path)
    front.jsim("migrate", job, "b")
    counts_at(grid, job, "b", attempt=2)
    grid.proxies["a"].lost_answers = [b"PutCheckpoint"]
    lost = grid.proxies["a"].lost
    front.client.migrate(job, "a")
    eventually(lambda: grid.proxies["a"].lost > lost)
    front.kill()
    grid.proxies["a"].lost_answers = []
    front.start()
    counts_at(grid, job, "a", attempt=3)
    (tmp_path / "end").touch()
    assert front.finished(job).state == "succeeded"
    printed = b"".join(front.client.read_output(job, attempt=1, follow=True)).split()
    assert list(map(int, printed)) == list(range(1, len(printed) + 1))
    assert (front.sandbox_path(job) / "tally").read_bytes().split() == [b"0", *printed]
    eventually(lambda: not list((front.state / "checkpoints").iterdir()))
    front.client.delete(job)
    eventually(lambda: not any(list(site.state.glob("checkpoints/*/carried")) for site in (grid.a, grid.b)))


def test_a_job_that_cannot_move_goes_on_where_it_is(grid, tmp_path):
    front = grid.front
    job = counting(grid, tmp_path)
    queue = front.client.job(job).queue
    plain = front.reaches(front.shell("sleep 300", queue=queue), "running").id
    deaf = front.reaches(front.shell("sleep 300", queue=grid.queue("a"), checkpointer="signal"), "running")
    front.client.forward(deaf.queue, "b", deaf.queue)
    grid.b.client.modify_queue(queue, accepting=False)
    refusals = {
        (job, "a"): "is at a already",
        (job, "c"): "does not forward its jobs to 'c'",
        (job, "b"): "b: Queue .* is not accepting",
        (plain, "a"): "takes no checkpoints",
        (deaf.id, "b"): "no handler for USR1",
    }
    for arguments, words in refusals.items():
        with pytest.raises(JsimError, match=words):
            front.client.migrate(*arguments)
    viewer = front.client_as("watcher", front.client.add_account("watcher"))
    with pytest.raises(DeniedError):
        viewer.migrate(job, "b")
    assert [(each.state, each.attempts) for each in front.client.jobs(job, plain, deaf.id)] == [("running", 1)] * 3
