"""For clusters whose listings don't show where a job starts: the attempt's folder, carried in the job's name."""

import re
from pathlib import Path

_NAME = re.compile(r"jsim-[\w.-]*\+(?P<part>\w+)\+(?P<attempt>[\d.]+)")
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
