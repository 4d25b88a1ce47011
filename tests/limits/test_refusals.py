"""Each limit on a size, on a real server with capped memory: a large input works, and one past the limit is refused."""

import copy
import re
from contextlib import closing
from datetime import UTC, datetime

import pytest
import pywbem
import zeep
from limits.capped import capped_server, quickly
from pywbem import Uint32
from unit.languages.documents import equation, jdml, jsdl, tags

from jsim_provider.errors import InvalidError, JsimError
from support import eventually
from support.console import Visitor
from support.listeners import Hook, create, delivery_status, subscribe
from support.soap import PACKAGE, Soap, package
from support.soap import jdml as shell_job
from support.wire import ask, extrinsic, intrinsic, value

NOWHERE = "http://127.0.0.1:9/"
KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = capped_server(tmp_path_factory.mktemp("capped"), '[staging]\nmax_upload = "2M"')
    server.client.submit(["true"])
    yield server
    server.close()


def raw_request(server, change):
    answer = ask(server, change(intrinsic("GetQualifier", QualifierName=value("Key"))))
    if answer.status != 200:
        raise JsimError(f"HTTP {answer.status}: {answer.body.decode()}")


def padded(padding):
    """Inside a parameter, where a request may hold much."""
    return lambda server, n: raw_request(server, lambda raw: raw.edited("<VALUE>Key</VALUE>", padding(n)))


def query(condition):
    def run(server, n):
        terms = {"FilterQueryLanguage": "DMTF:FQL", "FilterQuery": condition(n), "MaxObjectCount": 9}
        server.wbem().OpenEnumerateInstances("CIM_BatchQueue", **terms)

    return run


def job(options):
    def submit(server, n):
        chosen = options(n)
        server.client.submit(["true", *chosen.pop("arguments", [])], **chosen)

    return submit


def array(server, n):
    server.client.cancel(server.client.submit(["true"], array=f"1-{n}").id)


def document(text):
    return lambda server, n: server.client.submit_document(text(n))


def sweep(*matches, function="<Values><Value>echo</Value></Values>"):
    nodes = "".join(tags(DocumentNode=tags(Match=match)) for match in matches)
    return tags(Sweep=tags(Assignment=nodes + function))


def swept_arguments(n):
    matches = (f"//j:Argument[{at + 1}]" for at in range(n))
    return jsdl(program=tags(Argument="a") * n, sweep=sweep(*matches))


def swept_jobs(n):
    return jsdl(program=tags(Argument=0), sweep=sweep("//j:Argument", function=f'<LoopInteger start="1" end="{n}"/>'))


def swept_checks(n):
    """Each of three numbers takes n values that are not known to be whole."""
    limits = tags(WallTimeLimit=1, CPUTimeLimit=1, CoreDumpLimit=1)
    loop = f'<LoopInteger start="1" end="{n}"/>'
    matches = (f"substring(//j:{name}, 1, 1)" for name in ("WallTimeLimit", "CPUTimeLimit", "CoreDumpLimit"))
    return jsdl(program=limits.replace(">1<", f">1.{'0' * 30}<"), sweep=sweep(*matches, function=loop))


def beside_a_sweep(text):
    return jsdl(text, sweep=sweep("//j:Executable"))


def hosts(*names):
    return jsdl(resources=tags(CandidateHosts="".join(tags(HostName=name) for name in names)))


def staged(n):
    file = "<DataStaging><FileName>f%d</FileName><CreationFlag>overwrite</CreationFlag></DataStaging>"
    return jsdl("".join(file % at for at in range(n)))


def input_files(server, n, size=1):
    soap = Soap(server)
    message = soap.message("submitJob", documentText=shell_job("true"), inputFile={"name": "f", "content": bytes(size)})
    first = message.find(".//{*}inputFile")
    for at in range(1, n):  # zeep itself keeps to the limit
        first.addnext(another := copy.deepcopy(first))
        another[0].text = f"f{at}"
    soap.post(message)


def mime_headers(server, n):
    soap = Soap(server)
    sound = package(soap.message("describeQueues"), {})
    soap.post(sound.replace(b"<root>", b"<root>\r\nX: " + b"x" * n), PACKAGE)


def mime_preamble(server, n):
    soap = Soap(server)
    soap.post(b"x" * n + b"\r\n" + package(soap.message("describeQueues"), {}), PACKAGE)


