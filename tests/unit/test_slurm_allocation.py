"""What a job that was not written for Slurm asks of it."""

from msgspec.structs import replace

from jsim_provider.backends.slurm.options import allocation_options
from jsim_provider.batch.requirements import Requirements
from jsim_provider.batch.spec import JobSpec


def test_a_job_s_totals_are_divided_among_its_hosts():
    spec = JobSpec(executable=b"true", cpus=4, memory_bytes=600 << 20, resources=(("gpu", 2),))
    spec = replace(spec, requirements=Requirements(host_count=2))
    asked = {"nodes": "2", "ntasks": "2", "cpus-per-task": "2", "mem": "300M", "gres": "gpu:1"}
    assert allocation_options(spec) == asked
