"""Placeholders in the names of a job's output files, such as `run-${JSIM_JOB_ID}.out`."""

import re

from msgspec.structs import replace

from jsim_provider.batch.job import Job
from jsim_provider.batch.spec import JobSpec

# Only where the job runs is its host known for sure, so this one is left for the backend.
HOST_PLACEHOLDER = b"${JSIM_HOST}"
_PLACEHOLDER = re.compile(
    rb"\$\{JSIM_(JOB_ID|FIRST_JOB_ID|ARRAY_INDEX|ARRAY_INDEX_DIGIT|EARLIER_ATTEMPTS|JOB_NAME|OWNER)(?::([0-9]{1,2}))?\}"
)


def short_host_name(name: str) -> bytes:
    """Without its domain, as Slurm has it in a file's name and in variables."""
    return name.partition(".")[0].encode()


def with_output_names(spec: JobSpec, job: Job) -> JobSpec:
    """A width, as in `${JSIM_ARRAY_INDEX:4}`, pads with zeros. A later attempt adds to what the earlier ones wrote."""
    if spec.stdin is None and spec.stdout is None and spec.stderr is None:
        return spec
    values = {
        b"JOB_ID": job.id,
        b"FIRST_JOB_ID": job.submission.id,
        b"ARRAY_INDEX": job.array_index or 0,
        b"ARRAY_INDEX_DIGIT": (job.array_index or 0) % 10,
        b"EARLIER_ATTEMPTS": max(job.attempt - 1, 0),
        b"JOB_NAME": job.name.removesuffix(f"[{job.array_index}]"),
        b"OWNER": job.owner,
    }

    def filled(name: bytes | None) -> bytes | None:
        return name and _PLACEHOLDER.sub(lambda found: str(values[found[1]]).zfill(int(found[2] or 0)).encode(), name)

    appends = spec.append_output or job.attempt > 1
    return replace(
        spec, stdin=filled(spec.stdin), stdout=filled(spec.stdout), stderr=filled(spec.stderr), append_output=appends
    )
