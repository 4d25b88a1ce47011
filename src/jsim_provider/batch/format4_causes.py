"""Reading the causes of store format 4, which were sentences. They are in stores, and in the records of older runners.

The sentences here are that format's, and do not follow later changes of wording.
"""

import re

from jsim_provider.batch.causes import Cause
from jsim_provider.formats.status_codes import Code

# The first that matches counts. Unnamed groups are the public part.
_PATTERNS = [
    (Code.DELIVERED_LATER, r"Its files were delivered by a later stage-out\. Before that: (?P<earlier>.*)"),
    (Code.STAGE_OUT_FAILED, r"(?:(?P<earlier>.*?)\. )??Stage-out failed: (?P<private>.*)"),
    (Code.START_FAILED, r"Could not start: (?P<private>.*)"),
    (Code.STAGE_IN_FAILED, r"Stage-in failed: (?P<private>.*)"),
    (Code.FILES_NOT_RETURNED, r"Its files could not be brought back: (?P<private>.*)"),
    (Code.RESTORE_FAILED, r"It crashed, and checkpoint (\d+) could not be restored: (?P<private>.*)"),
    (Code.RUN_SKIPPED, r"The run of (.*?) was skipped, as (.*?)(?:: (?P<private>.*))?"),
    (Code.ABANDONED, r"(?P<earlier>.*) while (out of reach|its backend was missing), so it may still be running"),
    (Code.CANCELLED_IN_BACKEND, r"(?P<earlier>(?:Cancelled|Killed|Deleted) by (?!signal )\S+) on (.*)"),
    (Code.CRASHED, r"Killed by signal (\w+)( before its first checkpoint.*|, with no restart left.*)"),
    (Code.SIGNAL, r"Killed by signal (\w+)"),
    (Code.EXIT_CODE, r"Exited with code (\d+)"),
    (Code.CANCELLED, r"Cancelled by (.*)"),
    (Code.KILLED, r"Killed by (.*)"),
    (Code.DELETED, r"Deleted by (.*)"),
    (Code.NOT_SAVED, r"It could not be saved"),
    (Code.WALL_TIME_LIMIT, r"Exceeded its wall time limit of (.*)"),
    (Code.CPU_TIME_LIMIT, r"Exceeded its CPU time limit of (.*)"),
    (Code.MEMORY_LIMIT, r"Exceeded its memory limit of (.*)"),
    (Code.OUTPUT_LIMIT, r"Exceeded the output limit of (.*) \((.*)\)"),
    (Code.DEADLINE, r"Its deadline passed"),
    (Code.DEPENDENCY_NEVER_MET, r"Its dependency can never be met: (.*)"),
    (Code.RESULT_UNKNOWN, r"Its result is unknown, because (.*)"),
]
_COMPILED = [(code, re.compile(pattern, re.DOTALL)) for code, pattern in _PATTERNS]


def cause_from_sentence(sentence: str) -> Cause:
    """A cause that reads as the sentence did. One that matches no pattern came from a backend."""
    for code, pattern in _COMPILED:
        match = pattern.fullmatch(sentence)
        if match:
            return _cause_from_match(code, match)
    # In that format, what followed the first colon was private.
    public, _, private = sentence.partition(": ")
    return Cause(Code.ENDED_BY_BACKEND, (public,), private or None)


def _cause_from_match(code: Code, match: re.Match[str]) -> Cause:
    named_groups = match.re.groupindex.values()
    public = tuple(match[group] for group in range(1, match.re.groups + 1) if group not in named_groups)
    parts = match.groupdict()
    earlier = None
    if parts.get("earlier"):
        earlier = cause_from_sentence(parts["earlier"])
    return Cause(code, public, parts.get("private"), earlier)
