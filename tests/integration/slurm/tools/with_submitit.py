"""A function, an array, two tasks, a failure, and a job that is warned of its time limit and requeues itself."""

import os
import time

import submitit


class Resumable(submitit.helpers.Checkpointable):
    """Its first run lasts until it is warned. What it has counted is kept for the second."""

    runs = 0

    def __call__(self):
        self.runs += 1
        while self.runs == 1:
            time.sleep(0.1)
        return self.runs, os.environ["SLURM_RESTART_COUNT"]


def executor(**parameters):
    made = submitit.AutoExecutor("logs")
    made.update_parameters(timeout_min=1, mem_gb=1, **parameters)
    return made


def rank():
    return submitit.JobEnvironment().global_rank


if __name__ == "__main__":
    print("cluster", executor().cluster)
    resumable = executor(slurm_signal_delay_s=50).submit(Resumable())
    squares = executor(slurm_array_parallelism=2).map_array(pow, range(4), [2] * 4)
    ranks = executor(tasks_per_node=2).submit(rank)
    failing = executor().submit(divmod, 1, 0)
    print("squares", [job.result() for job in squares])
    print("ranks", ranks.results())
    print("failure", "ZeroDivisionError" in str(failing.exception()))
    print("resumed", resumable.result())
    print("state", squares[0].watcher.get_state(squares[0].job_id, mode="force"))
