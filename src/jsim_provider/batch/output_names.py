"""Placeholders in the names of a job's output files, such as `run-${JSIM_JOB_ID}.out`."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from jsim_provider.batch import lines
from jsim_provider.batch.features import has_sandbox
from jsim_provider.batch.job import Job
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError

# Only where the job runs is its host known for sure, so this one is left for the backend.
HOST_PLACEHOLDER = b"${JSIM_HOST}"
_PLACEHOLDER = re.compile(
    rb"\$\{JSIM_(JOB_ID|FIRST_JOB_ID|ARRAY_INDEX|ARRAY_INDEX_DIGIT|EARLIER_ATTEMPTS|JOB_NAME|OWNER)(?::([0-9]{1,2}))?\}"
)
_DIFFERS_BY_JOB = re.compile(rb"\$\{JSIM_(JOB_ID|ARRAY_INDEX)(:[0-9]{1,2})?\}")


def short_host_name(name: str) -> bytes:
    """Without its domain, as Slurm has it in a file's name and in variables."""
    return name.partition(".")[0].encode()


class Placeholder(NamedTuple):
    """One in a file's name. A width, as in `${JSIM_ARRAY_INDEX:4}`, pads with zeros."""

    name: bytes
    width: int

    def value_for(self, job: Job) -> bytes:
        """What takes its place."""
        values = {
            b"JOB_ID": job.id,
            b"FIRST_JOB_ID": job.submission.id,
            b"ARRAY_INDEX": job.array_index or 0,
            b"ARRAY_INDEX_DIGIT": (job.array_index or 0) % 10,
            b"EARLIER_ATTEMPTS": max(job.attempt - 1, 0),
            b"JOB_NAME": job.name.removesuffix(f"[{job.array_index}]"),
            b"OWNER": job.owner,
        }
        return str(values[self.name]).zfill(self.width).encode()


def parts_of(name: bytes, job: Job, *, kept: Collection[bytes] = ()) -> Iterator[bytes | Placeholder]:
    """A file's name for this job, in parts. Each placeholder is filled, unless its name is among those `kept`."""
    end = 0
    for found in _PLACEHOLDER.finditer(name):
        yield name[end : found.start()]
        end = found.end()
        placeholder = Placeholder(found[1], int(found[2] or 0))
        if placeholder.name in kept:
            yield placeholder
        else:
            yield placeholder.value_for(job)
    yield name[end:]


def with_output_names(spec: JobSpec, job: Job) -> JobSpec:
    """The spec with the names of this job's own files."""
    if spec.stdin is None and spec.stdout is None and spec.stderr is None:
        return spec

    def filled(name: bytes | None) -> bytes | None:
        return name and b"".join(part for part in parts_of(name, job) if isinstance(part, bytes))

    appends = spec.append_output or _continues_files(spec, job)
    return replace(
        spec, stdin=filled(spec.stdin), stdout=filled(spec.stdout), stderr=filled(spec.stderr), append_output=appends
    )


def _continues_files(spec: JobSpec, job: Job) -> bool:
    """A retry adds to what the attempts before it wrote, unless the script says how to open its files."""
    if spec.slurm and "open-mode" in dict(spec.slurm.options):
        return False
    first_attempt = 1
    if job.revision:
        first_attempt += job.revision.attempts_before_rerun
    return job.attempt > first_attempt


def check_array_files(spec: JobSpec) -> None:
    """Refuse an array whose jobs would empty one another's output files. It takes a microsecond or two for each line.

    A Slurm script may do that, as it may under Slurm, and a job document may be a sweep or name a sandbox's files.
    """
    if spec.array is None or spec.slurm or spec.sweep or spec.anchors:
        return
    for field, template in (("stdout", spec.stdout), ("stderr", spec.stderr)):
        if not template:
            continue
        names = [template] * min(len(spec.array.indexes), 2)
        if spec.lines:
            names = [lines.filled(template, spec.lines.at(index), index) for index in spec.array.indexes]
            _check_filled(template, names, field)
        if not _may_be_alike(template, spec):
            _check_distinct(names, field)


def _check_filled(template: bytes, names: list[bytes], field: str) -> None:
    if not all(names):
        raise InvalidError(f"For one of the lines, the file's name {_shown(template)} is empty", field=field)
    if b"\0".join(names).count(b"${JSIM_") > template.count(b"${JSIM_") * len(names):
        raise InvalidError("A line that holds ${JSIM_ can't be part of an output file's name", field=field)


def _may_be_alike(template: bytes, spec: JobSpec) -> bool:
    """Whether jobs that have the same name for a stream's file do each other no harm."""
    if template.startswith(b"/dev/") and not template.startswith(b"/dev/shm/"):
        return True
    if has_sandbox(spec) and not template.startswith(b"/"):
        return True
    return spec.append_output or _DIFFERS_BY_JOB.search(template) is not None


def _check_distinct(names: list[bytes], field: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InvalidError(
                f"Several jobs of the array would write to {_shown(name)}, and each would empty it; "
                "put ${JSIM_ARRAY_INDEX} into the name",
                field=field,
            )
        seen.add(name)


def _shown(name: bytes) -> str:
    return repr(name[:200].decode(errors="replace"))
