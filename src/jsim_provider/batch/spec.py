"""What a user asks to run. Every job language and interface produces this one description.

Specs are stored by field name, so a new field with a default needs no migration.
"""

from functools import cached_property
from typing import Literal

from msgspec import Struct

from jsim_provider.batch.application import Anchor, Application, FileSystem, Parallel
from jsim_provider.batch.confinement import FaultTolerance, NetworkRule, Rlimit
from jsim_provider.batch.indexes import Indexes
from jsim_provider.batch.lines import Lines
from jsim_provider.batch.process_settings import SoftLimits
from jsim_provider.batch.requirements import Requirements
from jsim_provider.batch.slurm_terms import SlurmTerms
from jsim_provider.batch.sweep import Sweep
from jsim_provider.batch.transfers import StagedFile, Substitution

Condition = Literal["success", "failure", "any", "start"]  # the last is also met by an end


class Dependency(Struct, frozen=True):
    """Wait for a job, or for the whole array whose first job it is."""

    target: int
    whole_array: bool = False
    condition: Condition = "success"


class MemberDependency(Dependency, frozen=True, kw_only=True):
    """Wait for the job of the array `target` that has this index. The submission gives it that job's own ID."""

    array_index: int


class Window(Struct, frozen=True):
    """A weekly stretch of local time. An end at or before the start falls on the next day."""

    days: tuple[int, ...]  # 0 is Monday
    start: int  # seconds after midnight
    end: int  # at most 86,400


class Array(Struct, frozen=True, omit_defaults=True, dict=True):
    """The indexes from `first` to `last`, and then those of any `further` stretches."""

    first: int
    last: int
    step: int = 1
    max_running: int | None = None
    further: tuple[tuple[int, int, int], ...] = ()  # first, last and step of each; all rising

    @property
    def stretches(self) -> tuple[tuple[int, int, int], ...]:
        """The first, last and step of every stretch."""
        return ((self.first, self.last, self.step), *self.further)

    @cached_property
    def indexes(self) -> Indexes:
        """One for each job, in the order of their IDs."""
        return Indexes([range(first, last + 1, step) for first, last, step in self.stretches])


class JobSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What to run, and on what terms. Every job language is read into one; options/table.py describes the fields."""

    # Bytes, because that is what a process receives.
    executable: bytes
    script: bytes | None = None  # the text to run, which the executable then only names
    arguments: tuple[bytes, ...] = ()
    environment: tuple[bytes, ...] = ()  # NAME=value; a later entry wins
    # What the submitter's shell happened to hold, of the variables that backends set. Theirs win over these.
    inherited_environment: tuple[bytes, ...] = ()
    working_directory: bytes | None = None

    # The submitting process's, if there was one. A job gets them as far as its account may have them.
    umask: int | None = None
    niceness: int | None = None
    soft_limits: SoftLimits | None = None

    name: str | None = None
    queue: str | None = None
    priority: int | None = None
    hold: bool = False

    wall_seconds: int | None = None
    cpu_milliseconds: int | None = None
    warning_signal: int | None = None
    warning_seconds: int = 60  # how long before the wall limit the warning comes

    cpus: int = 1
    memory_bytes: int | None = None
    exclusive: bool = False
    resources: tuple[tuple[str, int], ...] = ()  # countable ones, such as ("gpu", 2)

    start_at: float | None = None  # seconds since the epoch
    deadline: float | None = None
    windows: tuple[Window, ...] = ()
    restart_each_window: bool = False  # otherwise it is suspended between them
    time_zone: str | None = None  # of the windows; the server's if None

    after: tuple[Dependency, ...] = ()
    retries: int = 0
    requeue: bool = False  # whether it runs again, whatever its retries, if its host fails under it
    earlier_attempts: int = 0  # made through the server that forwarded it
    retry_seconds: float = 10.0  # before the first retry; it doubles each time
    array: Array | None = None
    sweep: Sweep | None = None  # how the jobs of the array differ; the other fields are the first job's
    lines: Lines | None = None  # one for each job of the array, to fill the placeholders of its command and files
    input_line: bytes | None = None  # in the spec of one such job, its own

    mail_to: tuple[str, ...] = ()
    mail_events: tuple[str, ...] = ()  # see batch.mail
    on_end: bytes | None = None  # a shell command, for when the job or its whole array has finished
    slurm: SlurmTerms | None = None

    description: str | None = None
    annotations: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # what its submitter was told of its document or script; only this server keeps them
    expected_seconds: int | None = None  # an estimate, which wall_seconds overrules

    # Names that site.resolve looks up. With no executable and no application, the job only stages files.
    application: Application | None = None
    parallel: Parallel | None = None
    file_systems: tuple[FileSystem, ...] = ()
    anchors: tuple[Anchor, ...] = ()

    stdin: bytes | None = None  # these three are relative to the working directory
    stdout: bytes | None = None
    stderr: bytes | None = None
    append_output: bool = False  # to those two files, which are otherwise emptied first
    transfers: tuple[StagedFile, ...] = ()
    substitutions: tuple[Substitution, ...] = ()

    user_name: str | None = None  # these two must be the owner's
    group_name: str | None = None
    rlimits: tuple[Rlimit, ...] = ()
    requirements: Requirements | None = None

    network: tuple[NetworkRule, ...] | None = None  # all that may be reached; no firewall if None
    fault_tolerance: FaultTolerance | None = None
    delegation: bool = False
    open_session: bool = False
    inout: Literal["raw", "tty"] | None = None
    x11: bool = False
    start_on_attach: bool = False

    @property
    def host_count(self) -> int:
        """How many hosts share the job's `cpus`."""
        if self.requirements:
            return self.requirements.host_count
        return 1
