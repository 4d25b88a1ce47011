"""The checks that a job description must pass whatever its queue."""

from collections.abc import Callable
from functools import lru_cache

from jsim_provider.batch.calendar import DAY, time_zone
from jsim_provider.batch.checkpoints import check_tolerance
from jsim_provider.batch.each_line import check_lines
from jsim_provider.batch.expansion import with_line
from jsim_provider.batch.features import has_sandbox
from jsim_provider.batch.mail import check_mail
from jsim_provider.batch.network import Rules, check_delegation, check_rule
from jsim_provider.batch.option_values import BLANK, value_of
from jsim_provider.batch.process_settings import LARGEST_LIMIT, UNLIMITED, SoftLimits
from jsim_provider.batch.slurm_terms import SlurmTerms
from jsim_provider.batch.spec import Array, JobSpec, Window
from jsim_provider.batch.transfers import APPENDING_SCHEMES, StagedFile, check_inputs, scheme_of
from jsim_provider.batch.values import LARGEST_INTEGER, PARSERS
from jsim_provider.errors import InvalidError, UnsupportedError, concerning
from jsim_provider.options.limits import MAX_ARRAY_JOBS as MAX_ARRAY_JOBS
from jsim_provider.options.limits import UINT32_MAX, check_script_size
from jsim_provider.options.lookup import SPEC_OPTIONS

MAX_ARRAY_STRETCHES = 10_000
MAX_NETWORK_COMBINATIONS = 1000
MAX_STAGED_FILES = 10_000
MAX_JOB_NAME_LENGTH = 1024
MIN_MEMORY_BYTES = 2**20
# What execve(2) takes: MAX_ARG_STRLEN for each string, and a quarter of the usual stack for all.
MAX_STRING_BYTES = 128 * 1024 - 1
MAX_COMMAND_BYTES = 2 * 1024 * 1024

_RANGES = [
    (option.spec_field, getattr(BLANK, option.spec_field), option, option.range)
    for option in SPEC_OPTIONS
    if option.range
]


def check_spec(spec: JobSpec) -> None:
    """Refuse values that no job may have. The error names the field, where one is at fault."""
    check_strings(spec)
    _check_option_ranges(spec)
    _check_limits(spec)
    _check_timing(spec)
    if spec.start_on_attach and not (spec.inout or spec.x11):
        raise InvalidError("A job that starts on attach needs --tty, --raw or --x11", field="start_on_attach")
    if spec.script:
        _check_script(spec.script, spec)
    if spec.name is not None and len(spec.name) > MAX_JOB_NAME_LENGTH:
        raise InvalidError(f"A job's name may have at most {MAX_JOB_NAME_LENGTH} characters", field="name")
    _check_range("The number of earlier attempts", spec.earlier_attempts, 0, UINT32_MAX)
    if spec.resources:
        _check_resources(spec.resources)
    if spec.array:
        _check_array(spec.array)
    if spec.lines:
        check_lines(spec)
        check_strings(with_line(spec, max(spec.lines.all(), key=len), spec.lines.first))
    if spec.transfers:
        _check_transfers(spec.transfers)
    if spec.network:
        _check_network(spec.network)
    if spec.mail_to or spec.mail_events:
        check_mail(spec)
    if spec.slurm:
        _check_slurm_terms(spec.slurm)


def _check_slurm_terms(terms: SlurmTerms) -> None:
    """They become variables, and a job document can hold any."""
    texts = "".join(name + text for name, text in (*terms.options, *terms.first_identity))
    joined = texts.encode(errors="replace") + (terms.submit_directory or b"") + (terms.submit_host or b"")
    if b"\0" in joined or len(joined) > MAX_STRING_BYTES:
        raise InvalidError(f"A job's Slurm options may have at most {MAX_STRING_BYTES} bytes, and no NUL")


def _check_option_ranges(spec: JobSpec) -> None:
    for field, default, option, allowed in _RANGES:
        if getattr(spec, field) is default:  # as most are
            continue
        value = value_of(spec, option)
        if isinstance(value, tuple):
            value = len(value)
        if value is not None:
            _check_range(allowed.subject, value, allowed.lowest, allowed.highest, field=option.field)


