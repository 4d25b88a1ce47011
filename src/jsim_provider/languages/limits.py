"""Bounds on the parts of a job that only a document can give, and that the server works on again and again."""

import msgspec
from msgspec.structs import replace

from jsim_provider.batch.classad import LONGEST_PATTERN
from jsim_provider.batch.expansion import longest_text
from jsim_provider.batch.spec import JobSpec
from jsim_provider.languages.errors import DocumentError

MAX_REQUIREMENTS_BYTES = 64 << 10
MAX_ANCHORS = 1000


def check_limits(spec: JobSpec) -> None:
    """Raise DocumentError if the job, or any job of its sweep, is past one of these bounds."""
    if len(spec.anchors) > MAX_ANCHORS:
        raise DocumentError(f"more than {MAX_ANCHORS:,} elements have a filesystemName")
    wanted = spec.requirements
    if wanted is None:
        return
    if len(msgspec.json.encode(replace(wanted, volumes=()))) > MAX_REQUIREMENTS_BYTES:
        raise DocumentError(f"what the job requires of a host takes more than {MAX_REQUIREMENTS_BYTES >> 10} KiB")
    patterns = (*wanted.candidate_hosts, wanted.operating_system, wanted.operating_system_version, wanted.architecture)
    lengths = [len(pattern or "") for pattern in patterns]
    if spec.sweep:
        for index, swept in enumerate(spec.sweep.places):
            if swept.path[0] == "requirements":
                lengths.append(longest_text(spec.sweep, index))
    if max(lengths) > LONGEST_PATTERN:
        raise DocumentError(f"the name of a host or of its system may have at most {LONGEST_PATTERN} characters")
