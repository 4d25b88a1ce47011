"""An attempt as a POSIX shell script, for systems that run it elsewhere, and the record that the script leaves."""

import math
import re
import signal
from collections.abc import Iterable, Iterator, Mapping

from jsim_provider.backends.attempt import inherited_variables, limits_of, variables_of
from jsim_provider.backends.protocol import Order
from jsim_provider.backends.script_settings import ULIMITS, niceness_lines, prlimit_lines, soft_limit_lines
from jsim_provider.backends.slurm_variables import (
    DEFAULT_TMPDIR,
    HOST_VARIABLES,
    variables_in_a_cluster,
    variables_off_a_cluster,
)
from jsim_provider.batch.causes import failure
from jsim_provider.batch.job import Job, Outcome
from jsim_provider.batch.output_names import HOST_PLACEHOLDER, Placeholder, parts_of
from jsim_provider.batch.process_settings import umask_of
from jsim_provider.batch.scripts import launcher_of
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.errors import InvalidError
from jsim_provider.formats.status_codes import Code
from jsim_provider.formats.variables import GPU_VARIABLES

SCRIPT_FEATURES = frozenset({"script", "redirection", "rlimits"})
# Files in the script's folder.
CLAIM = "claim"  # exists from the first start on; whoever creates it first keeps the command from running
RECORD = "record"  # appears whole, once the command has ended
MAX_RECORD_BYTES = 8192
ALREADY_CLAIMED = 99  # the script's exit status when it runs nothing
JOB_ID_VARIABLE = "jsim_id"  # tells a shared script which job it runs

# Where the jobs that share a script differ: in variables of ours, in those of a Slurm job, and in the names of files.
_ID = b"$" + JOB_ID_VARIABLE.encode()
_INDEX = b"$jsim_index"
_VARYING = {b"JSIM_JOB_ID": _ID, b"JSIM_ARRAY_INDEX": _INDEX, b"SLURM_ARRAY_TASK_ID": _INDEX}
_VARYING_IN_SLURMS = {b"SLURM_JOB_ID": _ID, b"SLURM_JOBID": _ID, b"SLURM_ARRAY_TASK_ID": _INDEX}
_VARYING_IN_NAMES = {b"JOB_ID": _ID, b"ARRAY_INDEX": _INDEX, b"ARRAY_INDEX_DIGIT": b"$((jsim_index % 10))"}

_COPY = b'"$jsim_copy"'  # of the job's stored script
_FIND_HOST = b'jsim_host=$(command -p uname -n); jsim_host="${jsim_host%%.*}"'
_HOST = b'"$jsim_host"'
_NAME = re.compile(rb"[A-Za-z_]\w*")
# Some shell acts on each of these, or keeps it for itself.
_SHELLS_OWN = re.compile(
    rb"_|IFS|PS\d|OPT(IND|ARG|ERR)|(OLD)?PWD|SHLVL|S?RANDOM|SECONDS|LINENO|PPID|E?UID|GROUPS|SHELLOPTS|FUNCNAME"
    rb"|PIPESTATUS|DIRSTACK|LANG|(BASH|EPOCH|HIST|COMP_|LC_|jsim_).*"
)
_RECORD = re.compile(
    rb"(?P<status>\d{1,3}) (?P<reported>[01]) (?P<host>\S{0,255})( (?P<own_name>\S{0,255}))?\n"
    rb"(?P<started>\d{1,11}(\.\d{9})?)\S*\n(?P<finished>\d{1,11}(\.\d{9})?)\S*\n"
    rb"[^\n]*\n(?P<times>[^\n]*)\n(?P<problem>.*)",
    re.DOTALL,
)
_TIME = re.compile(rb"(\d{1,9})m ?(\d{1,2})[.,](\d{1,9})s")

