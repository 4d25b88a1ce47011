"""The text of a mail about a job or an array."""

import socket
from datetime import UTC, datetime
from email.message import EmailMessage
from email.utils import format_datetime

from jsim_provider.batch.job import FINISHED, Job, State, array_name
from jsim_provider.batch.mail import SHARES_OF_LIMIT, is_for_whole_array
from jsim_provider.batch.names import base_name
from jsim_provider.batch.reasons import ending_of, ending_of_attempt
from jsim_provider.formats.printable import printable
from jsim_provider.formats.units import format_duration

_NEWS = {
    "begin": "began",
    "requeue": "is to run again",
    "time_limit": "reached its time limit",
    "invalid_depend": "waited for a job in vain",
    **{event: f"has used {share:.0%} of its time limit" for event, share in SHARES_OF_LIMIT.items()},
}
_ENDINGS = {State.SUCCEEDED: "succeeded", State.FAILED: "failed", State.CANCELLED: "was cancelled"}
_LONGEST_NAME = 200


def letter_about(job: Job, event: str, key: str, now: float) -> str:
    """A whole message, for sendmail to add the sender to. The key, which no other letter has, makes its ID."""
    news, facts = _news_and_facts(job, event, now)
    message = EmailMessage()
    message["To"] = ", ".join(job.submission.spec.mail_to)
    message["Subject"] = printable(f"[jsim] {_subject(job)} {news}")
    message["Date"] = format_datetime(datetime.fromtimestamp(now, UTC))
    message["Message-ID"] = f"<{key}@jsim.invalid>"
    message["Auto-Submitted"] = "auto-generated"  # so that nobody's absence notice answers it
    facts = {"Server": socket.gethostname(), "Owner": job.owner, "Queue": job.queue, **facts}
    lines = (printable(f"{label}: {value}") for label, value in facts.items())
    message.set_content("\n".join(lines), cte="quoted-printable")
    return message.as_string()


def _subject(job: Job) -> str:
    whole = job.submission
    if is_for_whole_array(whole.spec):
        return f"Array {array_name(whole.id)} ({_plain(base_name(whole.spec))})"
    return f"Job {job.id} ({_plain(job.name)})"


def _plain(name: str) -> str:
    """Mail would decode a name that looks like an encoded word, line ends and all."""
    return name[:_LONGEST_NAME].replace("=?", "= ?")


def _news_and_facts(job: Job, event: str, now: float) -> tuple[str, dict[str, object]]:
    whole = job.submission
    if not is_for_whole_array(whole.spec):
        return _NEWS.get(event) or _ENDINGS[job.state], _facts_of(job, event, now)
    if event in _NEWS:
        return f"has a job that {_NEWS[event]}", {"Job": job.id, **_facts_of(job, event, now)}
    facts: dict[str, object] = {"Jobs": whole.count, "To list them": f"jsim jobs {array_name(whole.id)}"}
    if whole.failed:
        return "ended, and not all its jobs succeeded", facts
    return "succeeded", facts


def _facts_of(job: Job, event: str, now: float) -> dict[str, object]:
    facts: dict[str, object] = {}
    if job.state in FINISHED and event != "begin":
        facts["Status"] = ending_of(job)
    elif event == "requeue":
        facts["Last attempt"] = ending_of_attempt(job.outcomes[-1])
    seconds = job.run_seconds(now)
    if seconds is not None and event != "begin":
        facts["Run time"] = format_duration(round(seconds))
    return facts | {"For more": f"jsim show {job.id}"}
