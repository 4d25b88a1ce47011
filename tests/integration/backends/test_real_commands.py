"""With our Slurm commands first on every PATH, a Slurm queue and its jobs still use the cluster's."""

from support import program
from support.backends import group
from support.slurm_sides import with_our_commands


@group("slurm")
def test_neither_the_server_nor_its_jobs_call_our_commands(systems, start_server):
    system = systems("slurm")
    server = start_server(config=system.config)
    server.environment = with_our_commands(server, server.environment)
    server.stop()
    system.create_queue(server.start(), "cluster")

    path = server.environment["PATH"]
    script = "command -v srun; echo $SLURM_JOB_PARTITION"
    job = server.finished(server.shell(script, queue="cluster", environment={"PATH": path}))
    assert server.client.output(job).decode().split() == [program("srun"), "debug"]
    assert len(server.client.jobs()) == 1
