"""A job with a terminal keeps the output of what it leaves behind, and is otherwise as a command typed in a shell."""

import signal
from contextlib import closing

import pytest

from support.terminals import Terminal

UNTIL_THE_PROGRAM_HAS_ENDED = "while kill -0 $$ 2>/dev/null; do sleep 0.02; done; sleep 0.3"


def on_a_terminal(server, script, *options, **more):
    return server.jsim("run", "--tty", *options, "--", "bash", "-c", script, input="", **more)


@pytest.fixture
def patient(start_server):
    return start_server(config='[jobs]\nlinger = "60s"')


def test_a_slow_filter_s_output_is_kept(patient, tmp_path):
    script = f"exec > >({UNTIL_THE_PROGRAM_HAS_ENDED}; tee run.log) 2>&1; seq 3; exit 3"
    assert on_a_terminal(patient, script, "-C", tmp_path, code=3).stdout.split() == ["1", "2", "3"]
    assert (tmp_path / "run.log").read_text() == "1\n2\n3\n"
    assert patient.finished("1").status == "Exited with code 3"


def test_a_process_that_has_left_the_terminal_gets_to_finish(patient, tmp_path):
    on_a_terminal(patient, f"({UNTIL_THE_PROGRAM_HAS_ENDED}; touch late) </dev/null >/dev/null 2>&1 &", "-C", tmp_path)
    assert (tmp_path / "late").exists()


def test_the_status_names_only_the_job_s_own_leftovers(start_server):
    server = start_server(config='[jobs]\nlinger = "1s"')
    on_a_terminal(server, "sleep 600 & until grep -q sleep /proc/$!/comm; do :; done")
    assert server.finished("1").status == "Completed. Ended 1 process that it left running: sleep"


def test_signals_and_statuses_pass_through(shared_server):
    server = shared_server
    crashed = server.shell("kill -USR2 -$$", inout="tty")  # it leads its group
    script = "trap 'kill $!; exit 4' USR1; sleep 1000 & wait"
    warned = server.shell(script, inout="tty", wall_time=600, warning_signal=signal.SIGUSR1, warning_time=595)
    assert server.finished(crashed).exit_signal == signal.SIGUSR2
    assert server.finished(warned).exit_code == 4


def test_ctrl_z_stops_nothing_that_nobody_could_continue(shared_server):
    command = ["sh", "-c", "echo up; head -1; exec sleep 1000"]
    with closing(Terminal(shared_server.environment, "run", "--tty", "--", *command)) as screen:
        screen.expect("up")
        screen.type("\x1a")
        screen.expect("^Z")
        screen.type("awake\r")
        screen.expect("awake\r\nawake")
        screen.type("\x03")
        assert screen.exit_code() == 130


@pytest.mark.parametrize("option", ["--tty", "--raw", "--open-session"])
def test_a_script_without_an_interpreter_line_runs(shared_server, tmp_path, option):
    script = tmp_path / "plain.sh"
    script.write_text("echo ran $1\n")
    script.chmod(0o755)
    assert shared_server.jsim("run", option, "--", script, "it", input="").stdout.split() == ["ran", "it"]
