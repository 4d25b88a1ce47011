"""For clusters whose listings don't show where a job starts: its folder in the spool, carried in the job's name."""

import re
from pathlib import Path

_NAME = re.compile(r"jsim-[\w.-]*\+(?P<part>\w+)\+(?P<attempt>[\w.-]+)")
_MAX_NAME_LENGTH = 100


def name_in_cluster(job_name: str, folder: Path) -> str:
    """The job's own name, in characters that any cluster takes, and then the last two steps to the folder."""
    plain = re.sub(r"[^\w.-]", "_", job_name[:_MAX_NAME_LENGTH], flags=re.ASCII)
    return f"jsim-{plain}+{folder.parent.name}+{folder.name}"


def folder_in_name(name: str) -> str | None:
    """Those two steps, or None for a job that is not jsim's."""
    match = _NAME.fullmatch(name)
    if match is None:
        return None
    return f"{match['part']}/{match['attempt']}"
