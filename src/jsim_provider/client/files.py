"""Uploads and downloads, which take plain HTTP beside CIM-XML."""

import http.client
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO
from urllib.parse import quote

import msgspec

from jsim_provider.batch.transfers import KeptFile
from jsim_provider.client.connection import Connection, UnreachableError
from jsim_provider.client.jobs import Files, Moved
from jsim_provider.errors import DeniedError, InvalidError, JsimError, NotFoundError, RefusedError
from jsim_provider.staging.places import Places, explained, make_runnable, open_regular, receiving

_ERRORS = {400: InvalidError, 401: DeniedError, 403: DeniedError, 404: NotFoundError, 429: DeniedError}
_PIECE_BYTES = 1 << 20


def _path(*segments: str) -> str:
    return "/files/" + "/".join(quote(each, safe="", errors="surrogateescape") for each in segments)


class FileConnection(Connection):
    def _request(
        self, method: str, path: str, body: Iterator[bytes] | None = None, size: int = 0
    ) -> http.client.HTTPResponse:
        headers: dict[str, Any] = {"Authorization": self._authorization, "Content-Length": size}
        with self._reaching():
            self._ensure_open()
            self._http.request(method, path, body, headers)
            response = self._http.getresponse()
            if response.status >= 300:
                raise _ERRORS.get(response.status, RefusedError)(response.read().decode(errors="replace").strip()[:500])
        return response

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | http.client.HTTPException):
                raise UnreachableError(f"The server at {self.address.url} did not answer: {error}") from error
            raise

    @contextmanager
    def uploaded(self, files: Files, moved: Moved) -> Iterator[str]:
        """The name of an upload that holds these files. What no submission has taken is then discarded."""
        upload = secrets.token_hex(16)
        try:
            for name, source in files.items():
                try:
                    file = open_regular(os.fsdecode(source))
                except (OSError, InvalidError) as error:
                    raise InvalidError(f"{os.fsdecode(source)}: {explained(error)}") from None
                with file:
                    status = os.fstat(file.fileno())
                    path = _path("uploads", upload, name) + "?executable=true" * bool(status.st_mode & 0o100)
                    self._request("PUT", path, _pieces(file, status.st_size, moved), status.st_size).read()
            yield upload
        finally:
            with suppress(JsimError):
                self._request("DELETE", _path("uploads", upload)).read()
            self.close()

    def listing(self, job_id: str) -> list[KeptFile]:
        return msgspec.convert(json.load(self._request("GET", _path("jobs", job_id))), list[KeptFile])

    def save(self, job_id: str, file: KeptFile, folder: str, moved: Moved) -> str:
        path = os.path.normpath(os.path.join(folder, file.save_as))
        try:
            with receiving(Places(folder, None, {}).path(file.save_as), file.creation) as draft:
                self._download(job_id, file.name, draft, moved)
                if file.is_executable:
                    make_runnable(draft.fileno())
        except (OSError, InvalidError) as error:
            raise RefusedError(f"{path}: {explained(error)}") from None
        return path

    def _download(self, job_id: str, name: str, file: BinaryIO, moved: Moved) -> None:
        response = self._request("GET", _path("jobs", job_id, name))
        while response.length:
            with self._reaching():
                if not (piece := response.read(_PIECE_BYTES)):
                    raise http.client.IncompleteRead(b"", response.length)
            file.write(piece)
            moved(len(piece))
        response.close()


def _pieces(file: BinaryIO, left: int, moved: Moved) -> Iterator[bytes]:
    while left:
        if not (piece := file.read(min(left, _PIECE_BYTES))):
            raise RefusedError("A file shrank while it was uploaded")
        left -= len(piece)
        yield piece
        moved(len(piece))
