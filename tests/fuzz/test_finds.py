"""Inputs that once crashed a parser or kept it busy for minutes. Those that a limit stops are in tests/limits."""

import pytest
from fuzz.targets import TARGETS
from unit.languages.documents import jsdl, tags

from jsim_provider.batch.classad import ERROR, evaluate
from jsim_provider.batch.expressions import Call, Constant
from jsim_provider.errors import InvalidError
from jsim_provider.server.trust import parse_grid_map

pytestmark = pytest.mark.timeout(60)


def swept(match, value="a", **parts):
    assignment = tags(DocumentNode=tags(Match=match), Values=tags(Value=value))
    return jsdl(sweep=tags(Sweep=tags(Assignment=assignment)), **parts)


REFUSED = [
    ("interval", "5 inf", "year 9000"),
    ("interval", "5 nan", "year 9000"),
    ("interval", "1800000000 -1e40", "year 9000"),
    ("time-zone", "Europe/" * 500 + "Paris", "not a time zone"),
    ("configuration", "a = " + "[" * 1500, "nested too deeply"),
    ("configuration", "a = " + "9" * 5000, "digits"),
    ("configuration", "[staging]\ntimeout = 0", "`timeout` must be more than 0"),
    ("window", "mon," * 4_000_000 + "mon", "not a window"),
    ("duration", "1" * 9_000_000 + "x", "not a duration"),
    ("jsdl", swept("a[a-a-a-a-a-a-a-a]/" * 25 + "!"), "plain path"),
    ("jsdl", swept("//j:HostName", "[" * 200_000, resources=tags(CandidateHosts=tags(HostName="a"))), "64 KiB"),
    (
        "jsdl",
        swept("//j:HostName", f"a</Value><Value>{'[' * 200_000}", resources=tags(CandidateHosts=tags(HostName="a"))),
        "255 characters",
    ),
]


@pytest.mark.parametrize(("target", "text", "words"), REFUSED, ids=[f"{each[0]}: {each[2]}" for each in REFUSED])
def test_refused(target, text, words):
    with pytest.raises(InvalidError, match=words) as caught:
        TARGETS[target].run(text.encode())
    assert len(str(caught.value)) < 1000


def test_an_element_with_very_many_attributes():
    attributes = " ".join(f'xml:a{at}=""' for at in range(200_000))
    TARGETS["jsdl"].run(jsdl(program=f'<Environment {attributes} name="A">b</Environment>').encode())


@pytest.mark.parametrize(("function", "arguments"), [("glob", ("[" * 200_000, "a")), ("formattime", (0, "%1000Y"))])
def test_a_costly_function_gives_error(function, arguments):
    assert evaluate(Call(function, tuple(map(Constant, arguments))), {}) is ERROR


def test_a_grid_mapfile_saved_on_windows():
    assert parse_grid_map(b'\xef\xbb\xbf/CN=bob bob\r\n"/CN=Ann Lee" ann\r\n') == {
        "/CN=bob": "bob",
        "/CN=Ann Lee": "ann",
    }
