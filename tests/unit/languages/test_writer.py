import msgspec
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from lxml import etree
from unit.languages.documents import EXAMPLES, spec_of

from jsim_provider.batch.application import Anchor, Application, FileSystem, Parallel
from jsim_provider.batch.confinement import FaultTolerance, NetworkRule, Rlimit, RlimitName
from jsim_provider.batch.expressions import Attribute, Call, Constant
from jsim_provider.batch.lines import Lines
from jsim_provider.batch.process_settings import SoftLimits
from jsim_provider.batch.requirements import Bound, Demand, Quantity, Requirements, Span, Volume
from jsim_provider.batch.slurm_terms import SlurmTerms
from jsim_provider.batch.spec import Array, Dependency, JobSpec, Window
from jsim_provider.batch.transfers import Credential, StagedFile, Substitution, TemplateFile
from jsim_provider.languages.jsdl.writer import write_jsdl


def some(strategy, least=0):
    return st.lists(strategy, min_size=least, max_size=3).map(tuple)


def maybe(strategy):
    return st.none() | strategy


def struct(kind, required=None, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional).map(lambda fields: kind(**fields))


texts = st.text(max_size=6) | st.text(" \t\r\n<&%:/#=[.a1\0\x85\xa0\ufffe", max_size=6)
names = texts.filter(bool)
raw = st.binary(max_size=6) | texts.map(str.encode)
whole, counts, flags = st.integers(0, 2**40), st.integers(1, 64), st.booleans()
reals = st.floats(allow_nan=False, allow_infinity=False)
file_names = names.filter(lambda name: name[0] != "/" and "\0" not in name and ".." not in name)
bounds = st.builds(Bound, st.floats(0, 100), flags, maybe(st.floats(0, 1)))
spans = st.one_of(
    st.builds(Span, bounds, st.none(), maybe(st.floats(0, 9))),
    st.builds(Span, st.none(), bounds),
    st.tuples(bounds, bounds).map(lambda pair: Span(*sorted(pair, key=lambda bound: bound.value))),
)
expressions = st.recursive(
    st.builds(Constant, st.one_of(st.none(), flags, whole, reals, texts)) | st.builds(Attribute, names),
    lambda inner: st.builds(Call, st.sampled_from(["&&", "strcat"]), some(inner)),
    max_leaves=4,
)
quantities = st.from_type(Quantity)
ports = st.tuples(st.integers(1, 80), st.integers(80, 65535))
FIELDS = {
    "requeue": flags,
    "restart_each_window": flags,
    "on_end": maybe(raw),
    "mail_to": st.tuples(names),
    "mail_events": st.tuples(names),
    "slurm": st.builds(SlurmTerms, st.tuples(st.tuples(names, texts)), maybe(raw), maybe(raw), flags),
    **dict.fromkeys(["arguments", "environment", "inherited_environment"], some(raw)),
    **dict.fromkeys(["script", "working_directory", "stdin", "stdout", "stderr", "input_line"], raw),
    **dict.fromkeys(["name", "queue", "time_zone", "description", "user_name", "group_name"], texts),
    **dict.fromkeys(["annotations", "projects"], some(texts)),
    **dict.fromkeys(["hold", "exclusive", "delegation", "open_session", "x11", "start_on_attach"], flags),
    **dict.fromkeys(["wall_seconds", "cpu_milliseconds", "memory_bytes", "expected_seconds"], whole),
    **dict.fromkeys(["warning_signal", "warning_seconds", "retries", "cpus"], counts),
    **dict.fromkeys(["start_at", "deadline", "retry_seconds"], reals | st.floats(0, 2e9)),
    **dict.fromkeys(["umask", "niceness", "earlier_attempts"], st.integers(0, 19)),
    "append_output": flags,
    "soft_limits": struct(SoftLimits, CPU=st.just(-1), NOFILE=whole, RTTIME=whole),
    "priority": st.integers(-9, 9),
    "resources": some(st.tuples(texts, counts)),
    "windows": some(st.builds(Window, some(st.integers(0, 6)), st.integers(0, 86399), st.integers(0, 86400))),
    "after": some(st.builds(Dependency, whole, flags, st.sampled_from(["success", "failure", "any"]))),
    "array": st.builds(Array, st.integers(0, 5), st.integers(5, 99), counts, maybe(counts)),
    "application": st.builds(Application, names, maybe(names)),
    "parallel": st.builds(Parallel, names, maybe(counts), maybe(counts), maybe(counts)),
    "file_systems": some(st.builds(FileSystem, names, maybe(names), maybe(st.just("spool")))),
    "anchors": some(st.builds(Anchor, names, st.sampled_from(["executable", "stdin", "working_directory"]))),
    "transfers": some(
        struct(
            StagedFile,
            {"name": file_names},
            sources=some(texts),
            targets=some(texts),
            content=raw,
            file_system=names,
            creation=st.sampled_from(["append", "dontOverwrite"]),
            delete_on_termination=flags,
            credential=st.builds(Credential, texts, texts),
        )
    ),
    "substitutions": some(st.builds(Substitution, st.builds(TemplateFile, file_names), names, texts)),
    "rlimits": some(st.builds(Rlimit, st.from_type(RlimitName), whole)),
    "requirements": struct(
        Requirements,
        candidate_hosts=some(names),
        operating_system=names | st.just("LINUX"),
        operating_system_version=names,
        architecture=names | st.just("arm"),
        host_count=counts,
        demands=some(st.builds(Demand, quantities, some(spans, 1))),
        condition=expressions,
        rank=expressions,
        volumes=some(st.builds(Volume, names, maybe(texts), some(texts))),
        scheduler=names,
    ),
    "network": some(
        st.builds(NetworkRule, some(st.sampled_from(["::1/128", "10.0.0.0/8"])), some(ports), some(st.just("udp")))
    ),
    "fault_tolerance": struct(
        FaultTolerance,
        initiators=some(st.sampled_from(["user", "system"])),
        checkpointer=names,
        container=names,
        namespaces=some(st.sampled_from(["pid", "uts"])),
        software_resources=some(names),
        period_seconds=counts,
        modes=some(st.just("full")),
    ),
    "inout": st.sampled_from(["raw", "tty"]),
}
specs = struct(JobSpec, {"executable": raw.filter(bool)}, **FIELDS)
# Shrinking a spec with this many fields takes minutes.
quick = settings(
    max_examples=100,
    phases=[Phase.generate],
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def test_the_generated_specs_have_every_field():
    elsewhere = {"sweep", "lines"}  # they must fit the array; see test_sweep.py and the next test
    assert {*FIELDS, "executable", "warnings", *elsewhere} == set(JobSpec.__struct_fields__)


@quick
@given(some(raw.filter(lambda line: b"\0" not in line), least=1))
def test_a_job_for_each_line_reads_back_equal(lines):
    spec = JobSpec(executable=b"gzip", arguments=(b"{}",), array=Array(1, len(lines)), lines=Lines.of(lines))
    assert spec_of(write_jsdl(spec)) == spec


@quick
@given(specs)
def test_any_spec_reads_back_equal_and_can_be_stored(spec):
    assert spec_of(write_jsdl(spec)) == spec
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(spec), type=JobSpec)
    assert (stored, hash(stored)) == (spec, hash(spec))


@quick
@given(spec=specs)
def test_any_spec_is_written_valid(ogf_schema, spec):
    ogf_schema.assertValid(etree.fromstring(write_jsdl(spec)))


@pytest.mark.parametrize("path", sorted((EXAMPLES / "jsdl").glob("*.xml")), ids=lambda path: path.stem)
def test_what_jsdl_can_say_is_written_in_its_terms(path):
    spec = spec_of(path.read_bytes())
    exported = write_jsdl(spec)
    assert exported.count(b"<jsim:Field") == path.read_bytes().count(b"<jsim:Field")
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(spec), type=JobSpec) == spec_of(exported)
