"""A block of workers, started through srun, runs apps that depend on each other."""

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider


@parsl.python_app
def square(number):
    return number**2


@parsl.python_app
def total(*numbers):
    import os

    return sum(numbers), os.environ["SLURM_JOB_ID"], os.environ["SLURM_STEP_ID"]


if __name__ == "__main__":
    provider = SlurmProvider(walltime="00:05:00", launcher=SrunLauncher(), cmd_timeout=60)
    executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
    with parsl.load(parsl.Config(executors=[executor], usage_tracking=0, strategy_period=1)):
        print("total", *total(*map(square, range(10))).result())
        print("block", *(status.state.name for status in provider.status(list(provider.resources))))
