"""Where secrets may be sent."""

import ipaddress
from urllib.parse import urlsplit


def is_confidential(url: str) -> bool:
    """Whether what is sent there can't be read on the way."""
    return urlsplit(url).scheme == "https" or is_loopback(url)


def is_loopback(url: str) -> bool:
    """Whether it leads to whichever host it is used on."""
    parts = urlsplit(url)
    try:
        return ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return parts.hostname == "localhost"
