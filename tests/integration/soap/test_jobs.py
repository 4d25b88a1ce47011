"""Submitting, monitoring and controlling jobs with zeep."""

import hashlib
import random
import sqlite3
from contextlib import closing

import pytest
from lxml import etree
from zeep.wsse.username import UsernameToken

from jsim_provider.languages.jdml.terms import JDML_TERMS
from jsim_provider.languages.jsdl.terms import JSDL_TERMS
from support import ROOT, eventually, until_exists
from support.soap import OURS, PACKAGE, STATE, Soap, fault, jdml, optimise, package, section, string, strings

NOISE = b"\r\n\r\n--=_cu" + random.Random(1).randbytes(300_000) + b"\r\n"


@pytest.fixture
def soap(shared_server):
    return Soap(shared_server)


def words(status):
    return [f"{step.state.removeprefix(STATE)}/{step.detail}" for step in status.history]


@pytest.mark.parametrize("config", ["", "[server]\ntls = true"], ids=["http", "tls"])
def test_both_languages_run_from_the_wsdl_alone(start_server, config):
    soap = Soap(start_server(config=config))
    assert soap.url.startswith("https" if config else "http:")
    for language in ("jdml", "jsdl"):
        document = etree.parse(ROOT / f"examples/{language}/hello.xml").getroot()
        uri = soap.submission.submitJob(document={"_value_1": document}).jobURI
        status = soap.reaches(uri, "done")
        assert (status.exitCode, words(status)) == (0, ["pending/pending", "running/running", "done/succeeded"])
        assert soap.monitoring.getOutput(uri).data == b"hello, world\n"
    schema = etree.XMLSchema(etree.fromstring(soap.session.get(f"{soap.url}?xsd=jdml").content))
    schema.assertValid(etree.parse(ROOT / "examples/jdml/hello.xml"))


def test_it_is_the_same_job_in_pywbemcli_and_on_the_command_line(shared_server, soap):
    job = soap.shell("sleep 60", sections=section("jsim", string("Name", "R&D <soap>")))
    assert soap.reaches(job.jobURI, "running").name == "R&D <soap>"
    listed = shared_server.pywbemcli("instance", "enumerate", "CIM_BatchJob").stdout
    assert "R&D <soap>" in listed
    assert "WS-JDML from 127.0.0.1" in listed
    shared_server.jsim("cancel", job.jobID)
    status = soap.reaches(job.jobURI, "exit")
    assert (status.detail, status.reason) == ("cancelled", f"Cancelled by {shared_server.address.user}")

    other = shared_server.shell("sleep 60")
    soap.monitoring.cancelJob(soap.reaches(other, "running").jobURI, kill=True)
    assert shared_server.finished(other).state == "cancelled"


def test_it_has_its_own_access_point(shared_server, soap):
    wbem = shared_server.wbem()
    (service,) = wbem.EnumerateInstanceNames("CIM_BatchService")
    points = {each["Name"]: each for each in wbem.Associators(service, ResultClass="CIM_BatchSAP")}
    assert (points["ws-jdml"]["URL"], points["ws-jdml"]["BatchProtocolInfo"]) == (soap.url, ["WS-JDML"])
    assert b"reconstruction" in soap.session.get(points["ws-jdml"]["WSDL"]).content
    links = wbem.ReferenceNames(points["ws-jdml"].path)
    assert {wbem.GetInstance(link).classname for link in links} >= {"CIM_ServiceAccessBySAP", "CIM_HostedAccessPoint"}


def test_the_history_holds_every_state_and_survives_a_crash(server, start_server, tmp_path):
    soap = Soap(server)
    retry = '<RealEquation attribute="RetryCount"><RealValue>1</RealValue></RealEquation>'
    job = soap.shell(f"echo up; {until_exists(tmp_path / 'go')}; exit 3", retry, hold=True, requestID="once")
    soap.monitoring.resumeJob(job.jobURI)
    server.first_output(job.jobID)  # a launch that the crash overtakes would be made again
    soap.monitoring.suspendJob(job.jobURI)
    before = soap.reaches(job.jobURI, "suspended")
    server.kill()
    soap = Soap(server.start())
    assert soap.shell("true", requestID="once").jobURI == job.jobURI
    soap.monitoring.resumeJob(job.jobURI)
    (tmp_path / "go").touch()
    status = soap.reaches(job.jobURI, "exit")
    assert (status.exitCode, status.attempts) == (3, 2)
    assert words(status) == [
        *("pending/held", "pending/pending", "running/running", "suspended/suspended", "running/running"),
        *("scheduled/scheduled", "pending/pending", "running/running", "exit/failed"),
    ]
    assert (times := [step.time for step in status.history]) == sorted(times)
    assert times[:4] == [step.time for step in before.history]

    (queue,) = soap.monitoring.describeQueues()
    following = {state.uri: [state.uri, *state.next] for state in queue.state}
    assert all(new.state in following[old.state] for old, new in zip(status.history, status.history[1:], strict=False))

    with fault("not the URI of a job of this server"):
        Soap(start_server("another")).monitoring.getJobStatus(job.jobURI)
    server.client.delete(job.jobID)
    with closing(sqlite3.connect(server.folder.database)) as store:
        assert store.execute("SELECT * FROM histories").fetchall() == []


