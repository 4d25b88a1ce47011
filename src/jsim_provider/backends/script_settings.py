"""The lines of a job's script that give its command the submitter's niceness and soft limits."""

from collections.abc import Iterator

from jsim_provider.batch.process_settings import format_limit
from jsim_provider.batch.spec import JobSpec

# The option of ulimit, and its unit in setrlimit's. Those that would hinder the shell itself come last.
ULIMITS = {
    "CORE": ("c", 512),
    "CPU": ("t", 1),
    "RSS": ("m", 1024),
    "MEMLOCK": ("l", 1024),
    "RTPRIO": ("r", 1),
    "STACK": ("s", 1024),
    "DATA": ("d", 1024),
    "AS": ("v", 1024),
    "NOFILE": ("n", 1),
    "FSIZE": ("f", 512),
    "NPROC": ("u", 1),
}
# Those that some shell's ulimit lacks.
_PRLIMITS = ("SIGPENDING", "MSGQUEUE", "NICE", "RTTIME")

# A shell refuses a soft limit above the hard one.
_SOFT = b"""jsim_soft() { ulimit -S -$1 $2 || ulimit -S -$1 "$(ulimit -H -$1)"; }"""
# dash has another letter for the number of processes.
_NPROC_OPTION = b"jsim_u=u; ulimit -u >/dev/null 2>&1 || jsim_u=p"
# nice complains, and goes on, when it is not allowed to lower the niceness.
_NICE = b"""\
jsim_step=$((%d - $(nice 2>/dev/null || echo 0)))
if [ $jsim_step -gt 0 ] || { [ $jsim_step -lt 0 ] && [ -z "$(nice -n $jsim_step true 2>&1)" ]; }; then
set -- "$(command -v nice)" -n $jsim_step "$@"
fi"""
# In a subshell, $$ is not its own ID. One call sets them all, unless one is above its hard limit.
_PRLIMIT = b"""\
if command -v prlimit >/dev/null; then
jsim_prlimit() { prlimit --pid "$jsim_pid" "$@"; }
jsim_pid=$(exec sh -c 'echo $PPID')
jsim_prlimit %(options)s || for jsim_each in %(options)s; do
jsim_name=${jsim_each%%=*}
jsim_prlimit $jsim_each || jsim_prlimit $jsim_name="$(jsim_prlimit $jsim_name --raw --noheadings --output HARD)":
done
fi 2>/dev/null"""


def prlimit_lines(spec: JobSpec) -> Iterator[bytes]:
    """They set the soft limits that `ulimit` can't, where the host has prlimit. NICE bounds what `nice` may then do."""
    if spec.soft_limits is None:
        return
    wanted = spec.soft_limits.given()
    options = [f"--{name.lower()}={format_limit(wanted[name])}:" for name in _PRLIMITS if name in wanted]
    if options:
        yield _PRLIMIT % {b"options": " ".join(options).encode()}


def niceness_lines(spec: JobSpec) -> Iterator[bytes]:
    """They put `nice` before the command in `$@`, if it is to have another niceness than the script and may."""
    if spec.niceness is not None:
        yield _NICE % spec.niceness


def soft_limit_lines(spec: JobSpec) -> Iterator[bytes]:
    """Each is set as far as the hard limit there allows. One that the job names itself is left alone."""
    if spec.soft_limits is None:
        return
    wanted = spec.soft_limits.given()
    for limit in spec.rlimits:
        wanted.pop(limit.name, None)
    yield _SOFT
    yield _NPROC_OPTION
    yield b"{ :"
    for name, (option, unit) in ULIMITS.items():
        if name in wanted:
            letter = option
            if name == "NPROC":
                letter = "$jsim_u"
            yield f"jsim_soft {letter} {format_limit(wanted[name], unit)}".encode()
    yield b"} 2>/dev/null"
