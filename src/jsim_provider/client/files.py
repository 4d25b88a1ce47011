"""Uploads and downloads, which take plain HTTP beside CIM-XML."""

import json
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import BinaryIO
from urllib.parse import quote, urlencode

import msgspec

from jsim_provider.client.records import Files, Moved
from jsim_provider.client.transport import HttpSession
from jsim_provider.errors import InvalidError, JsimError, RefusedError
from jsim_provider.formats.kept_files import KeptFile
from jsim_provider.host.files import JobFolders, explained, make_runnable, open_regular, receiving

_LONGEST_QUERY = 8000  # that proxies let through


def _path(*segments: str) -> str:
    return "/files/" + "/".join(quote(each, safe="", errors="surrogateescape") for each in segments)


@contextmanager
def uploaded(session: HttpSession, files: Files, moved: Moved) -> Iterator[str]:
    """The name of an upload that holds these files. What no submission has taken is then discarded."""
    upload = os.urandom(16).hex()
    try:
        for name, source in files.items():
            try:
                file = open_regular(os.fsdecode(source))
            except (OSError, InvalidError) as error:
                raise InvalidError(f"{os.fsdecode(source)}: {explained(error)}") from None
            with file:
                status = os.fstat(file.fileno())
                path = _path("uploads", upload, name)
                if status.st_mode & stat.S_IXUSR:
                    path += "?executable=true"
                read = partial(_read, file, status.st_size, moved)
                session.upload(path, read, status.st_size).accepted().read()
        yield upload
    finally:
        with suppress(JsimError):
            session.request("DELETE", _path("uploads", upload)).read()


def listing(session: HttpSession, job_id: str, names: Sequence[str]) -> list[KeptFile]:
    """At least the files within these names."""
    query = urlencode({"within": names}, doseq=True, errors="surrogateescape")
    path = _path("jobs", job_id)
    if 0 < len(query) < _LONGEST_QUERY:
        path += f"?{query}"
    return msgspec.convert(json.loads(session.request("GET", path).accepted().read()), list[KeptFile])


def archive_of(session: HttpSession, job_id: str) -> Iterator[bytes]:
    """The pieces of a tar archive of the job's sandbox."""
    return session.request("GET", _path("jobs", job_id) + "?archive=true").accepted().pieces()


def checkpoint_of(session: HttpSession, job_id: str) -> Iterator[bytes]:
    """The pieces of the state that a job left as it departed for another site."""
    return session.request("GET", _path("jobs", job_id) + "?checkpoint=true").accepted().pieces()


def save(session: HttpSession, job_id: str, file: KeptFile, folder: str, moved: Moved) -> str:
    """Download one of a job's files into a folder, whole or not at all. Gives its path."""
    path = os.path.normpath(os.path.join(folder, file.save_as))
    try:
        with (
            receiving(JobFolders(folder, None, {}).path(file.save_as), file.creation) as draft,
            closing(session.request("GET", _path("jobs", job_id, file.name)).accepted()) as response,
        ):
            for piece in response.pieces():
                draft.write(piece)
                moved(len(piece))
            if file.is_executable:
                make_runnable(draft.fileno())
    except (OSError, InvalidError) as error:
        raise RefusedError(f"{path}: {explained(error)}") from None
    return path


def _read(file: BinaryIO, size: int, moved: Moved, most: int) -> bytes:
    """The next piece of the `size` bytes that were announced."""
    wanted = min(most, size - file.tell())
    piece = file.read(wanted)
    if wanted and not piece:
        raise RefusedError("A file shrank while it was uploaded")
    moved(len(piece))
    return piece
