import pytest
from msgspec.structs import replace
from unit.languages.documents import equation, jdml, jsdl, spec_of, tags

from jsim_provider.batch.matching import Amount, Fit, HostFacts, judge, rank_hosts
from jsim_provider.languages.jdml.terms import JDML_TERMS

GB = 10**9
HOST = HostFacts(
    name="node1.example",
    operating_system="Linux",
    operating_system_version="6.12.3-amd64",
    architecture="x86_64",
    cpus=4,
    cpu_hertz=3e9,
    physical_memory=Amount(4 * GB, 2 * GB),
    virtual_memory=Amount(8 * GB, 6 * GB),
    disk=Amount(500_000, 100_000),
    uptime_seconds=100,
    idle_percentage=40,
    load_average=1.5,
    file_systems=(("TMP", Amount(10, 10)),),
)
NEVER, NOT_NOW, YES = Fit


def verdict(resources, **facts):
    return judge(spec_of(jsdl(resources=resources)), replace(HOST, **facts), 0)


@pytest.mark.parametrize("attribute", ["tolerance", "x:tolerance", "dynamic-epsilon"])
@pytest.mark.parametrize(("total", "free", "fit"), [(4, 1.6, YES), (8, 2, YES), (4, 1.5, NOT_NOW), (3, 3, NEVER)])
def test_the_memory_example_of_the_xtreemos_paper(attribute, total, free, fit):
    resources = tags(IndividualPhysicalMemory=f'<Exact {attribute}="0.4">{4 * GB}</Exact>')
    assert verdict(resources, physical_memory=Amount(total * GB, free * GB)).fit is fit


@pytest.mark.parametrize(
    ("total", "free", "fit", "reason"),
    [
        (500_000, 15_000, YES, "meets"),
        (
            500_000,
            14_999,
            NOT_NOW,
            "free IndividualDiskSpace must be at least 15,000, and node1.example has 14,999",
        ),
        (500_000, 120_001, NOT_NOW, "must be at most 120,000"),
        (600_001, 100_000, NEVER, "must be at most 600,000"),
    ],
)
def test_the_disk_example_of_the_xtreemos_paper(total, free, fit, reason):
    lower = '<x:LowerBound tolerance=" 0.5 "> 30000\n</x:LowerBound>'
    upper = '<x:UpperBound tolerance=" 0.2 "> 600000\n</x:UpperBound>'
    found = verdict(tags(IndividualDiskSpace=tags(Range=lower + upper)), disk=Amount(total, free))
    assert found.fit is fit
    assert reason in found.reason


def system(name, version):
    return tags(
        OperatingSystem=tags(OperatingSystemType=tags(OperatingSystemName=name), OperatingSystemVersion=version)
    )


@pytest.mark.parametrize(
    ("resources", "fit"),
    [
        (tags(IndividualPhysicalMemory=tags(LowerBoundedRange=4 * GB)), YES),
        (tags(IndividualCPUSpeed='<LowerBoundedRange exclusiveBound="true">3e9</LowerBoundedRange>'), NEVER),
        (tags(IndividualCPUSpeed='<Exact epsilon="1e9">4e9</Exact>'), YES),
        (tags(IndividualCPUSpeed=tags(UpperBoundedRange=1e9, LowerBoundedRange=2e9)), YES),
        (tags(IndividualVirtualMemory=f'<Exact tolerance="1">{7 * GB}</Exact>'), NOT_NOW),
        (tags(IndividualNetworkBandwidth=1), NEVER),
        (tags(TotalPhysicalMemory=8 * GB), NEVER),
        (tags(TotalPhysicalMemory=8 * GB, TotalResourceCount=2), YES),
        (tags(Uptime=tags(LowerBoundedRange=101)), NOT_NOW),
        (tags(Uptime=101, IndividualCPUSpeed=4e9), NEVER),
        (tags(IdlePercentage=tags(Exact=80)), NOT_NOW),
        (tags(IdlePercentage='<Exact tolerance="0.5">80</Exact>'), YES),
        ('<FileSystem name="TMP"><DiskSpace>10</DiskSpace></FileSystem>', YES),
        ('<FileSystem name="TMP"><DiskSpace>11</DiskSpace></FileSystem>', NEVER),
        (system("LINUX", "6.12"), YES),
        (system("LINUX", "6.1"), NEVER),
        (system("AIX", "6.12"), NEVER),
        (tags(CPUArchitecture=tags(CPUArchitectureName="x86")), YES),
        (tags(CPUArchitecture=tags(CPUArchitectureName="arm")), NEVER),
        (tags(CandidateHosts=tags(HostName="other") + tags(HostName="*.EXAMPLE")), YES),
        (tags(CandidateHosts=tags(HostName="node2.example")), NEVER),
    ],
)
def test_jsdl_requirements(resources, fit):
    assert verdict(resources).fit is fit


def over(name, number):
    return tags(Greater=f'<Attribute name="{name}"/>' + tags(IntegerValue=number))


def requiring(condition):
    return spec_of(jdml(equation("Boolean", "Requirements", condition)))


@pytest.mark.parametrize(
    ("condition", "fit"),
    [
        (over("other.MEMORY", 3000), YES),
        (over("Memory", 4000), NEVER),
        (over("FreeMemory", 3000), NOT_NOW),
        (over("CurrentTime", 5), NOT_NOW),
        (tags(And=over("FreeMemory", 3000) + over("Cpus", 4)), NEVER),
        (tags(Or=over("FreeMemory", 3000) + over("Cpus", 4)), NOT_NOW),
        (over("Gpus", 0), YES),
        (over("Tapes", 0), NEVER),
        (tags(Not=over("Tapes", 0)), NEVER),
    ],
)
def test_jdml_requirements(condition, fit):
    assert judge(requiring(condition), replace(HOST, attributes=(("GPUs", 1),)), 0).fit is fit


def test_the_reason_names_the_clause_that_fails():
    reason = judge(requiring(tags(And=over("Memory", 1) + over("Cpus", 4))), HOST, 0).reason
    assert reason == "Requirements (Cpus > 4) is not true on node1.example; Cpus is 4"


@pytest.mark.parametrize("name", [term.name for term in JDML_TERMS["host"]])
def test_each_published_attribute_of_a_host_is_defined(name):
    assert judge(requiring(tags(IsNot=f'<Attribute name="{name}"/><Undefined/>')), HOST, 0).fit is YES


def test_rank_orders_the_hosts_that_fit():
    rank = equation("Real", "Rank", '<Attribute name="LoadAvg"/>')
    spec = spec_of(jdml(rank, equation("Boolean", "Requirements", over("Cpus", 1))))
    hosts = [
        replace(HOST, name=name, cpus=cpus, load_average=load)
        for name, cpus, load in (("negative", 2, -1), ("unknown", 2, None), ("small", 1, 9), ("best", 2, 2))
    ]
    assert [host.name for host in rank_hosts(spec, hosts, 0)] == ["best", "unknown", "negative"]


def test_a_hint_prefers_the_host_with_the_volume():
    volume = '<Volume id="Default"><File>out.txt</File><File>tmpdir/process.txt</File></Volume>'
    spec = spec_of(jsdl(tags(SchedulingHint=f'<FileSystem type="XtreemFS">{volume}</FileSystem>')))
    near = replace(HOST, volumes=("Default",))
    assert rank_hosts(spec, [HOST, near], 0) == [near, HOST]
