"""The command that runs when a job, or a whole array, has finished."""

import os
import tempfile
from pathlib import Path

import pytest

from jsim_provider.errors import RefusedError, UnsupportedError
from support import eventually, until_exists
from support.accounts import unix_account

TELL = 'echo "$JSIM_JOB_ID $JSIM_STATE [$JSIM_EXIT_CODE]" >>told'


def told(folder, count=1):
    """The lines that the commands have written, once there are so many."""

    def lines():
        found = (folder / "told").read_text().splitlines() if (folder / "told").exists() else []
        return len(found) >= count and found

    return eventually(lines)


def is_settled(server):
    return not any((server.state / "receipts/on-end").glob("*"))


@pytest.mark.parametrize(
    ("script", "ending"), [("true", "succeeded [0]"), ("exit 3", "failed [3]"), ("kill -9 $$", "failed [137]")]
)
def test_it_runs_in_the_jobs_directory_after_the_last_retry(server, tmp_path, script, ending):
    arguments = ("--on-end", TELL, "--retries", "1", "--retry-delay", "0", "--", "sh", "-c", script)
    job = server.jsim("submit", *arguments, cwd=tmp_path).stdout.strip()
    assert told(tmp_path) == [f"{job} {ending}"]
    eventually(lambda: is_settled(server))
    assert len(told(tmp_path)) == 1


def test_it_runs_once_for_a_whole_array_and_again_after_a_rerun(server, tmp_path):
    script = "[ $JSIM_ARRAY_INDEX$JSIM_ATTEMPT != 21 ]"
    array = server.client.submit(["sh", "-c", script], array="1-40", on_end=TELL, working_directory=tmp_path)
    assert told(tmp_path) == [f"{array.id} failed [1]"]
    server.client.rerun(array, failed=True)
    assert told(tmp_path, 2) == [f"{array.id} failed [1]", f"{array.id} succeeded [0]"]


def test_it_needs_no_slot_and_runs_for_jobs_that_never_did_and_are_gone(server, tmp_path):
    server.client.drain()
    jobs = [server.shell("true", on_end=TELL, working_directory=tmp_path) for _ in range(9)]
    assert server.client.control("delete", jobs) == []
    assert sorted(told(tmp_path, 9)) == [f"{job} cancelled []" for job in jobs]


def test_it_runs_once_if_the_server_dies_before_it_or_during_it(server, tmp_path):
    slow = f"{TELL}; {until_exists(tmp_path / 'finish')}; echo over >>told"
    job = server.shell(until_exists(tmp_path / "go"), on_end=slow, working_directory=tmp_path)
    server.reaches(job, "running")
    server.kill()
    (tmp_path / "go").touch()
    server.start()
    told(tmp_path)
    server.kill()
    server.start()
    server.kill()
    (tmp_path / "finish").touch()
    told(tmp_path, 2)
    server.start()
    eventually(lambda: is_settled(server))
    assert told(tmp_path) == [f"{job} succeeded [0]", "over"]


def test_it_runs_as_the_owner_in_the_sandbox_with_the_jobs_variables(server, tmp_path):
    (tmp_path / "words").write_text("input\n")
    with unix_account() as account, tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        client = server.client_as(account.name, account.password)
        command = f'echo "$(id -un) $(cat words) $GREETING" >{folder}/told'
        client.submit(["true"], on_end=command, environment={"GREETING": "hello"}, inputs={"words": tmp_path / "words"})
        assert told(Path(folder)) == [f"{account.name} input hello"]
        eventually(lambda: is_settled(server))


@pytest.mark.parametrize(
    ("command", "words"),
    [("notifyy", b"Exited with code 127\n/bin/sh: 1: notifyy: not found"), ("sleep 60", b"wall time limit of 1s")],
)
def test_its_failure_is_told_in_the_jobs_standard_error(start_server, command, words):
    server = start_server(config='[jobs]\non_end_time = "1s"')
    job = server.shell("echo own >&2", on_end=command)
    eventually(lambda: words in server.client.output(job, "stderr"))
    assert server.client.output(job, "stderr").startswith(b"own\njsim: the --on-end command failed.")
    assert server.client.job(job).state == "succeeded"


def test_it_is_refused_behind_a_firewall_and_where_it_is_turned_off(start_server):
    server = start_server()
    with pytest.raises(RefusedError, match="outside the job's firewall"):
        server.shell("true", on_end="true", network=["none"])
    server.client.create_queue("walled", backend_options=["network_default=none"])
    held = server.shell("true", on_end="true", hold=True)
    with pytest.raises(RefusedError, match="outside the job's firewall"):
        server.client.move(held, "walled")
    with pytest.raises(UnsupportedError, match=r"jobs\.on_end_time"):
        start_server("other", config='[jobs]\non_end_time = "0s"').shell("true", on_end="true")
