"""The files that a job leaves for its client. It runs with the owner's rights."""

import os
import posixpath
import stat
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import BinaryIO
from urllib.parse import unquote

from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.transfers import StagedFile, scheme_of
from jsim_provider.errors import DeniedError, NotFoundError, RefusedError
from jsim_provider.formats.kept_files import KeptFile
from jsim_provider.host.files import JobFolders, names_below, open_regular

MAX_LISTED = 100_000


def list_files(spec: JobSpec, folders: JobFolders, within: Sequence[str]) -> list[KeptFile]:
    """All that a sandbox holds, and elsewhere the files that the job names; or only those within some names."""
    tops = [posixpath.normpath(name) for name in within or ["."]]
    listed = list(islice(_files(spec, folders, tops), MAX_LISTED + 1))
    if len(listed) > MAX_LISTED:
        raise RefusedError(f"The job has more than {MAX_LISTED:,} files; ask for them by name")
    latest = {kept.name: entry for entry, kept in listed}
    chosen = {}
    for entry, kept in listed:
        if entry.client_target or latest[kept.name] is entry:
            chosen[kept.name, kept.save_as] = kept
    return sorted(chosen.values(), key=lambda each: each.name)


def open_file(spec: JobSpec, folders: JobFolders, name: str) -> BinaryIO:
    """Open one of the files that `list_files` gives. Raises NotFoundError for a name that is not the job's."""
    name = posixpath.normpath(name)
    for file in reversed(_named(spec, folders)):
        if _is_within(name, posixpath.normpath(file.name)):
            return open_regular(folders.path(name, file.file_system))
    raise NotFoundError("The job has no such file")


def _is_within(name: str, top: str) -> bool:
    return top in (".", name) or name.startswith(f"{top}/")


def _named(spec: JobSpec, folders: JobFolders) -> list[StagedFile]:
    """A later entry says more of a file than an earlier one."""
    streams = [StagedFile(os.fsdecode(path)) for path in (spec.stdout, spec.stderr) if path and path[:1] != b"/"]
    inputs = [file for file in spec.transfers if file.is_input and not file.targets]
    others = [file for file in spec.transfers if not file.is_input or file.targets]
    others.sort(key=lambda file: file.client_target is not None)
    named = inputs + streams + others
    if folders.sandbox:
        named.insert(0, StagedFile("."))
    return named


def _files(spec: JobSpec, folders: JobFolders, within: list[str]) -> Iterator[tuple[StagedFile, KeptFile]]:
    for file in _named(spec, folders):
        top = posixpath.normpath(file.name)
        try:
            path = folders.path(top, file.file_system)
        except DeniedError:
            continue
        members: Iterable[str] = ["."]
        if os.path.isdir(path):
            members = names_below(path, skip_unreadable=True)
        for inner in members:
            name = posixpath.normpath(f"{top}/{inner}")
            if not any(_is_within(name, each) for each in within):
                continue
            try:
                status = os.stat(folders.path(name, file.file_system))
            except (DeniedError, OSError):
                continue
            if not stat.S_ISREG(status.st_mode):
                continue
            for target in _local_names(file, top, is_folder=inner != "."):
                yield file, _kept(file, name, status, save_as=posixpath.normpath(f"{target}/{inner}"))


def _kept(file: StagedFile, name: str, status: os.stat_result, *, save_as: str) -> KeptFile:
    creation = file.creation
    if file.client_target is None:
        creation = "overwrite"
    return KeptFile(
        name,
        size=status.st_size,
        is_input=file.is_input and not file.targets,
        is_executable=bool(status.st_mode & stat.S_IXUSR),
        save_as=save_as,
        creation=creation,
    )


def _local_names(file: StagedFile, top: str, is_folder: bool) -> Iterator[str]:
    """Where the client is to save it: below its own folder, whatever the job says."""
    client_uris = [uri for uri in file.targets if scheme_of(uri) == "client"]
    for uri in client_uris or [""]:
        target = unquote(uri, errors="surrogateescape")
        if uri.endswith("/") and not is_folder:
            target += posixpath.basename(top)
        target = posixpath.normpath(target or top)
        if target.startswith("/") or ".." in target.split("/"):
            target = top
        yield target