# A shell gives 128 + N both for signal N and for that exit code, but only a signal makes it print a notice.
_FRAME = b"""\
jsim_nl='
'
jsim_dir=%(folder)s
jsim_problem=%(absolute_folder)s/problem
jsim_copy=%(absolute_folder)s/job-script
set -C
true 2>/dev/null >"$jsim_dir/claim" || exit %(claimed)d
set +C
trap : %(signals)s
exec 3>&2 2>"$jsim_dir/notice"
jsim_fail() { umask 077; printf '%%.800s' "$1" >"$jsim_problem"; exit 126; }
%(find_host)s
jsim_started=$(date +%%s.%%N)
%(before)s
(
%(command)s
)
jsim_status=$?
jsim_reported=0
[ -s "$jsim_dir/notice" ] && jsim_reported=1
trap '' %(signals)s
%(after)s
{
echo "$jsim_status $jsim_reported %(host)s"
echo "${jsim_started:-0}"
date +%%s.%%N
times
[ ! -e "$jsim_dir/problem" ] || cat "$jsim_dir/problem"
} >"$jsim_dir/draft" && mv "$jsim_dir/draft" "$jsim_dir/record"
exit "$jsim_status"
"""
_WARNER = b"""\
( trap 'kill $!; exit' TERM; sleep %d & wait; read -r pid <"$jsim_dir/pid" && kill -%d "$pid" ) >/dev/null 2>&1 3>&- &\
"""


def job_script(
    order: Order, folder: bytes, *, is_in_slurm: bool = False, slots: int | None = None, is_shared: bool = False
) -> bytes:
    """The script, which holds no directive and no user text at the start of a line.

    `folder` is an absolute path, or `.` for the script's first directory, which may then be moved. It must exist where
    the script runs, and be the owner's alone and this attempt's alone. The command inherits the script's standard
    streams and environment. The script outlasts the usual signals in order to write the record, so send them to every
    process of the job. `slots` are the host's, which an exclusive job has.

    A shared script serves the same attempt of any job of a uniform array. Set JOB_ID_VARIABLE before its first line.
    """
    warning = limits_of(order).warning
    signals = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
    absolute_folder = quoted(folder)  # for the files that are used once the command is in its own directory
    if not folder.startswith(b"/"):
        absolute_folder = b'"$PWD"/' + absolute_folder
    before = b""
    after = b""
    if warning:
        warning_signal, warn_at = warning
        before = _WARNER % (math.ceil(warn_at), warning_signal)
        after = b"kill $!"
    host = b""
    if is_in_slurm:
        host = b"$SLURMD_NODENAME"
    find_host = b""
    if _names_its_host(order.spec):
        find_host = _FIND_HOST
        host += b" $jsim_host"
    slurm_lines = _slurm_lines(order, is_in_slurm, slots, is_shared=is_shared)
    return b"#!/bin/sh\n" + _FRAME % {
        b"folder": quoted(folder),
        b"absolute_folder": absolute_folder,
        b"claimed": ALREADY_CLAIMED,
        b"signals": " ".join(each.name.removeprefix("SIG") for each in sorted(signals)).encode(),
        b"find_host": find_host,
        b"before": before,
        b"command": b"\n".join(_command(order, slurm_lines, wants_pid=warning is not None, is_shared=is_shared)),
        b"after": after,
        b"host": host,
    }


def _names_its_host(spec: JobSpec) -> bool:
    return any(HOST_PLACEHOLDER in path for path in (spec.stdin, spec.stdout, spec.stderr) if path)


def quoted(text: bytes) -> bytes:
    """One word on one line, for a script that has set `jsim_nl` to a newline."""
    return b"'" + text.replace(b"'", b"'\\''").replace(b"\n", b"'\"$jsim_nl\"'") + b"'"


def _or_fail(command: bytes, problem: bytes) -> bytes:
    return command + b" || jsim_fail " + quoted(problem)


def _finding_index(array: Array, first_id: int) -> Iterator[bytes]:
    """Lines that work out a job's index from its ID. The last stretch that the ID reaches is its own."""
    for offset, indexes in array.indexes.between(0, len(array.indexes)):
        its_first_id = first_id + offset
        index = b"%d + (%s - %d) * %d" % (indexes.start, _ID, its_first_id, indexes.step)
        yield b'[ "%s" -lt %d ] || jsim_index=$((%s))' % (_ID, its_first_id, index)


