import pytest
from unit.languages.documents import NAMESPACES, assert_invalid, jsdl, spec_of, tags

from jsim_provider.batch.application import Parallel
from jsim_provider.batch.confinement import FaultTolerance, NetworkRule
from jsim_provider.batch.features import needed_features
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.transfers import Credential, StagedFile, shown_uri
from jsim_provider.languages.document import read_document
from jsim_provider.languages.errors import UnrecognisedTermError

VARIATION = tags(SPMDVariation="urn:x/MPI")


def exact(**values):
    return "".join(tags(**{name: tags(Exact=value)}) for name, value in values.items())


def test_a_plain_command_needs_nothing_more():
    spec = spec_of(jsdl(program=tags(Argument="a  b") + '<Argument/><Argument xml:space="preserve"> c</Argument>'))
    assert spec == JobSpec(executable=b"echo", arguments=(b"a  b", b"", b" c"))
    assert needed_features(spec) == []


def test_every_posix_limit():
    names = "WallTime FileSize CoreDump DataSegment LockedMemory Memory OpenDescriptors PipeSize StackSize"
    names += " CPUTime ProcessCount VirtualMemory ThreadCount"
    spec = spec_of(jsdl(program=tags(**{f"{name}Limit": n for n, name in enumerate(names.split(), 1)})))
    assert (spec.wall_seconds, spec.memory_bytes, spec.cpu_milliseconds) == (1, 6, 10_000)
    assert {limit.name: limit.value for limit in spec.rlimits} == {
        "FSIZE": 2,
        "CORE": 3,
        "DATA": 4,
        "MEMLOCK": 5,
        "NOFILE": 7,
        "PIPE": 8,
        "STACK": 9,
        "NPROC": 11,
        "AS": 12,
        "THREADS": 13,
    }
    assert needed_features(spec) == [
        "rlimits",
        "PipeSizeLimit",
        "ThreadCountLimit",
        "memory limit",
        "wall time limit",
        "CPU time limit",
    ]


@pytest.mark.parametrize(
    ("resources", "cpus", "hosts"),
    [
        (tags(TotalCPUCount=tags(exact=" 4.0 ")), 4, 1),
        (tags(TotalCPUCount=3), 3, 1),
        (tags(TotalCPUCount=tags(UpperBoundedRange=8)), 1, 1),
        (tags(TotalCPUCount='<LowerBoundedRange exclusiveBound="true">2</LowerBoundedRange>'), 3, 1),
        (tags(TotalCPUCount='<Exact epsilon="1">4</Exact>'), 3, 1),
        (tags(TotalCPUCount=tags(Exact=16, Range=tags(LowerBound=2.5, UpperBound=6))), 3, 1),
        (exact(IndividualCPUCount=2, TotalResourceCount=3), 6, 3),
        (exact(IndividualCPUCount=2, TotalCPUCount=8), 8, 4),
        (exact(TotalCPUCount=8) + tags(IndividualCPUCount=tags(LowerBoundedRange=2)), 8, 1),
    ],
)
def test_the_fewest_cpus_and_hosts_are_reserved(resources, cpus, hosts):
    spec = spec_of(jsdl(resources=resources))
    assert (spec.cpus, spec.host_count) == (cpus, hosts)
    assert ("multiple hosts" in needed_features(spec)) == (hosts > 1)


def test_the_lowest_cpu_time_is_the_limit():
    both = exact(TotalCPUTime=30, IndividualCPUTime=10, TotalResourceCount=2)
    assert spec_of(jsdl(resources=both)).cpu_milliseconds == 20_000
    assert spec_of(jsdl(resources=both, program=tags(CPUTimeLimit=5))).cpu_milliseconds == 5000
    open_ended = read_document(jsdl(resources=tags(TotalCPUTime=tags(LowerBoundedRange=30))))
    assert open_ended.spec.cpu_milliseconds is None
    assert "sets no limit" in open_ended.warnings[0]


def test_totals_may_stand_in_the_application():
    document = jsdl().replace("</Application>", exact(TotalCPUCount=2) + "</Application>")
    assert spec_of(document).cpus == 2


def test_spmd_counts():
    counts = tags(NumberOfProcesses=4, ThreadsPerProcess=2, ProcessesPerHost=2)
    spec = spec_of(jsdl(program=counts + VARIATION, kind="SPMDApplication"))
    assert (spec.cpus, spec.host_count, spec.parallel) == (8, 2, Parallel("urn:x/MPI", 4, 2, 2))
    actual = '<NumberOfProcesses actualtotalcpucount="true"/>' + VARIATION
    spec = spec_of(jsdl(program=actual, resources=exact(TotalCPUCount=6), kind="SPMDApplication"))
    assert spec.parallel.processes == 6


