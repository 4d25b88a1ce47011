"""Jobs and documents to and from rows. One thread at a time commits; the event loop reads what is committed."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import force_setattr, replace

from jsim_provider.batch.job import Job, State, Submission
from jsim_provider.batch.names import sweep_varies_name
from jsim_provider.batch.option_values import BLANK
from jsim_provider.batch.spec import JobSpec
from jsim_provider.store.ballast import Ballast
from jsim_provider.store.database import LOCK_WAIT_SECONDS, SQL, StoreError, connect, open_database, unreadable
from jsim_provider.store.footprint import Footprint, may_lack_space
from jsim_provider.store.names import name_rows
from jsim_provider.store.usage import UsageRow

T = TypeVar("T")
Statement = tuple[str, Sequence[Any]]  # a name in queries/, and its parameters

_JOBS_A_STATEMENT = 20_000  # SQLite parses a whole JSON list into several times its size
_FEW_ROWS = 12
_LARGE_SPEC_BYTES = 32 << 10
_job_encoder = msgspec.json.Encoder(enc_hook=lambda submission: submission.id)
_spec_decoder = msgspec.msgpack.Decoder(JobSpec)


class _Head(msgspec.Struct, array_like=True, gc=False):
    """How the record of a job begins."""

    id: int
    submission: int


_heads_decoder = msgspec.json.Decoder(_Head)


def id_in_record(record: bytes) -> int:
    """The ID of the job that a stored record describes."""
    return _heads_decoder.decode(record).id


@dataclass(slots=True)
class Transaction:
    """All that one commit is to write. The statements run last, in order."""

    submissions: dict[int, Submission] = field(default_factory=dict)
    jobs: dict[int, Job] = field(default_factory=dict)
    deleted: dict[int, Job] = field(default_factory=dict)
    usage: list[UsageRow] = field(default_factory=list)  # of attempts of those jobs
    statements: list[Statement] = field(default_factory=list)
    frees_space: bool = False  # by its statements

    def __bool__(self) -> bool:
        return bool(self.jobs or self.deleted or self.statements)

    @property
    def is_small(self) -> bool:
        """Whether it writes something, but only a few rows, and leaves no space to give back."""
        return 0 < len(self.jobs) + len(self.statements) <= _FEW_ROWS and not (self.deleted or self.frees_space)


def json_list(values: Iterable[object]) -> str:
    """One parameter for a statement that reads many values with `json_each`."""
    return _job_encoder.encode(list(values)).decode()


class Store:
    """The SQLite file, checked and migrated as it is opened. A failure to open, read or write it is a StoreError."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._environment = lru_cache(maxsize=256)(self._read_environment)
        # The latest large spec that was read, and its submission: the jobs of a long list of lines are read in turn.
        self._large: tuple[int, JobSpec] = (0, BLANK)
        self._submissions: dict[int, Submission] = {}  # of the rows being decoded
        self._job_decoder = msgspec.json.Decoder(list[Job], dec_hook=lambda _, number: self._submissions[number])
        self._unfinished: list[Job] | None = None  # read ahead, and good until the first commit
        ballast = Ballast(path.parent / "reserve")
        has_room = ballast.make_room_to_start()
        try:
            self._writer = open_database(path, read_ahead=self._read_ahead)
        except StoreError as error:
            cause = error.__cause__
            if isinstance(cause, sqlite3.Error) and (cause.sqlite_errorcode == sqlite3.SQLITE_FULL or not has_room):
                raise StoreError(f"The disk of {path} is full ({cause}). Free some space, and start again.") from cause
            raise
        self._lock_wait_seconds = LOCK_WAIT_SECONDS
        self._footprint = Footprint(path, self._writer, ballast)
        self._reader = connect(path)

    def _read_ahead(self, reader: sqlite3.Connection) -> None:
        self._reader = reader
        self._unfinished = self.unfinished_jobs()

    def close(self) -> None:
        """Call it when no commit is under way."""
        self._reader.close()
        self._writer.close()

    def commit(self, transaction: Transaction) -> None:
        """All of it is on disk on return, or else none. On a full disk it draws on the ballast."""
        self._unfinished = None
        for attempt in count(1):
            try:
                self._wait_for_lock(LOCK_WAIT_SECONDS)
                self._commit_once(transaction)
                break
            except sqlite3.Error as error:
                if not (may_lack_space(error) and self._footprint.make_room(failures=attempt)):
                    raise StoreError(f"The store can't be written: {error}") from error
            except MemoryError:
                raise StoreError("The store can't be written: the server is out of memory") from None
        self._footprint.committed(has_deleted=bool(transaction.deleted) or transaction.frees_space)

    def commit_at_once(self, transaction: Transaction) -> bool:
        """As `commit` for a small transaction, if that needs no wait but for the disk. If False, nothing is written."""
        if self._footprint.is_due:
            return False
        self._unfinished = None
        try:
            self._wait_for_lock(0)
            self._commit_once(transaction)
        except Exception:  # `commit` deals with it
            return False
        return True

    def _wait_for_lock(self, seconds: int) -> None:
        """From now on, while another process writes to the store."""
        if seconds != self._lock_wait_seconds:
            self._writer.execute(f"PRAGMA busy_timeout = {seconds * 1000}").fetchall()
            self._lock_wait_seconds = seconds

    def _commit_once(self, transaction: Transaction) -> None:
        try:
            self._writer.execute("BEGIN IMMEDIATE")
            self._write(transaction)
            self._writer.execute("COMMIT")
        finally:
            self._writer.rollback()  # does nothing after a commit

    def _write(self, transaction: Transaction) -> None:
        execute = self._writer.execute
        for submission in transaction.submissions.values():
            self._write_submission(submission)
        jobs = transaction.jobs.values()
        if jobs:
            self._write_rows("put_jobs", iter(jobs))
            self._write_swept_names(jobs)
            self._write_rows("put_usage", iter(transaction.usage))
            # A rerun may have taken the last failure of an array away.
            for submission in {job.submission for job in jobs if job.submission.failed or job.revision}:
                execute(SQL["set_failed"], (submission.failed, submission.id))
        deleted = transaction.deleted
        if deleted:
            execute(SQL["delete_jobs"], (json_list(deleted),))
            # A sweep may have a row of names for each job: too many to leave to the commit that deletes its last.
            swept = [job.id for job in deleted.values() if job.submission.spec.sweep]
            if swept:
                execute(SQL["delete_spent_names"], (json_list(swept),))
            submissions = json_list({job.submission.id for job in deleted.values()})
            for digest in set(execute(SQL["delete_empty_submissions"], (submissions,)).fetchall()):
                execute(SQL["delete_unused_environment"], digest)
        for name, parameters in transaction.statements:
            execute(SQL[name], parameters)

    def _write_submission(self, submission: Submission) -> None:
        spec = submission.spec
        digest = None
        if spec.environment:
            entries = b"\0".join(spec.environment)
            digest = hashlib.blake2b(entries, digest_size=16).digest()
            self._writer.execute(SQL["put_environment"], (digest, entries))
            spec = replace(spec, environment=())
        identity = submission.id, submission.count, submission.owner, submission.submitted_at
        self._writer.execute(
            SQL["put_submission"],
            (*identity, submission.origin, submission.recurrence, digest, msgspec.msgpack.encode(spec)),
        )
        if spec.after:
            self._writer.execute(SQL["put_dependencies"], (submission.id, json_list(spec.after)))
        if not sweep_varies_name(spec):
            self._write_rows("put_names", name_rows(submission.id, spec))

    def _write_swept_names(self, jobs: Iterable[Job]) -> None:
        """As the jobs are made, which is in order: a million rows in one commit would keep every other waiting."""
        last_ids: dict[Submission, int] = {}
        for job in jobs:
            if job.submission.spec.sweep:
                last_ids[job.submission] = max(job.id, last_ids.get(job.submission, 0))
        for submission, last_id in last_ids.items():
            if not sweep_varies_name(submission.spec):
                continue
            (last_named,) = self._writer.execute(SQL["last_named"], (last_id,)).fetchone() or (0,)
            start = max(last_named + 1 - submission.id, 0)
            stop = last_id + 1 - submission.id
            self._write_rows("put_names", name_rows(submission.id, submission.spec, start=start, stop=stop))

    def _write_rows(self, statement: str, rows: Iterator[object]) -> None:
        for first_row in rows:
            share = [first_row, *islice(rows, _JOBS_A_STATEMENT - 1)]
            self._writer.execute(SQL[statement], (json_list(share),))

    def rows(self, query: str, *parameters: object) -> list[Any]:
        """All that a named statement finds among what has been committed."""
        return self.execute(SQL[query], parameters)

    def execute(self, statement: str, parameters: Sequence[object] | dict[str, Any]) -> list[Any]:
        """The rows of a query that was put together from the named ones."""
        try:
            return self._reader.execute(statement, parameters).fetchall()
        except sqlite3.DatabaseError as error:
            raise unreadable(self.path, error) from error

    def value(self, query: str, *parameters: object) -> Any:
        """The first column of the first row, or None if there is no row."""
        rows = self.rows(query, *parameters)
        if not rows:
            return None
        return rows[0][0]

    def documents(self, kind: str, shape: type[T]) -> list[T]:
        """Every JSON document of one kind, such as the queues, decoded as `shape`."""
        return [msgspec.json.decode(body, type=shape) for (body,) in self.rows("documents", kind)]

    def jobs(self, query: str, *parameters: object) -> list[Job]:
        """The jobs that a query finds."""
        # One snapshot, or a commit between the two reads could take a submission from under its job.
        self._reader.execute("BEGIN")
        try:
            rows = self.rows(query, *parameters)
            self._submissions = self.submissions({row[0] for row in rows})
            return self._job_decoder.decode(f"[{','.join([row[1] for row in rows])}]")
        except msgspec.DecodeError as error:
            raise unreadable(self.path, error) from error
        finally:
            self._submissions = {}
            self._reader.rollback()

    def jobs_in(self, records: list[bytes], known: Iterable[Submission]) -> list[Job]:
        """The jobs of records that were read earlier. One that has been deleted since may be left out.

        `known` are submissions in memory, which may be large and are not read again.
        """
        try:
            numbers = [_heads_decoder.decode(record).submission for record in records]
            self._submissions = {submission.id: submission for submission in known}
            unknown = set(numbers) - self._submissions.keys()
            if unknown:
                self._submissions |= self.submissions(unknown)
            whole = [record for record, number in zip(records, numbers, strict=True) if number in self._submissions]
            return self._job_decoder.decode(b"[%b]" % b",".join(whole))
        except ValueError as error:
            raise unreadable(self.path, error) from error
        finally:
            self._submissions = {}

    def jobs_by_id(self, ids: Iterable[int]) -> list[Job]:
        """Those that exist."""
        return self.jobs("jobs_by_id", json_list(ids))

    def unfinished_jobs(self) -> list[Job]:
        """Every job that waits or has started, for a new server to take up."""
        jobs = self._unfinished
        self._unfinished = None
        return jobs or self.jobs("jobs_below_state", State.SUCCEEDED.value)

    def job(self, job_id: int) -> Job | None:
        """In one statement, which needs no transaction round it."""
        known_id, known_spec = self._large
        for record, *submission in self.rows("job", job_id, known_id):
            try:
                self._submissions = {submission[0]: self._submission(known_spec, *submission)}
                return self._job_decoder.decode(f"[{record}]")[0]
            except msgspec.DecodeError as error:
                raise unreadable(self.path, error) from error
            finally:
                self._submissions = {}
        return None

    def submissions(self, ids: Iterable[int]) -> dict[int, Submission]:
        """Each is decoded as it is read, or a new server would need memory for every description twice."""
        known_id, known_spec = self._large
        try:
            rows = self._reader.execute(SQL["submissions"], (json_list(ids), known_id))
            return {row[0]: self._submission(known_spec, *row) for row in rows}
        except sqlite3.DatabaseError as error:
            raise unreadable(self.path, error) from error

    def _submission(
        self,
        known_spec: JobSpec,
        number: int,
        owner: str,
        submitted_at: float,
        origin: str,
        recurrence: int | None,
        failed: int,
        digest: bytes | None,
        packed: bytes | None,
    ) -> Submission:
        spec = known_spec
        if packed is not None:
            spec = _spec_decoder.decode(packed)
            if digest:
                force_setattr(spec, "environment", self._environment(digest))
            if len(packed) > _LARGE_SPEC_BYTES or spec.lines:  # even a few thousand lines are slow to index
                self._large = number, spec
        return Submission(number, owner, submitted_at, spec, origin=origin, recurrence=recurrence, failed=bool(failed))

    def _read_environment(self, digest: bytes) -> tuple[bytes, ...]:
        entries: bytes = self.value("environment", digest) or b""
        return tuple(entries.split(b"\0"))
