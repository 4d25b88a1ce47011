"""The files that a job leaves for its client. It runs with the owner's rights."""

import os
import posixpath
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import BinaryIO
from urllib.parse import unquote

from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.transfers import StagedFile, scheme_of
from jsim_provider.errors import DeniedError, NotFoundError, RefusedError
from jsim_provider.formats.kept_files import KeptFile
from jsim_provider.host.files import JobFolders, names_below, open_regular

MAX_LISTED = 100_000


def list_files(spec: JobSpec, places: JobFolders, within: Sequence[str]) -> list[KeptFile]:
    """All that a sandbox holds, and elsewhere the files that the job names; or only those within some names."""
    listed = list(islice(_files(spec, places, [posixpath.normpath(name) for name in within or ["."]]), MAX_LISTED + 1))
    if len(listed) > MAX_LISTED:
        raise RefusedError(f"The job has more than {MAX_LISTED:,} files; ask for them by name")
    latest = {kept.name: entry for entry, kept in listed}
    chosen = {
        (kept.name, kept.save_as): kept for entry, kept in listed if entry.client_target or latest[kept.name] is entry
    }
    return sorted(chosen.values(), key=lambda each: each.name)


def open_file(spec: JobSpec, places: JobFolders, name: str) -> BinaryIO:
    name = posixpath.normpath(name)
    for file in reversed(_named(spec, places)):
        if _is_within(name, posixpath.normpath(file.name)):
            return open_regular(places.path(name, file.file_system))
    raise NotFoundError("The job has no such file")


def _is_within(name: str, top: str) -> bool:
    return top in (".", name) or name.startswith(f"{top}/")


def _named(spec: JobSpec, places: JobFolders) -> list[StagedFile]:
    """A later entry says more of a file than an earlier one."""
    streams = [StagedFile(os.fsdecode(path)) for path in (spec.stdout, spec.stderr) if path and path[:1] != b"/"]
    inputs = [file for file in spec.transfers if file.is_input and not file.targets]
    others = [file for file in spec.transfers if not file.is_input or file.targets]
    others.sort(key=lambda file: file.client_target is not None)
    return [StagedFile(".")] * bool(places.sandbox) + inputs + streams + others


def _files(spec: JobSpec, places: JobFolders, within: list[str]) -> Iterator[tuple[StagedFile, KeptFile]]:
    for file in _named(spec, places):
        top = posixpath.normpath(file.name)
        try:
            path = places.path(top, file.file_system)
        except DeniedError:
            continue
        creation = "overwrite" if file.client_target is None else file.creation
        for inner in names_below(path, skip_unreadable=True) if os.path.isdir(path) else ["."]:
            name = posixpath.normpath(f"{top}/{inner}")
            if not any(_is_within(name, each) for each in within):
                continue
            with suppress(DeniedError, OSError):
                status = os.stat(places.path(name, file.file_system))
                if stat.S_ISREG(status.st_mode):
                    is_input = file.is_input and not file.targets
                    for target in _local_names(file, top, is_folder=inner != "."):
                        save_as = posixpath.normpath(f"{target}/{inner}")
                        is_runnable = bool(status.st_mode & 0o100)
                        yield file, KeptFile(name, status.st_size, is_input, is_runnable, save_as, creation)


def _local_names(file: StagedFile, top: str, is_folder: bool) -> Iterator[str]:
    """Where the client is to save it: below its own folder, whatever the job says."""
    for uri in [uri for uri in file.targets if scheme_of(uri) == "client"] or [""]:
        inside = posixpath.basename(top) if uri.endswith("/") and not is_folder else ""
        target = posixpath.normpath(unquote(uri, errors="surrogateescape") + inside or top)
        yield top if target.startswith("/") or ".." in target.split("/") else target