def _check_limits(spec: JobSpec) -> None:
    if spec.memory_bytes:
        _check_enough_memory("A memory limit", spec.memory_bytes, field="memory_bytes")
    if spec.soft_limits:
        _check_soft_limits(spec.soft_limits)
    for limit in spec.rlimits:
        _check_range(f"The limit {limit.name}", limit.value, 0, LARGEST_INTEGER)
        if limit.name == "AS":
            _check_enough_memory("A limit on virtual memory", limit.value, field="rlimits")


def _check_timing(spec: JobSpec) -> None:
    if spec.start_at is not None and spec.deadline is not None and spec.deadline <= spec.start_at:
        raise InvalidError("The deadline must come after the start time", field="deadline")
    for dependency in spec.after:
        _check_range("The ID of a job to depend on", dependency.target, 0, LARGEST_INTEGER, field="after")
        if dependency.whole_array and dependency.condition == "start":
            raise InvalidError("A job can wait for the start of one job, not of a whole array", field="after")
    for window in spec.windows:
        _check_window(window)
    if spec.time_zone is not None:
        time_zone(spec.time_zone)


@concerning("resources")
def _check_resources(resources: tuple[tuple[str, int], ...]) -> None:
    for name, count in resources:
        _check_range(f"The count of {name!r}", count, 1, UINT32_MAX)
    if len(dict(resources)) < len(resources):
        raise InvalidError("A resource is asked for twice")


def _check_enough_memory(what: str, size: int, *, field: str) -> None:
    """A bare number is bytes here, and megabytes to Slurm and others."""
    if size >= MIN_MEMORY_BYTES:
        return
    advice = "leave it out for none"
    if size:
        advice = f"for {size:,} megabytes, write {size}M ({size * 2**20} bytes)"
    raise InvalidError(f"{what} of {size:,} bytes is too small for any program to start; {advice}", field=field)


def check_files(spec: JobSpec) -> None:
    """Refuse inputs that collide, and files for the streams of an interactive job."""
    if spec.transfers:
        with concerning("transfers"):
            check_inputs(spec.transfers)
    if spec.inout and (spec.stdin or spec.stdout or spec.stderr):
        raise InvalidError("A job with inout has its streams attached, so it can't name files for them", field="inout")


def check_without_host(spec: JobSpec) -> None:
    """All the checks of a submission that need no host, site or queue."""
    check_spec(spec)
    check_files(spec)
    if spec.network is not None:
        check_delegation(spec, spec.network)
    if spec.fault_tolerance:
        check_tolerance(spec, spec.fault_tolerance)


def check_one_terminal(spec: JobSpec) -> None:
    """For a submitter who is about to attach to what they submit."""
    if spec.array and (spec.inout or spec.x11):
        raise InvalidError("A terminal can join only one job, not an array; submit it, and attach to each of its jobs")


def check_strings(spec: JobSpec) -> None:
    """The part of `check_spec` for the command, its environment and its paths."""
    if not (spec.executable or spec.application or spec.transfers):
        raise InvalidError("The executable is missing", field="executable")
    paths = (spec.working_directory or b"", spec.stdin or b"", spec.stdout or b"", spec.stderr or b"")
    strings = (spec.executable, *paths, *spec.arguments, *spec.environment, *spec.inherited_environment)
    joined = b"".join(strings)
    if b"\0" in joined:
        raise InvalidError(
            "A command, its environment and its directory can't hold a NUL byte",
            field=_field_with(spec, lambda string: b"\0" in string),
        )
    if max(map(len, strings)) > MAX_STRING_BYTES:
        field = _field_with(spec, lambda string: len(string) > MAX_STRING_BYTES)
        raise InvalidError(f"An argument or environment entry may have at most {MAX_STRING_BYTES} bytes", field=field)
    if len(joined) + 9 * len(strings) > MAX_COMMAND_BYTES:  # each also costs a pointer and a terminator
        raise InvalidError(
            f"The arguments and environment together may have at most {MAX_COMMAND_BYTES} bytes", field="arguments"
        )
    _check_entries(spec.environment + spec.inherited_environment)
    if has_sandbox(spec):
        for path in paths:
            if not path.startswith(b"/") and b".." in path.split(b"/"):
                raise InvalidError(f"{path[:80].decode(errors='replace')!r} goes through '..', out of the sandbox")


