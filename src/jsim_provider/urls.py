"""Where secrets may be sent."""

import ipaddress
from urllib.parse import urlsplit


def is_confidential(url: str) -> bool:
    """Whether what is sent there can't be read on the way."""
    parts = urlsplit(url)
    try:
        return parts.scheme == "https" or ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return parts.hostname == "localhost"