def test_staging_with_a_credential_that_is_never_shown():
    login = tags(Credential=tags(UsernameToken=tags(Username="ann", Password="s3cret")))
    ends = tags(Source=tags(URI="sftp://a/in"), Target=tags(URI="out"))
    spec = spec_of(jsdl(tags(DataStaging=tags(FileName="d/f", CreationFlag="APPEND") + ends + login)))
    assert spec.transfers == (
        StagedFile("d/f", ("sftp://a/in",), ("out",), creation="append", credential=Credential("ann", "s3cret")),
    )
    assert "s3cret" not in repr(spec)
    assert needed_features(spec) == ["staging", "transfer:client", "transfer:sftp"]
    assert shown_uri("ftp://ann:s3/c@ret@host/file?key=s3cret") == "ftp://***@host/file?***"


@pytest.mark.parametrize(
    ("checkpointer", "resources", "needed_by"),
    [("criu", "", ["CRIU"]), ("signal", "", []), ("signal", "<Network/>", ["Network"])],
)
def test_a_namespace_that_is_declined_and_needed_is_warned_of(checkpointer, resources, needed_by):
    tolerance = tags(Checkpointer=checkpointer, ContainerParameter=tags(PidNS="no", IpcNS="no"))
    warnings = read_document(jsdl(tags(JobFaultTolerance=tolerance), resources=resources)).warnings
    assert list(warnings) == [
        f"line 1: the job gets its PidNS all the same, because {each} needs it" for each in needed_by
    ]


def test_the_xtreemos_terms_for_confinement():
    network = tags(Network=tags(Netmask="192.0.2.7/24", Ports="1000-2000, 60000,65000", Proto="TCP"))
    tolerance = tags(
        Initiator=tags(User=" yes ", OperatingSystem="true", Application="no"),
        Checkpointer=" BLCR ",
        CheckpointerVersion="0.8.2 ",
        ContainerType="cgroups",
        ContainerParameter=tags(NetworkNS="yes", PidNS="no", IpcNS="yes", Uts="yes"),
        ApplicationSoftwareResources=tags(Singleproc="yes", Sysipcshm="no", Files="yes"),
        CheckpointProtocol="Coordinated",
        CheckpointProtocolParameter=tags(Periodinseconds=5, Incremental="yes"),
    )
    document = jsdl(tags(JobFaultTolerance=tolerance, delegation="true", opensession="yes"), resources=network)
    spec = spec_of(document.replace("<Application><P", "<Application><x:inout>TTY</x:inout><x11>1</x11><P"))
    ports = ((1000, 2000), (60000, 60000), (65000, 65000))
    assert spec.network == (NetworkRule(("192.0.2.0/24",), ports, ("tcp",)),)
    assert spec.fault_tolerance == FaultTolerance(
        *(("user", "system"), "BLCR", "0.8.2", "cgroup", ("network", "ipc", "uts")),
        *(("singleproc", "files"), "coordinated", 5, ("incremental",)),
    )
    assert spec.inout == "tty"
    assert needed_features(spec) == [
        "Network",
        "JobFaultTolerance",
        "delegation",
        "opensession",
        "inout",
        "x11",
    ]


def test_an_empty_network_allows_nothing():
    spec = spec_of(jsdl(resources="<x:Network/>"))
    assert (spec.network, needed_features(spec)) == ((), ["Network"])


def test_what_is_ignored_is_reported():
    document = jsdl("\n<x:Colour/>", program='<Argument shade="dark">a</Argument>loose')
    assert read_document(document).warnings == (
        "line 1: the attribute shade of Argument is unknown, and is ignored",
        "line 1: the text directly inside POSIXApplication is ignored",
        "line 2: Colour in JobDescription is unknown, and is ignored",
    )


@pytest.mark.parametrize(
    ("document", "term"),
    [
        (jsdl(resources=tags(Network=tags(Port=80))), "Port"),
        (jsdl(tags(DataStaging=tags(FileName="f")), kind="x:OddApplication"), "OddApplication"),
        (jsdl('<jsim:Field name="colour">1</jsim:Field>'), "colour"),
    ],
)
def test_an_unknown_term_is_refused_where_skipping_it_would_do_harm(document, term):
    with pytest.raises(UnrecognisedTermError) as caught:
        read_document(document)
    assert caught.value.term == term


def field(name, value):
    return f'<jsim:Field name="{name}">{value}</jsim:Field>'


