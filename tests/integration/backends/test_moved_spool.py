"""A job that runs on a cluster follows its spool folder when the state folder is moved."""

from contextlib import closing

from support import until_exists
from support.backends import group
from support.servers import Server


@group("slurm")
def test_a_running_job_keeps_its_output_and_its_result(systems, tmp_path):
    system = systems("slurm")
    server = Server(tmp_path / "state", config=system.config.replace("spool =", "# spool =")).start()
    system.create_queue(server, "far")
    job = server.shell(f"echo up; {until_exists(tmp_path / 'go')}; echo down; exit 9", queue="far")
    server.first_output(job)
    server.client.close()
    server.stop()
    server.state.rename(tmp_path / "elsewhere")
    with closing(Server(tmp_path / "elsewhere").start()) as moved:
        assert moved.finished(moved.shell("sleep 2", queue="far")).state == "succeeded"  # outlasts file_delay
        state_meanwhile = moved.client.job(job).state
        (tmp_path / "go").touch()
        assert (state_meanwhile, moved.finished(job).exit_code) == ("running", 9)
        assert moved.client.output(job) == b"up\ndown\n"
