"""With our Slurm commands first on every PATH, a Slurm queue and its jobs still use the cluster's."""

from support import program
from support.backends import group
from support.slurm_sides import Side, plain_environment, with_our_commands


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


@group("slurm")
def test_srun_in_a_slurm_queue_is_a_step_of_the_cluster_s(systems, start_server, tmp_path):
    system = systems("slurm")
    server = start_server(config=system.config)
    system.create_queue(server, "cluster")
    shell = Side(tmp_path, with_our_commands(server, plain_environment(tmp_path)))
    script = "srun -p cluster -n2 -l printenv SLURM_JOB_PARTITION | sort; echo | try srun -p cluster cat"
    assert shell.run(script).splitlines() == [
        "0: debug",
        "1: debug",
        "srun: error: A job on another host can't be given srun's input; add </dev/null",
        "exit 1",
    ]
