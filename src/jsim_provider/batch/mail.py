"""Which of a job's changes are worth a mail, and who may be sent one. The words are those of `--mail-on`."""

import re
from collections.abc import Iterator

from jsim_provider.batch.job import FINISHED, STARTED, WAITING, Job, State
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError
from jsim_provider.formats.status_codes import Code

MAX_JOBS_THAT_MAIL = 10_000  # of an array whose jobs each have mail of their own
MAX_ADDRESS_LENGTH = 254
# The events that come when a job has used so much of its wall time.
SHARES_OF_LIMIT = {"time_limit_50": 0.5, "time_limit_80": 0.8, "time_limit_90": 0.9}
_OF_ENDINGS = {Code.WALL_TIME_LIMIT: "time_limit", Code.DEPENDENCY_NEVER_MET: "invalid_depend"}
# Nothing that sendmail could take for an option, a file, a program or a route.
_ADDRESS = re.compile(r"\w[\w.+=-]*(@\w[\w.-]*)?", re.ASCII)


def check_address(address: str) -> None:
    """Refuse anything but a plain address or the name of a local account."""
    if len(address) > MAX_ADDRESS_LENGTH or not _ADDRESS.fullmatch(address):
        raise InvalidError(f"{address[:80]!r} is not a mail address, such as ann@example.org", field="mail_to")


def check_mail(spec: JobSpec) -> None:
    """Refuse a wish for mail that can't be followed."""
    if not spec.mail_to:
        raise InvalidError("Mail needs an address to go to", field="mail_to")
    for address in spec.mail_to:
        check_address(address)
    if spec.array and not is_for_whole_array(spec) and len(spec.array.indexes) > MAX_JOBS_THAT_MAIL:
        cause = f"An array may have mail for each job only up to {MAX_JOBS_THAT_MAIL:,} jobs"
        raise InvalidError(cause, field="mail_events")


def wanted_events(spec: JobSpec) -> frozenset[str]:
    """The end, unless it names others."""
    return frozenset(spec.mail_events) - {"array_tasks"} or frozenset({"end"})


def is_for_whole_array(spec: JobSpec) -> bool:
    """Whether each event is told once for all the jobs, and the end is that of the last."""
    return spec.array is not None and "array_tasks" not in spec.mail_events


def events_of(before: Job | None, after: Job) -> Iterator[str]:
    """What this change is to the job. Begin comes with every change of a running job, so the caller must note it."""
    if after.running_since is not None:
        yield "begin"
    if before and before.state in STARTED and after.state in WAITING and len(after.outcomes) > len(before.outcomes):
        yield "requeue"
    if after.state not in FINISHED or (before and before.state in FINISHED):
        return
    if before and before.running_since is None and before.state in STARTED and _ran(after):
        yield "begin"  # all between two reports from another system
    if after.cause and after.cause.code in _OF_ENDINGS:
        yield _OF_ENDINGS[after.cause.code]
    if after.state is not State.SUCCEEDED:
        yield "fail"
    yield "end"


def _ran(job: Job) -> bool:
    return bool(job.outcomes) and (job.outcomes[-1].exit_code, job.outcomes[-1].signal) != (None, None)
