"""Every option of `sbatch`, with what jsim does about it, and the reading of words that give them.

To apply one more, move it to `_APPLIED` with the reader of its value, and use that value in `job.py`.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch import values
from jsim_provider.languages.terms import suggestion


class Takes(Enum):
    """Whether an option has a value."""

    VALUE = auto()
    OPTIONAL_VALUE = auto()  # only joined to the option, as in --nice=5
    NOTHING = auto()


class Option(NamedTuple):
    """One with a `refusal` refuses the job, and one with a `warning` can't change its result."""

    name: str
    letter: str | None = None
    read: Callable[[str], Any] = str
    takes: Takes = Takes.VALUE
    refusal: str | None = None
    warning: str | None = None


def _flag(name: str, letter: str | None = None, warning: str | None = None) -> Option:
    return Option(name, letter, takes=Takes.NOTHING, warning=warning)


def _refused(reason: str, names: str) -> Iterator[Option]:
    """Each of `names` is `name` or `name/letter`."""
    for entry in names.split():
        name, _, letter = entry.partition("/")
        yield Option(name, letter or None, refusal=reason)


_APPLIED = (
    Option("job-name", "J", values.name),
    Option("partition", "p", values.one_partition),
    Option("nice", read=values.niceness, takes=Takes.OPTIONAL_VALUE),
    Option("array", "a", values.array),
    # When
    _flag("hold", "H"),
    Option("begin", "b"),
    Option("deadline"),
    Option("dependency", "d", values.dependencies),
    Option("kill-on-invalid-dep", read=values.fails_if_never_met),
    Option("time", "t", values.seconds),
    Option("signal", read=values.warning),
    # With what
    Option("nodes", "N", values.one_node),
    Option("ntasks", "n", values.count),
    Option("ntasks-per-node", read=values.count),
    Option("tasks-per-node", read=values.count),
    Option("cpus-per-task", "c", values.count),
    Option("cpus-per-gpu", read=values.count),
    Option("mincpus", read=values.count),
    Option("exclusive", read=values.whole_host, takes=Takes.OPTIONAL_VALUE),
    Option("mem", read=values.size),
    Option("mem-per-cpu", read=values.size),
    Option("mem-per-gpu", read=values.size),
    Option("gres", read=values.resources),
    Option("licenses", "L", values.resources),
    Option("gpus", "G", values.gpu_count),
    Option("gpus-per-node", read=values.gpu_count),
    Option("gpus-per-task", read=values.gpu_count),
    # In what surroundings
    Option("chdir", "D", os.fsencode),
    Option("export", read=values.export),
    Option("input", "i", values.file_name),
    Option("output", "o", values.file_name),
    Option("error", "e", values.file_name),
    Option("open-mode", read=values.appends),
)
# A queue on a Slurm cluster settles these for all its jobs.
QUEUE_OPTIONS = (Option("account", "A"), Option("qos", "q"), Option("constraint", "C"), Option("reservation"))
# Labels, what only concerns sbatch's own output, and leave to do what jsim never does.
_HARMLESS = (
    Option("comment"),
    Option("wckey"),
    Option("time-min"),
    Option("wait-all-nodes"),
    Option("no-kill", "k", takes=Takes.OPTIONAL_VALUE),
    _flag("no-requeue"),
    _flag("oversubscribe", "s"),
    _flag("contiguous"),
    _flag("use-min-nodes"),
    _flag("ignore-pbs"),
    _flag("parsable"),
    _flag("quiet", "Q"),
    _flag("verbose", "v"),
    _flag("requeue", warning="jsim runs a job again only with --retries"),
    Option("mail-type", warning="jsim sends no mail"),
    Option("mail-user", warning="jsim sends no mail"),
    Option("profile", warning="jsim collects no profiles"),
    Option("acctg-freq", warning="jsim samples at its own pace"),
)
_REFUSED = (
    *_refused(
        "the queue decides where a job runs",
        "nodelist/w nodefile/F exclude/x prefer batch clusters/M cluster-constraint switches spread-job tmp "
        "segment spread-segments consolidate-segments",
    ),
    *_refused(
        "jsim counts CPUs and GPUs, and does not place or bind tasks",
        "ntasks-per-core ntasks-per-socket ntasks-per-gpu sockets-per-node cores-per-socket threads-per-core "
        "extra-node-info/B core-spec/S thread-spec hint distribution/m overcommit/O mem-bind gpu-bind gres-flags "
        "gpus-per-socket tres-bind tres-per-task",
    ),
    *_refused("it is for sbatch's command line", "wrap wait/W test-only help/h usage version/V"),
    *_refused("a job runs as its submitter", "uid gid"),
    *_refused("priorities are on the queue's scale; give jsim's --priority, or --nice", "priority"),
    *_refused(
        "jsim has nothing like it",
        "bb bbf container container-id runtime cpu-freq gpu-freq power reboot delay-boot network mcs-label extra "
        "export-file get-user-env propagate mem-update oom-kill-step resources resv-ports stepmgr",
    ),
)

OPTIONS = {option.name: option for option in (*_APPLIED, *QUEUE_OPTIONS, *_HARMLESS, *_REFUSED)}
_BY_LETTER = {option.letter: option for option in OPTIONS.values() if option.letter}


def read_options(words: Iterable[str]) -> Iterator[tuple[Option, Any]]:
    """Each option with its value, by the rules of getopt_long(3). Raises InvalidError, which names the option."""
    remaining = deque(words)
    while remaining:
        option, written, joined = _next_option(remaining)
        if option.refusal:
            raise InvalidError(f"{written} can't be applied: {option.refusal}")
        if option.takes is Takes.NOTHING and joined is not None:
            raise InvalidError(f"{written} takes no value")
        text = joined or ""
        if option.takes is Takes.VALUE and joined is None and remaining:
            text = remaining.popleft()
        if option.takes is Takes.VALUE and not text:
            raise InvalidError(f"{written} has no value")
        try:
            value = option.read(text)
        except InvalidError as error:
            raise InvalidError(f"{written}: {error}") from None
        yield option, value


def _next_option(remaining: deque[str]) -> tuple[Option, str, str | None]:
    """The option, how to name it, and the value that is joined to it."""
    word = remaining.popleft()
    if word.startswith("--"):
        name, equals, joined = word[2:].partition("=")
        option = _named(name)
        if not equals:
            return option, f"--{option.name}", None
        return option, f"--{option.name}", joined
    if not word.startswith("-") or word[1:2] not in _BY_LETTER:
        raise InvalidError(f"{word[:80]!r} is not an option of sbatch")
    option, rest = _BY_LETTER[word[1]], word[2:]
    if rest and option.takes is Takes.NOTHING:  # more letters follow, as in -HQ
        remaining.appendleft(f"-{rest}")
        rest = ""
    return option, f"-{option.letter} (--{option.name})", rest or None


def _named(name: str) -> Option:
    """A name may be cut short, as long as no other begins the same way."""
    if name in OPTIONS:
        return OPTIONS[name]
    candidates = [each for each in OPTIONS if each.startswith(name)]
    if len(candidates) == 1:
        return OPTIONS[candidates[0]]
    if name and candidates:
        raise InvalidError(f"--{name} could be any of {', '.join(f'--{each}' for each in candidates)}")
    raise InvalidError(f"{'--' + name[:80]!r} is not an option of sbatch{suggestion(name, OPTIONS)}")