def test_a_sweep_gives_a_uri_for_each_job_and_one_for_all(soap):
    document = etree.parse(ROOT / "examples/jsdl/sweep.xml").getroot()
    sweep = soap.submission.submitJob(document={"_value_1": document}, hold=True).sweep
    soap.monitoring.resumeJob(sweep.arrayURI)
    soap.reaches(sweep.jobURI[5], "done")
    assert soap.monitoring.getOutput(sweep.jobURI[5]).data == b"blue run-4.dat\n"
    with fault("takes one job"):
        soap.monitoring.getJobStatus(sweep.arrayURI)


STAGED = (
    (ROOT / "examples/jsdl/hello.xml")
    .read_text()
    .replace(
        "</Application>",
        "</Application><DataStaging><FileName>a</FileName><Source><URI>srb://localhost/a</URI></Source></DataStaging>",
    )
)


@pytest.mark.parametrize(
    ("document", "name", "term"),
    [
        (jdml("true", string("Colour", "red")), "UnrecognisedJobTerm", "Colour"),
        (jdml("true", string("RetryCount", "many")), "InvalidJobTerm", "RetryCount"),
        (jdml("true", "", section("files", section("a", section("pigeon", "")))), "InvalidJobTerm", "pigeon"),
        (jdml("true", "", section("jsim", string("Queue", "none"))), "InvalidJobTerm", "Queue"),
        (STAGED, "InvalidJobTerm", "transfer:srb"),
    ],
    ids=["unknown", "type", "mechanism", "queue", "scheme"],
)
def test_a_fault_names_the_term(soap, document, name, term):
    with fault(f"(?i){term}") as caught:
        soap.submission.submitJob(documentText=document)
    assert caught.value.detail.findtext(f"{OURS}{name}/{OURS}term") == term


def test_the_terms_and_states_are_published(soap):
    terms = soap.submission.getJobTerms()
    assert len(terms) == sum(len(each) for table in (JDML_TERMS, JSDL_TERMS) for each in table.values())
    limit = next(term for term in soap.submission.getJobTerms("JDML") if term.name == "WallTimeLimit")
    assert (limit.section, limit.unit, limit.meaning) == ("jsim", "seconds", "The longest the job may run")

    states = {each.uri.removeprefix(STATE): each for each in soap.monitoring.describeQueues("default")[0].state}
    assert list(states) == ["pending", "scheduled", "running", "suspended", "done", "exit"]
    assert [name for name, each in states.items() if each.final] == ["done", "exit"]
    assert states["scheduled"].next == [f"{STATE}exit", f"{STATE}pending"]
    with fault("no queue named"):
        soap.monitoring.describeQueues("none")


def test_any_range_of_a_file_or_stream_comes_as_an_attachment_while_the_job_runs(soap, tmp_path):
    script = f"cp in.bin out.bin; cat in.bin; echo ready >&2; {until_exists(tmp_path / 'go')}"
    uri = soap.shell(script, inputFile=[{"name": "in.bin", "content": NOISE}]).jobURI
    get = soap.monitoring.getOutput
    eventually(lambda: get(uri, stream="stderr").data == b"ready\n" and get(uri).size == len(NOISE))
    for source in ({"fileName": "out.bin"}, {"stream": "stdout"}):
        for offset, length in [(0, None), (1, 2), (299_000, 2**64 - 1), (5, 0), (2**63, 1)]:
            got = get(uri, offset=offset, length=length, **source)
            assert (got.data or b"", got.size, got.final) == (NOISE[offset:][:length], len(NOISE), False)
    with soap.client.settings(raw_response=True):
        assert NOISE in get(uri, "out.bin").content
    assert [(each.name, each.size) for each in soap.monitoring.listOutput(uri)] == [("out.bin", len(NOISE))]
    for name in ("missing", "../../../credential"):
        with fault("can't be read"):
            get(uri, name)
    (tmp_path / "go").touch()
    soap.reaches(uri, "done")
    assert get(uri, "out.bin", length=1).final


