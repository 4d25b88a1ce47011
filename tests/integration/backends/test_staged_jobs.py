"""A job's files are staged whatever its backend."""

import pytest

from support.backends import NAMES, OwnersServer, group
from support.jsdl import run, staged


@pytest.mark.parametrize("name", [pytest.param(name, marks=group(name)) for name in NAMES])
def test_files_go_in_and_come_out(name, systems, tmp_path):
    system = systems(name)
    server = OwnersServer(tmp_path / "state", system.account, config=system.config)
    try:
        with server.start().as_administrator():
            system.create_queue(server, "staged")
        (tmp_path / "in").write_text("b\na\n")
        files = staged("copied", f"file://{tmp_path}/in"), staged("sorted", target=f"file://{tmp_path}/out")
        streams = "<Input>copied</Input><Output>sorted</Output>"
        job = run(server, "sort; cp sent kept", *files, posix=streams, inputs={"sent": tmp_path / "in"}, queue="staged")
        assert job.status == "Completed"
        assert (tmp_path / "out").read_text() == "a\nb\n"
        server.client.fetch(job.id, folder=tmp_path)
        assert (tmp_path / "kept").read_text() == "b\na\n"
        server.client.delete(job.id)
    finally:
        server.close()
