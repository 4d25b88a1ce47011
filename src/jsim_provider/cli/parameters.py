"""Option values as people type them, and the options that describe a job."""

import os
import re
import signal
from collections.abc import Callable
from datetime import datetime, time, timedelta, tzinfo
from typing import Any

import click

from jsim_provider.cli.common import given, options, submitter_environment
from jsim_provider.errors import InvalidError
from jsim_provider.formats.units import parse_duration, parse_size
from jsim_provider.formats.variables import sort_variables


class Parsed(click.ParamType):
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except InvalidError as error:
            self.fail(str(error), param, ctx)


def parse_time(text: str, zone: tzinfo | None = None) -> datetime:
    """A time that names no zone is in this one, which by default is this machine's."""
    cleaned, now = text.strip().lower(), datetime.now(zone)
    try:
        if cleaned == "now":
            return now
        if delay := re.fullmatch(r"(?:(?:now *)?\+|in )(.*)|([\d.]+ *[a-z]+(?: *[\d.]+ *[a-z]+)*)", cleaned):
            return now.astimezone() + timedelta(seconds=parse_duration(delay[1] or delay[2] or ""))
        if clock := re.fullmatch(r"(?:(today|tomorrow) +)?(\d\d?):(\d\d)(?::(\d\d))?", cleaned):
            moment = datetime.combine(now, time(int(clock[2]), int(clock[3]), int(clock[4] or 0)), zone)
            return moment + timedelta(days=clock[1] == "tomorrow" or (not clock[1] and moment <= now))
        moment = datetime.fromisoformat(text.strip())
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone()
    except (ValueError, OverflowError):
        raise InvalidError(
            f"{text!r} is not a time; write it like 2030-01-31T18:00, 18:00, 'tomorrow 6:30' or +2h"
        ) from None


def _parse_time_in_chosen_zone(text: str) -> datetime:
    name = given(click.get_current_context().params).get("time_zone")
    if name is None:
        return parse_time(text)
    from jsim_provider.batch.calendar import time_zone

    return parse_time(text, time_zone(name))


def _parse_signal(text: str) -> int:
    if text.isdecimal():
        return int(text)
    try:
        return signal.Signals["SIG" + text.upper().removeprefix("SIG")].value
    except KeyError:
        raise InvalidError(f"{text!r} is not a signal, such as USR1") from None


def or_none(kind: click.ParamType) -> Parsed:
    return Parsed(kind.name, lambda text: None if text.lower() == "none" else kind.convert(text, None, None))


DURATION = Parsed("duration", parse_duration)
SIZE = Parsed("size", parse_size)
TIME = Parsed("time", _parse_time_in_chosen_zone)
WORDS = Parsed("list", lambda text: text.replace(",", " ").split())

run_options = options(
    click.option("-q", "--queue", metavar="NAME", help="Default: default."),
    click.option("-p", "--priority", type=int, help="On the queue's scale; by default 1 is highest and 100 lowest."),
    click.option("-t", "--wall-time", type=DURATION, help="Limit on running time, such as 90s or 2h."),
    click.option("--cpu-time", type=DURATION, help="Limit on the CPU time of all its processes."),
    click.option("-m", "--memory", type=SIZE, help="Memory to set aside and to limit it to, such as 4G."),
    click.option("-c", "--cpus", type=int, help="How many slots it takes. Default: 1."),
    click.option("--exclusive", is_flag=True, help="Take every slot."),
    click.option("--gpus", type=int, help="GPUs, handed out through CUDA_VISIBLE_DEVICES."),
    click.option("--resource", "resources", multiple=True, metavar="NAME=N", help="A countable resource."),
    click.option("--warning-signal", type=Parsed("signal", _parse_signal), help="Sent before the wall limit."),
    click.option("--warning-time", type=DURATION, help="How long before. Default: 60s."),
    click.option("--window", "windows", multiple=True, metavar="WINDOW", help="Such as 'mon-fri 20:00-06:00'."),
    click.option(
        "--time-zone", metavar="ZONE", is_eager=True, help="Of all times given. Default: $TZ, or the server's."
    ),
    click.option("--retries", type=int, help="How often to run it again after a failure."),
    click.option("--retry-delay", type=DURATION, help="Before the first retry; it doubles. Default: 10s."),
    click.option("--array", metavar="RANGE", help="1-100, 0-90:10 (in steps), or 1-100%4 (4 at once)."),
    click.option(
        "--network", multiple=True, metavar="RULE", help="All it may connect to: '192.0.2.0/24 tcp 443', or none."
    ),
    click.option("--namespaces", type=WORDS, help="Its own, from network,pid,ipc,uts."),
    click.option("--container", "container_type", metavar="TYPE", help="cgroup: the kernel holds it to -c and -m."),
    click.option("--checkpointer", metavar="NAME", help="criu, or signal if it saves its own state."),
    click.option("--checkpoint-every", "checkpoint_period", type=DURATION, help="Take checkpoints periodically."),
    click.option("--checkpoint-by", "checkpoint_initiators", type=WORDS, help="From user,system,application."),
    click.option("--checkpoint-mode", "checkpoint_modes", metavar="MODE", help="full or incremental."),
    click.option("-e", "--env", multiple=True, metavar="NAME=VALUE", help="Set a variable."),
    click.option("--clean-env", is_flag=True, help="Don't pass on your environment."),
    click.option("-C", "--cwd", metavar="DIR", help="The working directory. Default: this one."),
)


def job_settings(typed: dict[str, Any], is_new: bool = True) -> Any:
    """The client's options from the command line's. A new job gets this environment and directory."""
    settings = given(typed)
    variables, is_clean = settings.pop("env", ()), settings.pop("clean_env", False)
    if malformed := [entry for entry in variables if "=" not in entry]:
        raise InvalidError(f"--env takes NAME=VALUE, not {malformed[0]!r}")
    if is_new or variables or is_clean:
        settings["environment"] = dict(entry.split("=", 1) for entry in variables)
    if is_new:
        held = {} if is_clean else submitter_environment()
        own, settings["inherited_environment"] = sort_variables(held)
        settings["environment"] = own | settings["environment"]
    if is_new:
        settings["implicit_directory"] = "cwd" not in settings
        settings["explicit_variables"] = [entry.partition("=")[0] for entry in variables]
    if is_new and "TZ" in os.environ and settings.keys() & {"windows", "cron", "every"}:
        from jsim_provider.config.host_zone import host_zone_name

        settings.setdefault("time_zone", host_zone_name())
    if is_new or "cwd" in settings:
        settings["working_directory"] = os.path.abspath(settings.get("cwd", "."))
    if settings.pop("cwd", None) and "PWD" in settings.get("environment", ()):
        settings["environment"]["PWD"] = settings["working_directory"]
    if gpus := settings.pop("gpus", 0):
        settings["resources"] = [*settings.get("resources", ()), f"gpu={gpus}"]
    if "after" in settings:
        settings["after"] = [each for listed in settings["after"] for each in listed.replace(",", " ").split()] or [""]
    return settings
