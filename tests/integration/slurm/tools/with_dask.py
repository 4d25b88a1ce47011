"""Two workers of a SLURMCluster sum squares, and their jobs end when the cluster closes."""

import os

from dask_jobqueue import SLURMCluster
from distributed import Client

if __name__ == "__main__":
    loopback = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    on_loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with (
        SLURMCluster(
            cores=1, memory="1GB", walltime="00:05:00", scheduler_options=loopback, worker_extra_args=on_loopback
        ) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=2)
        client.wait_for_workers(2, timeout=120)
        print("sum", client.submit(sum, client.map(lambda number: number**2, range(100))).result())
        print("jobs", *sorted(client.run(lambda: os.environ["SLURM_JOB_ID"]).values()))
