from importlib.resources import files

import pytest
from lxml import etree
from unit.languages.documents import (
    EXAMPLES,
    assert_invalid,
    equation,
    jdml,
    section,
    spec_of,
    string,
    strings,
    tags,
)

from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.transfers import StagedFile
from jsim_provider.languages.document import read_document
from jsim_provider.languages.errors import UnrecognisedTermError
from jsim_provider.languages.jdml.expressions import OPERATORS

ONE, TEXT = tags(IntegerValue=1), tags(StringValue="a")


def condition(content):
    return jdml(equation("Boolean", "Requirements", content))


def transfer(*ways):
    return jdml(strings("InputSandbox", "f"), sections=section("files", section("f", *ways)))


def test_a_whole_job():
    document = jdml(
        strings("arguments", "a b", ""),
        string("StdInput", "in"),
        string("StdOutput", "out"),
        string("StdError", "err"),
        section("Environment", string("A", "1"), equation("Integer", "a", tags(Add=ONE + ONE))),
        equation("Real", "RetryCount", tags(RealValue="2.0")),
        sections=section("jsim", string("Queue", "q"), equation("Boolean", "Hold", tags(BooleanValue="true"))),
    )
    assert spec_of(document) == JobSpec(
        executable=b"echo",
        arguments=(b"a b", b""),
        environment=(b"A=1", b"a=2"),
        stdin=b"in",
        stdout=b"out",
        stderr=b"err",
        retries=2,
        queue="q",
        hold=True,
    )


@pytest.mark.parametrize(
    ("command", "words"),
    [("env 'A=b c'", [b"env", b"A=b c", b"echo", b"x"]), ("./echo -n", [b"./echo", b"-n", b"x"])],
)
def test_the_run_command_starts_the_executable(command, words):
    spec = spec_of(jdml(string("RunCommand", command), strings("Arguments", "x")))
    assert [spec.executable, *spec.arguments] == words


def test_sandboxes_keep_the_ways_of_transfer_in_order():
    ways = (
        section("gridFTP", string("gFTPserver", "grid.invalid:2811"), string("path", "/data")),
        section("copy", string("nfsExport", "files.invalid:/export"), string("path", "ann")),
        section("http", string("url", "https://web.invalid/d/")),
    )
    out = section("out", section("copy", string("path", "/results")))
    document = read_document(
        jdml(
            strings("InputSandbox", "a b", "local"),
            strings("OutputSandbox", "out", "kept"),
            sections=section("files", section("a b", *ways), out, section("spare")),
        )
    )
    sources = (
        "gsiftp://grid.invalid:2811/data/a%20b",
        "file:///export/ann/a%20b",
        "https://web.invalid/d/a%20b",
    )
    assert document.spec.transfers == (
        StagedFile("a b", sources),
        StagedFile("local", ("",)),
        StagedFile("out", targets=("file:///results/out",)),
        StagedFile("kept"),
    )
    assert ["files.invalid" in document.warnings[0], "spare" in document.warnings[1]] == [True, True]


def test_another_managers_section_is_ignored_whatever_it_holds():
    document = read_document(jdml(sections=section("SGE", "<Anything/>", string("Executable", "other"))))
    assert document.spec == JobSpec(executable=b"echo")
    assert document.warnings == ("line 1: the section SGE is for another resource manager, and is ignored",)


def test_a_term_may_use_the_time_of_reading():
    year = '<Function name="getYear"><Function name="time"/></Function>'
    document = jdml(equation("String", "StdOutput", f'<Function name="strcat">{TEXT}{year}</Function>'))
    assert read_document(document, now=0).spec.stdout == b"a1970"


@pytest.mark.parametrize(
    ("document", "term"),
    [
        (jdml(string("Colour", "red")), "Colour"),
        (jdml(sections=string("Colour", "red")), "Colour"),
        (jdml("<DateEquation/>"), "DateEquation"),
        (condition("<Xor/>"), "Xor"),
        (condition('<Function name="isFast"/>'), "isFast"),
        (transfer(section("copy", string("speed", "high"))), "speed"),
    ],
    ids=range(6),
)
def test_unrecognised_terms(document, term):
    with pytest.raises(UnrecognisedTermError, match=term) as caught:
        read_document(document)
    assert caught.value.term == term


INVALID = [
    (section("JDML"), "Job", "missing"),
    (section("JDML", section("Job")), "Executable", "missing"),
    (jdml(string("executable", "again")), "Executable", "twice"),
    (jdml(string("Arguments", "a")), "Arguments", "must be a StringListEquation"),
    (jdml(string("RetryCount", "1")), "RetryCount", "must be a RealEquation or IntegerEquation"),
    (jdml(equation("Real", "RetryCount", tags(RealValue=1.5))), "RetryCount", "whole number"),
    (jdml(equation("Real", "RetryCount", tags(Divide=ONE + tags(IntegerValue=0)))), "RetryCount", "no value"),
    (jdml(equation("String", "StdInput", ONE)), "StdInput", "needs a string"),
    (jdml(equation("String", "StdInput", "bare")), "StdInput", "such as a StringValue"),
    (
        jdml(equation("String", "StdInput", '<Attribute name="OpSys"/>')),
        "StdInput",
        "only Requirements and Rank",
    ),
    (jdml(string("RunCommand", "'open")), "RunCommand", "split"),
    (jdml(strings("OutputSandbox", "../f")), "OutputSandbox", "relative"),
    (jdml(section("Environment", strings("A"))), "A", "must be a StringEquation"),
    (condition(ONE), "Requirements", "needs a boolean"),
    (condition(tags(Equal=ONE)), "Requirements", "number of operands"),
    (condition(tags(Equal='<Attribute name="Memory"/>' + TEXT)), "Requirements", "compares a string"),
    (condition("<Not>" * 64 + "<Undefined/>" + "</Not>" * 64), "Requirements", "64 deep"),
    (transfer(section("pigeon")), "pigeon", "not a supported way"),
    (transfer(section("gridFTP", string("path", "/"))), "gFTPserver", "missing"),
    (transfer(section("copy", string("path", "here"))), "path", "absolute"),
    (transfer(section("http", string("url", "file:///f"))), "url", "must begin with http"),
    (transfer(section("sftp", string("url", "ftp://a/f"))), "url", "must begin with sftp"),
]


@pytest.mark.parametrize(("document", "term", "cause"), INVALID, ids=[cause for _, _, cause in INVALID])
def test_invalid_terms(document, term, cause):
    assert_invalid(document, term, cause)


def test_our_schema_agrees_with_the_reader():
    source = etree.fromstring(files("jsim_provider.languages.jdml").joinpath("jdml.xsd").read_bytes())
    assert set(OPERATORS) <= {element.get("name") for element in source.iter("{*}element")}
    schema = etree.XMLSchema(source)
    for path in (EXAMPLES / "jdml").glob("*.xml"):
        schema.assertValid(etree.parse(path))
    lopsided = condition(tags(Equal=ONE)).replace(" ", ' xmlns="urn:jsim:jdml:1" ', 1)
    assert not schema.validate(etree.fromstring(lopsided))
