"""A job of two processes, one that fails, and one that is cancelled."""

from datetime import timedelta
from pathlib import Path

from psij import Job, JobAttributes, JobExecutor, JobSpec, JobState, ResourceSpecV1
from psij.executors.batch.slurm import SlurmExecutorConfig

config = SlurmExecutorConfig(queue_polling_interval=1, initial_queue_polling_delay=1)
executor = JobExecutor.get_instance("slurm", config=config)


def submitted(script, **settings):
    attributes = JobAttributes(duration=timedelta(minutes=5))
    job = Job(JobSpec(executable="/bin/sh", arguments=["-c", script], attributes=attributes, **settings))
    executor.submit(job)
    return job


output = Path("ranks").absolute()
pair = submitted("echo $SLURM_PROCID", launcher="srun", resources=ResourceSpecV1(process_count=2), stdout_path=output)
failing = submitted("exit 3")
endless = submitted("sleep 300")
endless.wait(target_states=[JobState.ACTIVE])
endless.cancel()
print("pair", pair.wait().state, *sorted(output.read_text().split()))
print("failing", failing.wait().state, failing.status.exit_code)
print("endless", endless.wait().state)
