"""Where a job's output goes, if it names files for it."""

import posixpath

from jsim_provider.batch.job import Job
from jsim_provider.engine.core import Core


def output_files(core: Core, job: Job) -> tuple[str | None, str | None]:
    """The files for standard output and error, to show to people; None for a stream that jsim keeps itself.

    A path is absolute unless it is in the job's sandbox or its owner's home folder.
    """
    if job.spec.stdout is None and job.spec.stderr is None:
        return None, None
    spec = core.backends.order(job, core.system.queue(job.queue)).spec

    def path_of(name: bytes | None) -> str | None:
        if name is None:
            return None
        path = posixpath.join(spec.working_directory or b"", name)
        return path.removeprefix(b"./").decode(errors="backslashreplace")

    return path_of(spec.stdout), path_of(spec.stderr)
