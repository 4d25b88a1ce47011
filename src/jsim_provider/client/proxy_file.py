"""The file in which a user's grid proxy lies with its key, as `grid-proxy-init` writes it."""

import os
from pathlib import Path

from jsim_provider.errors import DeniedError, InvalidError


def usual_proxy_file() -> str:
    """Where Globus's tools look for it."""
    return os.path.abspath(os.environ.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.getuid()}")


def require_own(path: str) -> None:
    """Raises InvalidError. Anyone can make a file of that name in /tmp, and would get the jobs that were sent."""
    try:
        status = os.stat(path)
        link = os.lstat(path)
    except OSError as error:
        raise InvalidError(f"The grid proxy {path}: {error.strerror}; make one with grid-proxy-init") from None
    if {status.st_uid, link.st_uid} != {os.geteuid()} or status.st_mode & 0o077:
        raise InvalidError(f"The grid proxy {path} must be your own file, and closed to others")


def require_valid(path: str) -> None:
    """Raises DeniedError if no server would take it. A refused handshake does not say why."""
    from jsim_provider.formats.proxy_certificates import checked_chain, read_certificates, require_current

    require_own(path)
    try:
        require_current(checked_chain(read_certificates(Path(path).read_bytes())))
    except InvalidError as error:
        raise DeniedError(f"The grid proxy {path} can't be used: {error}") from None
