"""The files that a job leaves for its client. It runs with the owner's rights."""

import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.transfers import KeptFile, StagedFile
from jsim_provider.errors import DeniedError, NotFoundError, RefusedError
from jsim_provider.staging.places import Places, names_below, open_regular

MAX_LISTED = 100_000


def list_files(spec: JobSpec, places: Places) -> list[KeptFile]:
    """All that a sandbox holds, and elsewhere the files that the job names."""
    found = {each.name: each for each in islice(_files(spec, places), MAX_LISTED + 1)}
    if len(found) > MAX_LISTED:
        raise RefusedError(f"The job has more than {MAX_LISTED:,} files; ask for them by name")
    return sorted(found.values(), key=lambda each: each.name)


def open_file(spec: JobSpec, places: Places, name: str) -> BinaryIO:
    name = posixpath.normpath(name)
    for file in reversed(_named(spec, places)):
        if _is_within(name, posixpath.normpath(file.name)):
            return open_regular(places.path(name, file.file_system))
    raise NotFoundError("The job has no such file")


def _is_within(name: str, top: str) -> bool:
    return top in (".", name) or name.startswith(f"{top}/")


def _named(spec: JobSpec, places: Places) -> list[StagedFile]:
    """A later entry says more of a file than an earlier one."""
    streams = [StagedFile(os.fsdecode(path)) for path in (spec.stdout, spec.stderr) if path and path[:1] != b"/"]
    inputs = [file for file in spec.transfers if file.is_input and not file.targets]
    others = [file for file in spec.transfers if not file.is_input or file.targets]
    others.sort(key=lambda file: file.client_target is not None)
    return [StagedFile(".")] * bool(places.sandbox) + inputs + streams + others


def _files(spec: JobSpec, places: Places) -> Iterator[KeptFile]:
    for file in _named(spec, places):
        top = posixpath.normpath(file.name)
        try:
            path = places.path(top, file.file_system)
        except DeniedError:
            continue
        target = posixpath.normpath(file.client_target or top)
        if target.startswith("/") or ".." in target.split("/"):
            target = top
        creation = "overwrite" if file.client_target is None else file.creation
        for inner in names_below(path) if os.path.isdir(path) else ["."]:
            name, save_as = (posixpath.normpath(f"{folder}/{inner}") for folder in (top, target))
            with suppress(DeniedError, OSError):
                status = os.stat(places.path(name, file.file_system))
                if stat.S_ISREG(status.st_mode):
                    is_input = file.is_input and not file.targets
                    yield KeptFile(name, status.st_size, is_input, bool(status.st_mode & 0o100), save_as, creation)
