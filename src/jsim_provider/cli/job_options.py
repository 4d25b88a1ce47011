"""The flags that describe a job, made from the table of options, and the client's keywords from what was typed."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from jsim_provider.cli.common import given, options
from jsim_provider.cli.parameters import DURATION, SIGNAL, SIZE, TIME, WORDS
from jsim_provider.client.surroundings import submitter_environment
from jsim_provider.errors import InvalidError
from jsim_provider.formats.variables import sort_variables
from jsim_provider.options.declaration import Kind, Option
from jsim_provider.options.lookup import CHANGEABLE_OPTIONS, RUN_OPTIONS, SINGLE_JOB_OPTIONS

Decorator = Callable[[Any], Any]

# Any other kind is passed on as it was typed.
_TYPES = {
    Kind.NUMBER: click.INT,
    Kind.SIGNAL: SIGNAL,
    Kind.SECONDS: DURATION,
    Kind.MILLISECONDS: DURATION,
    Kind.BYTES: SIZE,
    Kind.TIME: TIME,
    Kind.WORDS: WORDS,
}


def _flags_of(table: Mapping[str, Option]) -> Decorator:
    """Each passes its value under the client's keyword."""
    flags = []
    for keyword, option in table.items():
        if option.flag is None:
            continue
        flag = click.option(
            *option.flag.names.split(),
            keyword,
            type=_TYPES.get(option.kind),
            is_flag=option.kind is Kind.SWITCH or None,
            multiple=option.flag.repeats,
            is_eager=option.flag.is_read_first,
            metavar=option.flag.metavar,
            help=option.flag.help,
        )
        flags.append(flag)
    return options(*flags)


def _inout_flag(kind: str, help_text: str) -> Decorator:
    def only_one(context: click.Context, parameter: click.Parameter, kinds: tuple[str, ...]) -> str | None:
        if len(set(kinds)) > 1:
            raise click.UsageError("Give --tty for a terminal or --raw for none, not both")
        return next(iter(kinds), None)

    return click.option(f"--{kind}", "inout", flag_value=kind, multiple=True, callback=only_one, help=help_text)


_GPUS_FLAG = click.option("--gpus", type=int, help="GPUs, handed out through CUDA_VISIBLE_DEVICES.")
# For a job and a recurring job alike. Those written out here are short ways to give another option.
run_flags = options(
    _flags_of(RUN_OPTIONS),
    click.option("--clean-env", is_flag=True, help="Don't pass on your environment."),
    _GPUS_FLAG,
    _inout_flag("tty", "Give it a terminal to attach to."),
    _inout_flag("raw", "Give it input and output to attach to, with no terminal."),
)
single_job_flags = _flags_of(SINGLE_JOB_OPTIONS)
changeable_flags = options(_flags_of(CHANGEABLE_OPTIONS), _GPUS_FLAG)


def job_settings(typed: dict[str, Any], is_new: bool = True) -> Any:
    """The client's options from the command line's. A new job gets this shell's environment and directory."""
    settings = given(typed)
    variables = _variables(settings.pop("environment", ()))
    is_clean = settings.pop("clean_env", False)
    is_directory_given = bool(settings.get("working_directory"))
    if is_new:
        settings |= _from_this_shell(settings, variables, is_clean)
    elif variables or is_clean:
        settings["environment"] = variables
    if "working_directory" in settings:
        settings["working_directory"] = os.path.abspath(settings["working_directory"])
    if is_directory_given and "PWD" in settings.get("environment", ()):
        settings["environment"]["PWD"] = settings["working_directory"]
    gpus = settings.pop("gpus", None)
    if gpus == 0 and not is_new:
        settings.setdefault("resources", [])
    elif gpus:
        settings["resources"] = [*settings.get("resources", ()), f"gpu={gpus}"]
    if "after" in settings:
        # An empty ID is for the server to refuse: `--after "$ID"` must not come to mean "at once".
        settings["after"] = " ".join(settings["after"]).replace(",", " ").split() or [""]
    return settings


def _variables(entries: Sequence[str]) -> dict[str, str]:
    variables = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not equals:
            raise InvalidError(f"--env takes NAME=VALUE, not {entry!r}")
        variables[name] = value
    return variables


def _from_this_shell(settings: Mapping[str, Any], variables: dict[str, str], is_clean: bool) -> dict[str, Any]:
    """What a new job takes from its submitter, where the typed settings and variables leave room."""
    held = {}
    if not is_clean:
        held = submitter_environment()
    own, inherited = sort_variables(held)
    taken = {
        "environment": own | variables,
        "inherited_environment": inherited,
        "explicit_variables": list(variables),
        "working_directory": settings.get("working_directory", "."),
        "implicit_directory": "working_directory" not in settings,
    }
    is_timed = bool(settings.keys() & {"windows", "cron", "every"})
    if is_timed and "TZ" in os.environ and "time_zone" not in settings:
        from jsim_provider.config.host_zone import host_zone_name

        taken["time_zone"] = host_zone_name()
    return taken
