"""The time zone of this process, by a name that `batch.calendar.time_zone` takes."""

import os
import re
from pathlib import Path

from jsim_provider.batch.calendar import time_zone
from jsim_provider.errors import InvalidError

_LARGEST_ZONE_FILE = 1 << 20


def host_zone_name() -> str:
    """The zone that `date` shows: that of TZ, or else of /etc/localtime."""
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    if not setting.startswith("/"):
        return zone_name_in(setting)
    path = Path(setting).resolve()
    name = str(path).partition("/zoneinfo/")[2]
    if _is_zone(name):
        return name
    return zone_name_in(_rule_in(path))


def zone_name_in(setting: str) -> str:
    """The zone that a value of TZ names, other than by a path. As to the C library, one that means nothing is UTC."""
    name = setting.removeprefix(":")
    if _is_zone(name):
        return name
    # `time_zone` refuses UTC+9, by which people mean the opposite of what it means in TZ.
    renamed = re.sub(r"^(UTC|GMT)", "LOCAL", name, flags=re.IGNORECASE)
    if _is_zone(renamed):
        return renamed
    return "UTC"


def _is_zone(name: str) -> bool:
    try:
        time_zone(name)
    except InvalidError:
        return False
    return True


def _rule_in(path: Path) -> str:
    """A zone file's last line is the POSIX rule for the times to come (RFC 8536, section 3.3)."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_ZONE_FILE)
    except OSError:
        return ""
    return content.removesuffix(b"\n").rpartition(b"\n")[2].decode(errors="replace")