def named(class_name, **properties):
    return lambda server, n: create(server.wbem(), class_name, Name="n" * n, **properties)


def destination(server, url, **properties):
    """With no subscription, nothing is sent to it."""
    create(server.wbem(), "CIM_ListenerDestinationCIMXML", Name=f"n{len(url)}", Destination=url, **properties)


def form(server, **fields):
    response = Visitor(server).post("/console/submit", command="true", queue="default", **fields)
    if not response.ok:
        raise JsimError(f"HTTP {response.status_code}: {response.text}")


def check_route(server, n):
    server.wbem().InvokeMethod("CheckRoute", "JSIM_Backend", Via=["another"] * n)


def recurring(server, n):
    until = datetime(2099, 1, 1, tzinfo=UTC)
    server.client.create_recurring(f"r{n}", ["true"], cron="0 0 1 1 *".ljust(n), until=until)


# How to send a size; one that works, at the limit or far above the usual; one past the limit; words of the refusal.
LIMITS = {
    "head": (
        lambda server, n: raw_request(server, lambda raw: raw.with_headers(X="x" * n)),
        *(63 * KIB, 64 * KIB, "HTTP 400: .*65536 bytes"),
    ),
    "body": (padded(lambda n: value("x" * (n // 2 - 10)) * 2), 15 * MIB, 16 * MIB, "HTTP 413: .*16777216 bytes"),
    "depth": (padded(lambda n: "<VALUE.ARRAY>" * n + "</VALUE.ARRAY>" * n), 250, 252, "HTTP 400: .*depth"),
    "markup": (padded(lambda n: f"<VALUE.ARRAY>{'<VALUE/>' * n}</VALUE.ARRAY>"), 10**5, 10**6, "1,000,000 tags"),
    "text": (padded(lambda n: value("x" * n)), 10**7 - 1, 10**7 + 1, "HTTP 400: .*(too long|huge text)"),
    "context time-out": (
        lambda server, n: server.wbem().OpenEnumerateInstances("CIM_BatchQueue", OperationTimeout=n),
        *(3600, 3601, "22 .*3600 seconds"),
    ),
    "query length": (query(lambda n: "Name = 'a'".ljust(n)), 16_384, 16_385, "15 .*limit is 16384"),
    "query nesting": (query(lambda n: "(" * n + "TRUE" + ")" * n), 32, 8000, "15 .*32 deep"),
    "patterns": (query(lambda n: " OR ".join(["Name LIKE 'a'"] * n)), 32, 33, "15 .*32 LIKE"),
    "pattern items": (query(lambda n: f"Name LIKE 'a{{{n}}}'"), 256, 999_999_999, "15 .*256 items"),
    "all pattern items": (query(lambda n: " OR ".join(["Name LIKE '.{128}'"] * n)), 4, 5, "15 .*512 items"),
    "pattern nesting": (query(lambda n: f"Name LIKE '{'(' * n}a{')' * n}'"), 16, 17, "15 .*16 deep"),
    "array": (array, 10_000, 1_000_001, "1,000,000"),
    "argument": (job(lambda n: {"arguments": ["a" * n]}), 131_071, 131_072, "131071 bytes"),
    "command": (job(lambda n: {"arguments": ["a" * 100_000] * n}), 20, 21, "2097152 bytes"),
    "job name": (job(lambda n: {"name": "n" * n}), 1024, 1025, "1024 characters"),
    "request ID": (job(lambda n: {"request_id": "r" * n}), 256, 257, "256 characters"),
    "CPU time": (
        document(lambda n: jsdl(program=tags(CPUTimeLimit=n))),
        *(4_294_967, 4_294_968, "4,?294,?967|49 days"),
    ),
    "retries": (job(lambda n: {"retries": n}), 100, 101, "retries must be from 0 to 100"),
    "dependencies": (job(lambda n: {"after": ["1"] * n}), 10_000, 10_001, "dependencies .* 10,000"),
    "windows": (job(lambda n: {"windows": ["mon 1-2"] * n}), 100, 101, "windows .* 100"),
    "hops": (check_route, 8, 9, "at most 8 times"),
    "controlled jobs": (
        lambda server, n: server.wbem().InvokeMethod(
            "ControlJobs", "JSIM_BatchService", JobIDs=["999999"] * n, Action="hold"
        ),
        *(1000, 1001, "1,000 JobIDs"),
    ),
    "queue name": (lambda server, n: server.client.create_queue("q" * n), 256, 257, "256 printable"),
    "recurring job's name": (
        lambda server, n: server.client.create_recurring("r" * n, ["true"], cron="@yearly"),
        *(256, 257, "256 printable"),
    ),
    "filter's name": (
        named("CIM_IndicationFilter", Query="SELECT * FROM CIM_InstDeletion", QueryLanguage="WQL"),
        *(256, 257, "256 printable"),
    ),
    "destination's name": (named("CIM_ListenerDestinationCIMXML", Destination=NOWHERE), 256, 257, "256 printable"),
    "cron": (recurring, 1000, 1001, "1000 characters"),
    "document": (document(lambda n: jsdl().ljust(n)), 8 * MIB, 8 * MIB + 1, "8 MiB"),
    "warnings": (document(lambda n: jsdl("<x:a/>" * n)), 1000, 1001, "1,000 warnings"),
    "anchors": (
        document(lambda n: jsdl(program='<Argument filesystemName="TMP">a</Argument>' * n)),
        *(1000, 1001, "1,000 elements have a filesystemName"),
    ),
    "requirements": (document(lambda n: hosts(*(f"node{at}" for at in range(n)), "*")), 1000, 100_000, "64 KiB"),
    "host name": (document(lambda n: hosts("[" * n, "*")), 255, 256, "255 characters"),
    "expression": (
        document(lambda n: jdml(equation("Real", "Rank", f"{'<Subtract>' * n}{tags(RealValue=1)}{'</Subtract>' * n}"))),
        *(63, 64, "64 deep"),
    ),
    "sweep jobs": (
        document(swept_jobs),
        *(100, 1_000_001, "1,000,000 jobs"),
    ),
    "sweep parameters": (document(swept_arguments), 200, 201, "200 parameters"),
    "sweep checks": (document(swept_checks), 100, 700_000, "2,000,000 values"),
    "match": (document(lambda n: jsdl(sweep=sweep(f"//j:Executable[{'1':{n - 16}}]"))), 500, 501, "500 characters"),
    "swept elements": (document(lambda n: beside_a_sweep(f"<x:a>{'<x:b/>' * n}</x:a>")), 9990, 10_000, "10,000 elem"),
    "swept depth": (document(lambda n: beside_a_sweep("<x:a>" * n + "</x:a>" * n)), 14, 15, "16 deep"),
    "staged files": (document(staged), 10_000, 10_001, "staged files .* 10,000"),
    "uploads": (lambda server, n: input_files(server, 1, n), MIB, 3 * MIB, "at most 2"),
    "envelope": (
        lambda server, n: Soap(server).submission.submitJob(documentText=" " * n + shell_job("true")),
        *(8 * MIB, 9 * MIB, "9 MiB"),
    ),
    "MIME headers": (mime_headers, 15 * KIB, 16 * KIB, "16384 bytes"),
    "MIME preamble": (mime_preamble, 15 * KIB, 17 * KIB, "16384 bytes"),
    "input files": (input_files, 100, 1001, "inputFile"),
    "destination": (lambda server, n: destination(server, NOWHERE.ljust(n, "a")), 2048, 2049, "2048 ASCII"),
    "destination text": (
        lambda server, n: destination(server, NOWHERE, Description="d" * n),
        4096,
        4097,
        "4096 characters",
    ),
    "form": (lambda server, n: form(server, padding="x" * n), 15 * MIB, 16 * MIB, "HTTP 413"),
    "form fields": (lambda server, n: form(server, **{f"f{at}": "" for at in range(n)}), 198, 199, "200 fields"),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_a_size(server, limit):
    send, large, too_large, words = LIMITS[limit]
    send(server, large)
    with quickly(server), pytest.raises((JsimError, pywbem.CIMError, zeep.exceptions.Fault)) as caught:
        send(server, too_large)
    assert re.search(words, str(caught.value)), str(caught.value)[:500]


def test_firewall_combinations(server):
    """Whether one within the limit is accepted depends on the host; the firewall's own tests see to that."""
    with quickly(server), pytest.raises(InvalidError, match="1,000"):
        server.client.submit(["true"], network=["tcp " + ",".join(map(str, range(1, 1002)))])


def test_a_queue_s_cpu_time(server):
    (path,) = (each for each in server.wbem().EnumerateInstanceNames("CIM_BatchQueue") if each["Name"] == "default")
    for milliseconds, status in ((2**32, 13), (2**32 - 1, 0)):
        setting = {"PropertyName": value("MaxJobCPUTime"), "NewValue": value(milliseconds)}
        name = path.tocimxml(ignore_namespace=True).toxml()
        assert ask(server, intrinsic("SetProperty", InstanceName=name, **setting)).cim_status == status


@pytest.mark.parametrize(
    ("line", "count", "cause"),
    [("#", 8 * MIB, "at most 4 MiB"), ("#SBATCH -J again", 200_000, "more than 64 KiB"), ("#", MIB, "--wrap")],
)
def test_a_long_script_is_read_whole_or_refused(server, tmp_path, line, count, cause):
    (script := tmp_path / "job.sh").write_text("#SBATCH -J early\n" + f"{line}\n" * count + "#SBATCH --wrap=x\n")
    with quickly(server), pytest.raises(InvalidError, match=cause):
        server.client.submit([script])


def test_the_audit_log_is_read_a_piece_at_a_time(server):
    wbem, job = server.wbem(), server.client.submit(["true"]).id
    for _ in range(11):
        wbem.InvokeMethod(
            "ControlJobs", "JSIM_BatchService", JobIDs=[job] * 1000, Action="reprioritize", Priority=Uint32(1)
        )
    with quickly(server):
        entries = ask(server, extrinsic("ReadAuditLog", "JSIM_BatchService", MaxEntries=value(2**31)))
    assert entries.xml.xpath("count(//*[@NAME='Numbers']//VALUE)") == 10_000
    assert len(list(server.client.audit_log())) > 11_000


@pytest.mark.parametrize(("size", "is_taken"), [(63 * KIB, True), (64 * KIB + 1, False)])
def test_a_listener_s_answer(server, size, is_taken):
    wbem, name = server.wbem(), f"answer{size}"
    with closing(Hook(lambda body: (200, {"X": "x" * size}, b""))) as hook:
        query = f"SELECT * FROM CIM_InstCreation WHERE SourceInstance.Name = '{name}'"
        subscribe(wbem, hook.url, query, name=name)
        server.client.create_queue(name)
        if not is_taken:
            eventually(lambda: len(hook.bodies) > 1)
            assert "more than 65536 bytes" in delivery_status(wbem, name)["LastError"]
            hook.answer = lambda body: (200, {}, b"")
        eventually(lambda: hook.bodies and not delivery_status(wbem, name)["Undelivered"])
    assert (len(hook.bodies) == 1) == is_taken


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """Another capped server, on which jobs start."""
    server = capped_server(tmp_path_factory.mktemp("running"))
    server.client.drain(False)
    yield server
    server.close()


@pytest.mark.parametrize(("size", "state"), [(MIB, "succeeded"), (64 * MIB + 1, "failed")])
def test_a_template(running, tmp_path, size, state):
    with (template := tmp_path / "t").open("wb") as file:
        file.truncate(size)
    staging = tags(FileName="t", CreationFlag="overwrite", Source=tags(URI=template.as_uri()))
    token = tags(FileSweep=tags(TemplateFile=tags(FileName="t")) + '<FileToken value="T"/>', Values=tags(Value=1))
    running.client.submit_document(jsdl(tags(DataStaging=staging), sweep=tags(Sweep=tags(Assignment=token))))
    job = running.finished(max((each.id for each in running.client.jobs()), key=int))
    assert (job.state, "at most 64M" in job.status) == (state, state == "failed")


def test_output_is_read_a_piece_at_a_time(running):
    running.finished(job := running.shell("head -c 3000000 /dev/zero"))
    wbem = running.wbem()
    (path,) = (each.path for each in wbem.EnumerateInstances("CIM_BatchJob") if each["JobID"] == job)
    assert wbem.InvokeMethod("ReadOutput", path, MaxBytes=pywbem.Uint32(2**31))[1]["NextOffset"] == MIB
    assert len(running.client.output(job)) == 3_000_000


def test_slow_sweep_paths_are_given_up(server):
    leaves = "".join(f"<x:b>{at}</x:b><x:c>c{at}</x:c>" for at in range(4900))
    slow = jsdl("<x:a>" * 12 + leaves + "</x:a>" * 12, sweep=sweep(*["(//*//*)[last()]"] * 200))
    with quickly(server), pytest.raises(InvalidError, match="2 s to evaluate"):
        server.client.submit_document(slow)