@lru_cache(maxsize=1)  # the jobs of an array share their environment
def _check_entries(environment: tuple[bytes, ...]) -> None:
    for entry in environment:
        if entry.find(b"=") < 1:
            raise InvalidError(
                f"Environment entry {entry[:80].decode(errors='replace')!r} is not NAME=value", field="environment"
            )


def _field_with(spec: JobSpec, is_wrong: Callable[[bytes], bool]) -> str | None:
    """The first part of the command that has such a string."""
    strings_by_field = {
        "executable": [spec.executable],
        "arguments": spec.arguments,
        "environment": spec.environment,
        "working_directory": [spec.working_directory or b""],
    }
    for field, strings in strings_by_field.items():
        if any(map(is_wrong, strings)):
            return field
    return None


def _check_script(script: bytes, spec: JobSpec) -> None:
    check_script_size(script)
    if b"\0" in script or spec.parallel:
        raise InvalidError("A stored script can't hold a NUL byte, or be an SPMD application")


@lru_cache(maxsize=64)  # jobs from one shell share their limits
@concerning("soft_limits")
def _check_soft_limits(limits: SoftLimits) -> None:
    for name, value in limits.given().items():
        if value != UNLIMITED:
            _check_range(f"The soft limit {name}", value, 0, LARGEST_LIMIT)


@concerning("transfers")
def _check_transfers(files: tuple[StagedFile, ...]) -> None:
    _check_range("The number of staged files", len(files), 0, MAX_STAGED_FILES)
    for file in files:
        try:
            PARSERS["file name"](file.name)
        except ValueError as error:
            raise InvalidError(f"The staged file {file.name[:80]!r} {error}") from None
        unable = set(map(scheme_of, file.targets)) - APPENDING_SCHEMES
        if file.creation == "append" and unable:
            raise UnsupportedError(f"The CreationFlag of {file.name[:80]!r} is append, which {min(unable)} can't do")


@concerning("network")
def _check_network(rules: Rules) -> None:
    size = sum(max(len(rule.netmasks), 1) * max(len(rule.ports), 1) * max(len(rule.protocols), 1) for rule in rules)
    _check_range("The number of combinations of netmask, ports and protocol", size, 0, MAX_NETWORK_COMBINATIONS)
    for rule in rules:
        check_rule(rule)


@concerning("windows")
def _check_window(window: Window) -> None:
    if not window.days or not set(window.days) <= set(range(7)):
        raise InvalidError("A window needs days from 0 (Monday) to 6 (Sunday)")
    _check_range("A window's start in seconds after midnight", window.start, 0, DAY - 1)
    _check_range("A window's end in seconds after midnight", window.end, 0, DAY)


@concerning("array")
def _check_array(array: Array) -> None:
    _check_range("The number of an array's ranges", len(array.stretches), 1, MAX_ARRAY_STRETCHES)
    lowest = 0
    for first, last, step in array.stretches:
        _check_range("An array's first index", first, lowest, UINT32_MAX)
        _check_range("An array's last index", last, first, UINT32_MAX)
        _check_range("An array's step", step, 1, UINT32_MAX)
        lowest = last + 1
    _check_range("The number of jobs in an array", len(array.indexes), 1, MAX_ARRAY_JOBS)
    _check_range("The number of an array's jobs to run at once", array.max_running, 1, UINT32_MAX)


def _check_range(what: str, value: float | None, lowest: float, highest: float, *, field: str | None = None) -> None:
    if value is not None and not lowest <= value <= highest:
        raise InvalidError(f"{what} must be from {lowest:,} to {highest:,}, not {value:,}", field=field)