def test_a_listed_file_can_be_read_and_sent_though_xml_cannot_hold_its_name(soap, tmp_path):
    uri = soap.shell(r'cp in "$(printf "café\033")"', inputFile=[{"name": "in", "content": b"text"}]).jobURI
    soap.reaches(uri, "done")
    (file,) = soap.monitoring.listOutput(uri)
    assert soap.monitoring.getOutput(uri, file.name).data == b"text"
    soap.monitoring.transferOutput(uri, [{"name": file.name, "target": f"file://{tmp_path}/copy"}])
    assert (tmp_path / "copy").read_bytes() == b"text"


def test_input_files_come_as_attachments_however_the_bytes_are_split(soap):
    files = [
        {"name": "run", "executable": True, "content": b"#!/bin/sh\ncat data/noise empty"},
        {"name": "data/noise", "sha256": hashlib.sha256(NOISE).hexdigest(), "content": NOISE},
        {"name": "empty", "content": b""},
    ]
    message = soap.message("submitJob", documentText=jdml("./run", strings("InputSandbox", "run")), inputFile=files)
    whole = package(message, dict(reversed(optimise(message).items())))
    for size in (7, len(whole)):
        pieces = (whole[at : at + size] for at in range(0, len(whole), size))
        uri = soap.post(pieces, PACKAGE).findtext(f"{OURS}jobURI")
        soap.reaches(uri, "done")
        assert soap.monitoring.getOutput(uri).data == NOISE


def test_output_is_transferred_by_the_documents_method_or_a_new_one(soap, tmp_path):
    where = section("files", section("out", section("copy", string("path", str(tmp_path / "planned")))))
    script = f"echo early > out; echo ready; {until_exists(tmp_path / 'go')}; echo late > out"
    uri = soap.shell(script, strings("OutputSandbox", "out"), where).jobURI
    eventually(lambda: soap.monitoring.getOutput(uri).data)
    soap.monitoring.transferOutput(uri, [{"name": "out"}, {"name": "out", "target": (tmp_path / "new").as_uri()}])
    assert (tmp_path / "planned/out").read_text() == (tmp_path / "new").read_text() == "early\n"
    with fault("transfer:srb"):
        soap.monitoring.transferOutput(uri, [{"name": "out", "target": "srb://localhost/out"}])

    (tmp_path / "planned/out").unlink()
    (tmp_path / "planned/out").mkdir()
    (tmp_path / "go").touch()
    assert "Stage-out failed" in soap.reaches(uri, "exit").reason
    (tmp_path / "planned/out").rmdir()
    soap.monitoring.transferOutput(uri)
    assert (tmp_path / "planned/out").read_text() == "late\n"


def test_a_viewer_sees_the_status_and_nothing_private(shared_server, soap):
    missing = section("files", section("secret", section("copy", string("path", "/nonexistent"))))
    uri = soap.shell("true", strings("InputSandbox", "secret"), missing).jobURI
    assert "secret" in soap.reaches(uri, "exit").reason
    viewer = Soap(shared_server, UsernameToken("watcher", shared_server.client.add_account("watcher")))
    assert viewer.monitoring.getJobStatus(uri).reason == "Stage-in failed"
    for operation in ("getOutput", "listOutput", "transferOutput", "cancelJob", "suspendJob", "resumeJob"):
        with fault("read-only"):
            viewer.monitoring[operation](uri)
    with fault("read-only") as caught:
        viewer.shell("true")
    assert caught.value.detail.findtext(f"{OURS}RequestFailed/{OURS}kind") == "denied"


def test_the_manuals_first_example_works_as_written(shared_server):
    example = (ROOT / "docs/reference/soap.md").read_text().split("```python\n")[1].split("```")[0]
    done = shared_server.run("python", "-c", example, cwd=ROOT, env={"no_proxy": "127.0.0.1"})
    assert done.stdout.splitlines() == sorted((ROOT / "examples/jdml/words.txt").read_text().splitlines())
