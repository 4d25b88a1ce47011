"""Stage-in and stage-out of one job, in a process that has its owner's rights."""

import os
import posixpath
import shutil
import socket
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO, TypeVar
from urllib.parse import quote, unquote, urlsplit

from jsim_provider.batch.checkpoints import checkpointer_of
from jsim_provider.batch.transfers import StagedFile, fill_template, scheme_of, shown_uri, stored_name
from jsim_provider.errors import InvalidError, JsimError, RefusedError
from jsim_provider.formats.units import format_size
from jsim_provider.host.files import explained, make_runnable, names_below, open_regular, receiving
from jsim_provider.staging.as_owner import Transfers
from jsim_provider.staging.delivery_log import DeliveryLog
from jsim_provider.staging.remote import Remote, TransferSettings, TransientError

T = TypeVar("T")

MAX_TEMPLATE_BYTES = 64 << 20
_REPORT_SECONDS = 0.25
_COPY_BYTES = 1 << 20


class Stager:
    """Moves the files that a job declares, and reports its progress. A failure names the file that it concerns."""

    def __init__(self, job: Transfers, settings: TransferSettings, report: Callable[[str], None]) -> None:
        self._job = job
        self._spec = job.spec
        self._folders = job.folders
        self._settings = settings
        self._report = report
        # A job that goes on from a checkpoint after the host has crashed is not staged in again.
        self._bringing = partial(receiving, durable=bool(checkpointer_of(job.spec.fault_tolerance)))
        self._subject = ""
        self._reported_at = 0.0

    def stage_in(self, upload: int | None, program: str | None) -> None:
        """Bring every input and fill in the templates, stopping at the first failure.

        `upload` is the open folder of the client's files, and `program` the path that the job will run.
        """
        brought: list[StagedFile] = []
        try:
            for file in self._spec.transfers:
                if not file.is_input:
                    continue
                with self._about(file.name):
                    path = self._folders.path(file.name, file.file_system)
                    if file.content is None:
                        _in_turn(file.sources, "from", partial(self._bring, file, path=path, upload=upload))
                    else:
                        with self._bringing(path, file.creation) as draft:
                            draft.write(file.content)
                    brought.append(file)
                    if program and path == os.path.realpath(program):
                        make_runnable(path)
            self._fill_templates()
        except JsimError:
            with suppress(JsimError):
                self._delete([file for file in brought if file.delete_on_termination])
            raise

    def stage_out(self, log: DeliveryLog) -> None:
        """Every file is tried. The log lists those delivered, which a later call passes over."""
        problems = []
        for index, file in enumerate(self._spec.transfers):
            try:
                with self._about(file.name):
                    if file.targets:
                        deliver_to = partial(self._deliver, file, index=index, log=log)
                        deliver = partial(_in_turn, file.targets, "to", deliver_to)
                        log.once(str(index), deliver, appends=file.creation == "append")
            except JsimError as error:
                problems.append(str(error))
        if problems:
            raise RefusedError("; ".join(problems))
        self.tidy(delivered=True)

    def tidy(self, delivered: bool = False) -> None:
        """DeleteOnTermination, which spares a file that has yet to reach its target or the client."""
        files = self._spec.transfers
        owed = {
            (file.name, file.file_system)
            for file in files
            if file.client_target is not None or (file.targets and not delivered)
        }
        self._delete(
            [file for file in files if file.delete_on_termination and (file.name, file.file_system) not in owed]
        )

    def _delete(self, files: list[StagedFile]) -> None:
        for file in files:
            with self._about(file.name), suppress(FileNotFoundError):
                folder, name = posixpath.split(posixpath.normpath(file.name))
                path = os.path.join(self._folders.path(folder, file.file_system), name)
                if name == ".":
                    raise InvalidError("The folder that holds a job's files is never deleted")
                if os.path.isdir(path) and not os.path.islink(path):
                    shutil.rmtree(path)
                else:
                    os.unlink(path)

    @contextmanager
    def _about(self, name: str) -> Iterator[None]:
        self._subject = name
        self._progress(0, 0)
        try:
            yield
        except (JsimError, OSError) as error:
            raise RefusedError(f"{name}: {explained(error)}") from None

    def _progress(self, moved: int, total: int) -> None:
        now = time.monotonic()
        if now - self._reported_at < _REPORT_SECONDS:
            return
        self._reported_at = now
        if total:
            self._report(f"{self._subject}, {100 * moved // total}% of {format_size(total)}")
        elif moved:
            self._report(f"{self._subject}, {format_size(moved)}")
        else:
            self._report(self._subject)

    def _remote(self, uri: str, file: StagedFile) -> Remote:
        return Remote(uri, credential=file.credential, settings=self._settings, progress=self._progress)

    def _bring(self, file: StagedFile, uri: str, *, path: str, upload: int | None) -> None:
        scheme = scheme_of(uri)
        if scheme == "client":
            if upload is None:
                raise RefusedError("It was not uploaded")
            descriptor = os.open(stored_name(uri or file.name), os.O_RDONLY, dir_fd=upload)
            with open(descriptor, "rb") as source:
                self._copy(source, path, file)
        elif scheme == "file" and os.path.isdir(_local_path(uri)):
            folder = _local_path(uri)
            for name in list(names_below(folder)):
                with open_regular(os.path.join(folder, name)) as source:
                    self._copy(source, self._folders.path(f"{file.name}/{name}", file.file_system), file)
        elif scheme == "file":
            with open_regular(_local_path(uri)) as source:
                self._copy(source, path, file)
        elif scheme in ("ftp", "sftp") and urlsplit(uri).path.endswith("/"):
            raise RefusedError("It is a folder, and only a file: source may be one")  # curl would give its listing
        else:
            with self._bringing(path, file.creation) as draft:
                self._retried(partial(self._remote(uri, file).get, draft))

    def _deliver(self, file: StagedFile, uri: str, *, index: int, log: DeliveryLog) -> None:
        path = self._folders.path(file.name, file.file_system)
        if not os.path.exists(path):
            raise RefusedError("The job did not make it")
        if scheme_of(uri) == "client":
            return
        address, mark, query = uri.partition("?")
        if not os.path.isdir(path):
            if address.endswith("/"):
                address += quote(os.fsencode(posixpath.basename(file.name)))
            self._send(file, path, address + mark + query)
            return
        for name in list(names_below(path)):
            quoted = quote(os.fsencode(name))
            inner = self._folders.path(f"{file.name}/{name}", file.file_system)
            send = partial(self._send, file, inner, f"{address.rstrip('/')}/{quoted}{mark}{query}")
            log.once(f"{index}:{file.targets.index(uri)}:{quoted}", send)

    def _send(self, file: StagedFile, path: str, uri: str) -> None:
        with open_regular(path) as source:
            if scheme_of(uri) == "file":
                self._copy(source, os.path.realpath(_local_path(uri)), file, is_delivery=True)
                return
            remote = self._remote(uri, file)
            if file.creation == "dontOverwrite" and self._retried(remote.exists):
                raise RefusedError("It exists, and its CreationFlag is dontOverwrite")
            self._retried(partial(remote.put, source, file.creation))

    def _copy(self, source: BinaryIO, path: str, file: StagedFile, is_delivery: bool = False) -> None:
        status = os.fstat(source.fileno())
        receive = self._bringing
        if is_delivery:
            receive = partial(receiving, durable=True)
        with receive(path, file.creation) as draft:
            for piece in iter(partial(source.read, _COPY_BYTES), b""):
                draft.write(piece)
                self._progress(draft.tell(), status.st_size)
            if status.st_mode & stat.S_IXUSR:
                make_runnable(draft.fileno())

    def _retried(self, action: Callable[[], T]) -> T:
        for number in range(self._job.retries):
            try:
                return action()
            except TransientError as error:
                self._report(f"{self._subject}, to be tried again after: {error}")
                time.sleep(self._job.retry_delay * 2**number)
        return action()

    def _fill_templates(self) -> None:
        for template in dict.fromkeys(each.file for each in self._spec.substitutions):
            with self._about(template.name):
                path = self._folders.path(template.name, template.file_system)
                with open_regular(path) as file:
                    content = file.read(MAX_TEMPLATE_BYTES + 1)
                if len(content) > MAX_TEMPLATE_BYTES:
                    raise InvalidError(f"A TemplateFile may have at most {format_size(MAX_TEMPLATE_BYTES)}")
                with self._bringing(path) as draft:
                    draft.write(fill_template(template, content, self._spec.substitutions))


def _in_turn(uris: tuple[str, ...], direction: str, attempt: Callable[[str], None]) -> None:
    """Try each of a file's sources or targets until one works, or raise with what was wrong with each."""
    problems = []
    for uri in uris:
        try:
            return attempt(uri)
        except (JsimError, OSError, ValueError) as error:
            problems.append(f"{direction} {_other_end(uri)}: {explained(error)}")
    raise RefusedError("; ".join(problems))


def _other_end(uri: str) -> str:
    if scheme_of(uri) == "client":
        return "the client"
    return shown_uri(uri)


def _local_path(uri: str) -> str:
    path = uri[len("file:") :]
    if path.startswith("//"):
        host, slash, rest = path[2:].partition("/")
        if host.lower() not in ("", "localhost", socket.gethostname().lower()):
            raise InvalidError("It names another host; a file on this one is file:///path")
        path = slash + rest
    if not path.startswith("/"):
        raise InvalidError("Its path must be absolute")
    return unquote(path, errors="surrogateescape")