def _entries(
    variables: Mapping[bytes, bytes], varying: Mapping[bytes, bytes], *, is_shared: bool
) -> dict[bytes, bytes]:
    """Each variable as the word NAME=value, by its name."""
    entries = {name: quoted(name + b"=" + value) for name, value in variables.items()}
    if is_shared:
        entries |= {name: b'%s="%s"' % (name, value) for name, value in varying.items() if name in variables}
    return entries


def _command(order: Order, slurm_lines: Iterator[bytes], *, wants_pid: bool, is_shared: bool) -> Iterator[bytes]:
    spec = order.spec
    if is_shared:
        assert spec.array
        yield from _finding_index(spec.array, order.job.submission.id)
    variables = variables_of(order)
    # Arguments show in `ps`, so env gets only the variables that `export` would not pass on unchanged.
    exported = {name for name in variables if _NAME.fullmatch(name) and not _SHELLS_OWN.fullmatch(name)}
    entries = _entries(variables, _VARYING, is_shared=is_shared)
    launcher = launcher_of(spec)
    executable = launcher[0]
    words = list(map(quoted, launcher))
    if spec.script is not None:
        copying = b"(umask 077; printf %%s %s >%s && chmod 500 %s)" % (quoted(spec.script), _COPY, _COPY)
        yield _or_fail(copying, b"its script could not be written")
        words.append(_COPY)
    words += map(quoted, spec.arguments)
    if len(exported) < len(entries) or executable.startswith(b"-"):
        if b"=" in executable:  # env would take it for a variable
            words[:0] = [b'"$(command -v nice)" -n 0']
        odd = [entry for name, entry in entries.items() if name not in exported]
        words[:0] = [b'"$(command -v env)" --', *odd, entries[b"JSIM_JOB_ID"]]
    yield b"set -- " + b" ".join(words)
    yield from prlimit_lines(spec)
    yield from niceness_lines(spec)
    if wants_pid:
        yield b"""sh -c 'echo $PPID' >"$jsim_dir/pid\""""
    if spec.working_directory is None:
        yield b"cd 2>/dev/null || cd /"
    else:
        directory = spec.working_directory
        yield _or_fail(b"cd -P " + quoted(directory), b"working directory %s: it can't be entered" % directory)
    yield b"unset OLDPWD"  # which cd has just made up
    yield b"umask %03o" % umask_of(spec.umask)
    yield from _redirections(order, is_shared=is_shared)
    yield from _inherited(spec)
    yield b"export " + b" ".join(entry for name, entry in entries.items() if name in exported)
    yield from slurm_lines
    program = quoted(executable)
    test = b"[ -f %s ] && [ -x %s ]" % (program, program)
    if b"/" not in executable:
        test = b"command -v -- %s >/dev/null" % program
    yield _or_fail(test, b"%s: no such executable file" % executable)
    yield from _ulimits(spec)
    yield from soft_limit_lines(spec)
    yield b'exec "$@"'


def _slurm_lines(order: Order, is_in_slurm: bool, slots: int | None, *, is_shared: bool) -> Iterator[bytes]:
    """The variables of a Slurm job, some of which only its host knows."""
    if order.spec.slurm is None:
        return
    if is_in_slurm:
        variables = variables_in_a_cluster(order)
        yield b"unset SLURM_OPEN_MODE"  # which is that of the script's own streams
    else:
        variables = variables_off_a_cluster(order, slots)
        yield _FIND_HOST
        yield b"export " + b" ".join(name + b'="$jsim_host"' for name in HOST_VARIABLES)
        yield b'export SLURM_JOB_USER="$(command -p id -un)" SLURM_JOB_UID="$(command -p id -u)"'
        yield b'export SLURM_JOB_GID="$(command -p id -g)" TMPDIR="${TMPDIR-%s}"' % DEFAULT_TMPDIR
    yield b"export " + b" ".join(_entries(variables, _VARYING_IN_SLURMS, is_shared=is_shared).values())


def _redirections(order: Order, *, is_shared: bool) -> Iterator[bytes]:
    spec = order.spec
    if is_shared:
        spec = order.job.spec  # whose names still have their placeholders
    yield b"exec 2>&3 3>&-"
    for operator, path in ((b"<", spec.stdin), (b">", spec.stdout), (b"2>", spec.stderr)):
        if operator == b"2>" and path is not None and path == spec.stdout:
            yield b"exec 2>&1"
        elif path is not None:
            word = _path_word(path, order.job, is_shared=is_shared)
            opening = _opening(operator, word, order.spec.append_output)
            yield b"command exec %s || jsim_fail %s%s" % (opening, word, quoted(b": it can't be opened"))


