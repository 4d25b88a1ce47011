"""Sandboxes on hosts that others have set up: other login shells, talkative start-up files, few sessions."""

import io
import os
import re
import tarfile
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from jsim_provider.backends.archives import unpack
from jsim_provider.errors import RefusedError
from support import eventually, program
from support.accounts import administer, unix_account
from support.backends import group
from support.backends.ssh import System
from support.daemons import USER
from support.servers import Server

pytestmark = group("ssh")
START_UP_FILES = {"bash": ".bashrc", "tcsh": ".cshrc", "zsh": ".zshenv", "fish": ".config/fish/config.fish"}
GREETING = "echo Welcome; printf 'no newline'; sh -c 'printf Careful >&2'\n"


@pytest.fixture
def log_in(tmp_path):
    """Gives a server whose queue `far` logs in to an ordinary account with this shell, and that account."""
    with ExitStack() as stack:

        def log_in(shell, **sshd_settings):
            account = stack.enter_context(unix_account())
            administer("usermod", "--shell", program(shell), account.name)
            start_up = account.home / START_UP_FILES.get(shell, ".profile")
            start_up.parent.mkdir(parents=True, exist_ok=True)
            start_up.write_text(GREETING)
            (tmp_path / "sshd").mkdir()
            sshd = System(tmp_path / "sshd")
            stack.callback(sshd.stop)
            sshd.start(**sshd_settings)
            login = f'accounts.{USER} = {{ user = "{account.name}" }}'
            config = sshd.host("a", login, slots=2, folder=r"it's a\\\\folder!x")
            server = stack.enter_context(closing(Server(tmp_path / "state", config=config).start()))
            server.client.create_queue("far", backend="ssh")
            return server, account

        yield log_in


def submit(server, tmp_path, script):
    (tmp_path / "given").write_bytes(os.urandom(300_000))
    return server.client.submit(["sh", "-c", script], inputs={"in": tmp_path / "given"}, queue="far").id


@pytest.mark.parametrize(("shell", "sessions"), [*((shell, 10) for shell in START_UP_FILES), ("bash", 1)])
def test_a_sandbox_goes_there_and_back(log_in, tmp_path, shell, sessions):
    server, _ = log_in(shell, MaxSessions=sessions)
    job = submit(server, tmp_path, "cp in out; echo done")
    assert (server.finished(job).status, server.client.output(job)) == ("Completed", b"done\n")
    server.client.fetch(job, folder=tmp_path)
    assert (tmp_path / "out").read_bytes() == (tmp_path / "given").read_bytes()


def test_files_that_cant_be_brought_back_stay_on_both_sides(log_in, tmp_path):
    server, account = log_in("bash")
    job = submit(server, tmp_path, "echo result > out; touch locked; chmod 0 locked")
    status = server.finished(job).status
    assert "could not be brought back: tar: ./locked" in status
    eventually(lambda: not list(account.home.glob(f"*/*/{job}.*")))
    server.stop()
    server.start()  # a new connection clears away what is left of attempts
    assert server.finished(server.shell("true", queue="far")).state == "succeeded"
    assert Path(re.search(r"stays on a, in (.*)", status)[1], "out").read_text() == "result\n"
    assert [path.read_bytes() for path in server.folder.sandboxes.glob("*/files/in")] == [
        (tmp_path / "given").read_bytes()
    ]


def test_an_account_with_no_shell_is_named_as_the_cause(log_in):
    server, _ = log_in("nologin")
    job = server.shell("true", queue="far")
    eventually(lambda: "before the account's shell had started sh" in server.client.job(job).status)


@pytest.mark.parametrize("damage", [lambda whole: b"Welcome\n" + whole, lambda whole: whole[:2000]])
def test_a_damaged_archive_leaves_the_sandbox_as_it_was(tmp_path, damage):
    (tmp_path / "in").write_bytes(b"x" * 5000)
    whole = io.BytesIO()
    with tarfile.open(fileobj=whole, mode="w") as archive:
        archive.add(tmp_path / "in", "out")
    with tempfile.TemporaryFile() as file:
        file.write(damage(whole.getvalue()))
        with pytest.raises(RefusedError):
            unpack(USER, bytes(tmp_path), file, packed_at=b"/there")
    assert os.listdir(tmp_path) == ["in"]