def sweep_field(path, type, value):
    places = f'[{{"path": {path}, "type": "{type}", "text": "f"}}]'
    values = f'{{"type": "Values", "values": ["f", "{value}"]}}'
    levels = f'[{{"assignments": [{{"values": {values}, "splices": [{{"place": 0, "start": 0, "end": 1}}]}}]}}]'
    return jsdl(
        tags(DataStaging=tags(FileName="f"))
        + field("array", '{"first": 1, "last": 2}')
        + field("sweep", f'{{"places": {places}, "levels": {levels}}}')
    )


INVALID = [
    (jsdl(program=tags(Executable="again")), "Executable", "only once"),
    (jsdl(program=tags(Argument="<b/>")), "Argument", "must hold text"),
    (jsdl(program=tags(Environment="v")), "Environment", "needs the attribute name"),
    (jsdl(program='<Environment name="a=b"/>'), "Environment", "'='"),
    (jsdl(program=tags(MemoryLimit=-1)), "MemoryLimit", "0 or more"),
    (jsdl(program=tags(MemoryLimit="1e30")), "MemoryLimit", "63 bits"),
    (jsdl(program=tags(NumberOfProcesses=2)), "NumberOfProcesses", "SPMDApplication"),
    (jsdl(kind="SPMDApplication"), "SPMDVariation", "missing"),
    (
        jsdl().replace("</Application>", "<MPIApplication>a</MPIApplication></Application>"),
        "MPIApplication",
        "one",
    ),
    (jsdl("<x:Network/>"), "Network", "put it in the Resources"),
    (jsdl(tags(WallTimeLimit=1)), "WallTimeLimit", "does not belong"),
    (jsdl(resources=exact(TotalCPUCount=1.5)), "TotalCPUCount", "no usable whole number"),
    (jsdl(resources=exact(TotalCPUCount=2, IndividualCPUCount=4)), "TotalCPUCount", "4 or more"),
    (jsdl(resources=exact(TotalDiskSpace="NaN")), "Exact", "must be a number"),
    (jsdl(resources=exact(IdlePercentage=101)), "IdlePercentage", "0 to 100"),
    (jsdl(resources="<Uptime><Some>1</Some></Uptime>"), "Uptime", "needs Exact"),
    (jsdl(resources=tags(Uptime=tags(Range=tags(LowerBound=2, UpperBound=1)))), "Range", "above"),
    (jsdl(resources=tags(Uptime='<Exact tolerance="2">1</Exact>')), "Exact/@tolerance", "0 to 1"),
    (jsdl(resources=tags(TotalCPUCount='<Exact tolerance="1">1</Exact>')), "TotalCPUCount", "no free amount"),
    (jsdl(resources=tags(CPUArchitecture=tags(CPUArchitectureName="z80"))), "CPUArchitectureName", "one of"),
    (jsdl(resources='<FileSystem name="A"/>' * 2), "FileSystem", "twice"),
    (jsdl(resources=tags(Network=tags(Ports="9-1"))), "Ports", "1 to 65535"),
    (jsdl(resources=tags(Network=tags(Netmask="fe80::%x; y/64"))), "Netmask", "address"),
    (jsdl(tags(DataStaging=tags(FileName="a/../../b"))), "FileName", "relative"),
    (jsdl(tags(DataStaging=tags(FileName="/b"))), "FileName", "relative"),
    (jsdl(field("transfers", '[{"name": "../b"}]')), "transfers", "relative"),
    (jsdl(field("retries", '"many"')), "retries", "wrong value"),
    (jsdl(field("priority", "1" * 30)), "priority", "wrong value"),
    (jsdl(field("deadline", "NaN")), "deadline", "finite"),
    (jsdl(field("array", '{"first": 1, "last": 2, "step": 0}')), "array", "step of 1 or more"),
    (jsdl(field("anchors", '[{"file_system": "A", "field": "arguments"}]')), "anchors", "past the end"),
    (sweep_field('["transfers", 0, "name"]', "string", "../b"), "sweep", "does not fit"),
    (sweep_field('["transfers", 0, "name"]', "file name", "../b"), "Field", "relative"),
    (sweep_field('["transfers", 1, "name"]', "file name", "b"), "sweep", "does not have"),
    (f"<JobDefinition {NAMESPACES}><JobDescription/></JobDefinition>", "Executable", "nothing to run"),
]


@pytest.mark.parametrize(("document", "term", "cause"), INVALID, ids=[term for _, term, _ in INVALID])
def test_invalid_terms(document, term, cause):
    assert_invalid(document, term, cause)
