"""Each parser, with what the server goes on to do with its result. A target returns, or raises JsimError."""

import os
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec
from fuzz import samples
from fuzz.mutation import mutate_bytes, mutate_xml
from unit.languages.test_matching import HOST
from unit.test_query import JOB, JOBS

from jsim_provider.backends.script import parse_record
from jsim_provider.batch import notation
from jsim_provider.batch.admission import check_spec
from jsim_provider.batch.calendar import format_time, time_zone, window_state
from jsim_provider.batch.expansion import job_spec
from jsim_provider.batch.matching import judge
from jsim_provider.batch.network import format_rules, parse_rules
from jsim_provider.batch.recurrence import Recurrence
from jsim_provider.batch.schedule import Calendar, Cron, Interval
from jsim_provider.batch.site import Site, SiteApplication, resolve
from jsim_provider.batch.spec import JobSpec
from jsim_provider.cim import query
from jsim_provider.cli.parameters import parse_time
from jsim_provider.config import load_config
from jsim_provider.errors import InvalidError, UnsupportedError
from jsim_provider.formats import units
from jsim_provider.languages.document import decoded, read_document
from jsim_provider.languages.jsdl.writer import write_jsdl
from jsim_provider.languages.sbatch.directives import read_directives
from jsim_provider.languages.sbatch.job import Choices, with_directives
from jsim_provider.server.trust import parse_grid_map
from jsim_provider.web.instances import parse_path
from jsim_provider.wire.values import coerce, format_datetime

NOW = 1_806_195_600  # the clocks of Paris go forward
PARIS = ZoneInfo("Europe/Paris")
SITE = Site((SiteApplication("Date", "date"),), {"MPI": ("mpiexec", "-n", "{processes}")}, {"TMP": "/tmp"})


class Target(NamedTuple):
    run: Callable[[bytes], object]
    samples: list[bytes]
    mutate: Callable = mutate_bytes


def of_text(run, texts):
    return Target(lambda data: run(data.decode(errors="surrogateescape")), [text.encode() for text in texts])


def admit(spec):
    check_spec(spec)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(spec), type=JobSpec) == spec


def document(data):
    spec = read_document(data, now=NOW, zone=PARIS).spec
    with suppress(InvalidError):
        decoded(data)
    admit(spec)
    write_jsdl(spec)
    for index in (spec.array.first, spec.array.indexes[-1]) if spec.array else [0]:
        judge(job := job_spec(spec, index), HOST, NOW)
        with suppress(UnsupportedError):
            resolve(job, SITE)


def as_fields():
    """Documents whose Field elements hold whole parts of a job as JSON."""
    specs = [read_document(each, now=NOW, zone=PARIS).spec for each in samples.JSDL + samples.JDML]
    found = []
    for spec in specs:
        fields = b"".join(
            b'<Field xmlns="urn:jsim:jsdl:1" name="%b"><![CDATA[%b]]></Field>'
            % (name.encode(), msgspec.json.encode(value))
            for name, value in msgspec.to_builtins(spec).items()
        )
        program = b"<Application><ApplicationName>Date</ApplicationName></Application>"
        found.append(b"<JobDefinition><JobDescription>%b%b</JobDescription></JobDefinition>" % (program, fields))
    return found


def selection(language, text):
    if language == "DMTF:FQL":
        query.compile_filter(query.parse_filter(language, text), JOBS).matches(JOB)
    else:
        query.compile_query(query.parse_query(language, text), JOBS).matches(JOB)


def script(data):
    admit(with_directives(JobSpec(executable=b"true"), read_directives(data), Choices(), datetime.now(UTC)))


def occurrences(schedule):
    recurrence = Recurrence(id=1, name="fuzz", owner="ann", schedule=schedule, time_zone=PARIS.key)
    times = [NOW, *islice(recurrence.times_after(NOW), 3)]
    assert times == sorted(set(times))
    format_time(times[-1], PARIS)


def numbers(text, *types):
    """As they come from a CIM client."""
    words = text.split()
    if len(words) != len(types):
        raise InvalidError("not the numbers of a schedule")
    return [coerce("number", word, kind) for word, kind in zip(words, types, strict=True)]


def window(text):
    found = notation.parse_window(text)
    assert notation.parse_window(notation.format_window(found)) == found
    assert window_state((found,), PARIS, NOW)[1] > NOW


def round_trip(parse, write, text):
    value = parse(text)
    assert parse(write(value)) == value


def configuration(data):
    with open(os.memfd_create("jsim.toml"), "wb", buffering=0) as file:
        file.write(data)
        load_config(Path(f"/proc/self/fd/{file.fileno()}"))


def grid_map(data):
    try:
        parse_grid_map(data)
    except ValueError as error:
        raise InvalidError(str(error)) from None


def cim_time(text):
    format_datetime(coerce("time", text, "datetime"))


TARGETS = {
    "jsdl": Target(document, samples.JSDL, mutate_xml),
    "jsdl-fields": Target(document, as_fields(), mutate_xml),
    "jdml": Target(document, samples.JDML, mutate_xml),
    **{name: of_text(partial(selection, name), texts) for name, texts in samples.QUERIES.items()},
    "sbatch": Target(script, samples.SCRIPTS),
    "cron": of_text(lambda text: occurrences(Cron(text)), samples.CRON),
    "calendar": of_text(
        lambda text: occurrences(Calendar(*numbers(text, "uint8", "sint8", "sint8", "real64"))), samples.CALENDARS
    ),
    "interval": of_text(lambda text: occurrences(Interval(*numbers(text, "real64", "real64"))), samples.INTERVALS),
    "window": of_text(window, samples.WINDOWS),
    "time-zone": of_text(time_zone, ["Europe/Paris", "Etc/GMT+5", "America/Argentina/Salta"]),
    "time": of_text(parse_time, ["2030-01-31T18:00+01:00", "tomorrow 6:30", "+2h", "in 1h 30m", "2 days"]),
    "duration": of_text(lambda text: units.format_duration(units.parse_duration(text)), ["1h30m", "2 days", "1:30:00"]),
    "size": of_text(lambda text: units.format_size(units.parse_size(text)), ["512M", "1.5 GiB"]),
    "array": of_text(lambda text: admit(JobSpec(executable=b"true", array=notation.parse_array(text))), ["0-90:10%4"]),
    "dependency": of_text(partial(round_trip, notation.parse_dependency, notation.format_dependency), ["A12:any"]),
    "resource": of_text(partial(round_trip, notation.parse_resource, notation.format_resource), ["gpu=2"]),
    "firewall": of_text(lambda text: format_rules(parse_rules([text])), samples.FIREWALLS),
    "cim-time": of_text(cim_time, ["20240301120000.000000+060", "00000001000130.000000:000"]),
    "console-path": of_text(parse_path, ['["A",{"Job":["B",{"InstanceID":"1"},"root/cimv2"],"N":1},"interop"]']),
    "configuration": Target(configuration, samples.CONFIGURATIONS),
    "grid-mapfile": Target(grid_map, samples.GRID_MAPS),
    "exit-record": Target(parse_record, samples.EXIT_RECORDS),
}
