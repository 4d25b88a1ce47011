"""What people paste, type and have around them is taken, or blamed on the right thing."""

import json
import subprocess

import pytest

from jsim_provider.errors import DeniedError, described
from support import BIN


@pytest.mark.parametrize("padded", ["{} ", " {}", "{}\r\n", "{}\N{NO-BREAK SPACE}"])
def test_a_token_is_taken_with_the_space_that_was_pasted_with_it(shared_server, padded):
    user, token = shared_server.address.user, shared_server.address.password
    assert shared_server.client_as(user, padded.format(token)).service().slots == shared_server.slots
    with pytest.raises(DeniedError):
        shared_server.client_as(user, padded.format(token[:-1])).service()


def test_a_login_takes_a_token_with_a_trailing_space(shared_server, tmp_path):
    elsewhere = {"JSIM_STATE_DIR": str(tmp_path)}
    token = shared_server.client.add_account("pasted")
    shared_server.jsim("login", shared_server.address.url, "--user", "pasted", input=f"{token} \n", env=elsewhere)
    assert "default" in shared_server.jsim("queue", "list", env=elsewhere).stdout


@pytest.mark.parametrize("encoding", ["latin-1", "ascii", "euc-jp"])
def test_text_outside_the_terminal_s_encoding_is_escaped(shared_server, encoding):
    name = "fit \N{GRINNING FACE}"
    job_id = shared_server.client.submit(["echo", name], name=name, hold=True).id
    for command in (["jobs"], ["show", job_id]):
        printed = shared_server.jsim(*command, env={"PYTHONIOENCODING": encoding}, text=False).stdout
        assert rb"fit \U0001f600" in printed
    printed = shared_server.jsim("show", job_id, "--json", env={"PYTHONIOENCODING": encoding}).stdout
    assert json.loads(printed)["name"] == name


def test_a_document_may_begin_with_a_blank_line(shared_server, tmp_path):
    program = "<Application><POSIXApplication><Executable>true</Executable>\n<Odd/></POSIXApplication></Application>"
    path = tmp_path / "job.xml"
    path.write_text(f'\n<?xml version="1.0"?><JobDefinition><JobDescription>{program}</JobDescription></JobDefinition>')
    assert "line 3: Odd" in shared_server.jsim("run", "-f", path).stderr


def test_a_deleted_current_folder_is_named(shared_server, tmp_path):
    script = 'mkdir gone && cd gone && rmdir ../gone && exec "$0" submit true'
    command = ["sh", "-c", script, BIN / "jsim"]
    done = subprocess.run(command, cwd=tmp_path, env=shared_server.environment, capture_output=True, text=True)
    assert done.stderr == "jsim: The current folder has been deleted; change to another\n"


def test_an_error_of_the_system_names_its_file_and_not_its_number(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        (tmp_path / "absent").read_text()
    assert described(caught.value) == f"{tmp_path}/absent: No such file or directory"