def _path_word(path: bytes, job: Job, *, is_shared: bool) -> bytes:
    parts: Iterable[bytes | Placeholder] = [path]
    if is_shared:
        parts = parts_of(path, job, kept=_VARYING_IN_NAMES)
    word = b""
    for part in parts:
        if isinstance(part, Placeholder):
            word += b'"$(printf %%0%dd "%s")"' % (max(part.width, 1), _VARYING_IN_NAMES[part.name])
        else:
            word += _HOST.join(map(quoted, part.split(HOST_PLACEHOLDER)))
    return word


def _opening(operator: bytes, path: bytes, appends: bool) -> bytes:
    """Output is written at the file's end, so that nothing that another writer adds is overwritten."""
    if operator == b"<":
        return operator + path
    at_its_end = operator + b">" + path
    if appends:
        return at_its_end
    return operator + path + b" " + at_its_end


def _inherited(spec: JobSpec) -> Iterator[bytes]:
    """The submitter's values, where the system that started the script has set none."""
    gpus, others = inherited_variables(spec)
    if gpus:
        any_is_set = "".join(f"${{{name}+set}}" for name in GPU_VARIABLES).encode()
        entries = b" ".join(quoted(name + b"=" + value) for name, value in gpus.items())
        yield b'[ -n "%s" ] || export %s' % (any_is_set, entries)
    for name, value in others.items():
        if _NAME.fullmatch(name) and not _SHELLS_OWN.fullmatch(name):
            yield b'[ -n "${%s+set}" ] || export %s' % (name, quoted(name + b"=" + value))


def _ulimits(spec: JobSpec) -> Iterator[bytes]:
    wanted: dict[str, int] = {limit.name: limit.value for limit in spec.rlimits}
    # FSIZE comes last, so that a refusal can still be written down.
    for name in sorted(ULIMITS, key=lambda name: name == "FSIZE"):
        if name in wanted:
            option, unit = ULIMITS[name]
            command = b"ulimit -%s %d" % (option.encode(), wanted[name] // unit)
            if name == "NPROC":  # dash has another letter for it
                command += b" 2>/dev/null || ulimit -p %d" % wanted[name]
            yield _or_fail(command, b"the limit %s can't be set to %d" % (name.encode(), wanted[name]))


def parse_record(record: bytes) -> Outcome:
    """The job can write to its own record, so read no more than MAX_RECORD_BYTES of it, and follow no link."""
    match = _RECORD.fullmatch(record)
    if match is None:
        raise InvalidError("The record of the job's end is damaged")
    status = int(match["status"])
    finished = float(match["finished"])
    started = min(float(match["started"]) or finished, finished)
    host = match["host"].decode(errors="replace") or None
    own_name = (match["own_name"] or b"").decode(errors="replace") or None
    if match["problem"]:
        cause = failure(Code.START_FAILED, match["problem"][:800].decode(errors="replace"))
        return Outcome(started, finished, cause=cause, host=host, host_in_file_names=own_name)
    exit_code, exit_signal = _exit_of(status, is_reported=match["reported"] == b"1")
    seconds = sum(int(m) * 60 + float(s + b"." + part) for m, s, part in _TIME.findall(match["times"]))
    return Outcome(
        started,
        finished,
        exit_code=exit_code,
        signal=exit_signal,
        cpu_milliseconds=round(seconds * 1000),
        wall_seconds=finished - started,
        host=host,
        host_in_file_names=own_name,
    )


def _exit_of(status: int, *, is_reported: bool) -> tuple[int | None, int | None]:
    """The exit code or the signal that a shell's status stands for."""
    number = status - 128
    is_silent = number in (signal.SIGINT, signal.SIGPIPE)  # shells print no notice for these two
    if 0 < number < signal.NSIG and (is_reported or is_silent):
        return None, number
    return status, None
