"""Output that comes from another system leaves the reserve of the server's disk alone."""

import pytest

from support import eventually
from support.backends import NAMES, OwnersServer, group

QUEUE = "reserve"


@pytest.mark.parametrize("name", [pytest.param(name, marks=group(name)) for name in NAMES])
def test_output_waits_for_room_unless_its_job_is_cancelled(name, systems, tmp_path_factory):
    system = systems(name)
    config = f'{system.config}\n[jobs]\ngrace = "1s"\n'
    server = OwnersServer(tmp_path_factory.mktemp("reserve") / "state", system.account, config=config)

    def restart(reserve):
        server.stop()
        server.folder.config.write_text(f'{config}disk_reserve = "{reserve}"')
        server.start()

    try:
        with server.start().as_administrator():
            system.create_queue(server, QUEUE)
        kept, cancelled = (server.shell("echo words", queue=QUEUE, hold=True) for _ in range(2))
        restart("100000T")
        for job in (kept, cancelled):
            server.client.release(job)
        for job in (kept, cancelled):
            eventually(lambda job=job: "server's disk" in server.client.job(job).status)
        server.client.cancel(cancelled)
        ended = server.finished(cancelled)
        assert ended.state == "cancelled"
        assert "The end of its output is missing" in ended.status
        restart("0")
        assert server.finished(kept).status == "Completed"
        assert server.client.output(kept) == b"words\n"
    finally:
        server.close()
