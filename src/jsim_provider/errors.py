"""Refusals. The message names the cause; each interface maps the class to its own status."""

import os

_PATH_TYPES = (str, bytes, os.PathLike)  # an OSError may hold a descriptor in place of a name


class JsimError(Exception):
    """A request that could not be carried out."""


class InvalidError(JsimError):
    """The request is wrong in itself."""


class NotFoundError(JsimError):
    """The request names something that does not exist."""


class AlreadyExistsError(JsimError):
    """The request would create something a second time."""


class DeniedError(JsimError):
    """The caller may not do this."""


class RefusedError(JsimError):
    """The request is sound, but the present state or a limit forbids it."""


class UnsupportedError(JsimError):
    """The request needs something that this server does not offer."""


def described(error: Exception) -> str:
    """The error in words. One from the operating system names its file, if it has one, and not its number."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    names = [os.fsdecode(name) for name in (error.filename, error.filename2) if isinstance(name, _PATH_TYPES)]
    if not names:
        return error.strerror
    return f"{' -> '.join(names)}: {error.strerror}"
