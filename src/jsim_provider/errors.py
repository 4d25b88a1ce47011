"""Refusals. The message names the cause; each interface maps the class to its own status."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_PATH_TYPES = (str, bytes, os.PathLike)  # an OSError may hold a descriptor in place of a name


class JsimError(Exception):
    """A request that could not be carried out.

    `field` names the setting that is at fault, if one is, in the words of whoever has the error in hand: a field of
    JobSpec, Queue or Recurrence in the engine, a property or parameter over CIM, and a keyword in the client.
    """

    field: str | None = None

    def __init__(self, *args: object, field: str | None = None) -> None:
        super().__init__(*args)
        self.field = field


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


@contextmanager
def concerning(field: str | None) -> Iterator[None]:
    """Blame this field for a refusal that names none."""
    try:
        yield
    except JsimError as error:
        error.field = error.field or field
        raise


@contextmanager
def renaming_fields(names: Mapping[str, str]) -> Iterator[None]:
    """Translate a refusal's field as it leaves a layer. One that has no name outside is dropped."""
    try:
        yield
    except JsimError as error:
        error.field = names.get(error.field or "")
        raise


def described(error: Exception) -> str:
    """The error in words. One from the operating system names its file, if it has one, and not its number."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    names = [os.fsdecode(name) for name in (error.filename, error.filename2) if isinstance(name, _PATH_TYPES)]
    if not names:
        return error.strerror
    return f"{' -> '.join(names)}: {error.strerror}"
