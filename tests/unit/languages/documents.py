"""Small documents for tests, and checks that several of them make."""

from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from jsim_provider.batch.expansion import job_spec
from jsim_provider.batch.spec import JobSpec
from jsim_provider.languages.document import read_document
from jsim_provider.languages.errors import InvalidTermError

EXAMPLES = Path(__file__).parents[3] / "examples"
PARIS = ZoneInfo("Europe/Paris")
NAMESPACES = (
    'xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl" xmlns:j="http://schemas.ggf.org/jsdl/2005/11/jsdl" '
    'xmlns:x="urn:elsewhere" xmlns:jsim="urn:jsim:jsdl:1"'
)


def tags(**contents: object) -> str:
    return "".join(f"<{name}>{content}</{name}>" for name, content in contents.items())


def jsdl(
    description: str = "",
    *,
    program: str = "",
    resources: str = "",
    sweep: str = "",
    kind: str = "POSIXApplication",
) -> str:
    application = tags(Application=tags(**{kind: tags(Executable="echo") + program}))
    body = application + (tags(Resources=resources) if resources else "") + description
    return f"<JobDefinition {NAMESPACES}>{tags(JobDescription=body)}{sweep}</JobDefinition>"


def spec_of(document: str | bytes) -> JobSpec:
    return read_document(document, zone=PARIS).spec


def jobs_of(document: str | bytes) -> list[JobSpec]:
    spec = spec_of(document)
    return [job_spec(spec, index) for index in (spec.array.indexes if spec.array else [1])]


def assert_invalid(document: str, term: str, cause: str) -> None:
    with pytest.raises(InvalidTermError, match=cause) as caught:
        read_document(document)
    assert caught.value.term == term


def equation(kind: str, name: str, content: str) -> str:
    return f'<{kind}Equation attribute="{name}">{content}</{kind}Equation>'


def section(name: str, *equations: str) -> str:
    return equation("Section", name, "".join(equations))


def string(name: str, value: str) -> str:
    return equation("String", name, tags(StringValue=value))


def strings(name: str, *values: str) -> str:
    return equation("StringList", name, tags(StringListValue="".join(tags(StringValue=v) for v in values)))


def jdml(*equations: str, sections: str = "") -> str:
    return section("JDML", section("Job", string("Executable", "echo"), *equations), sections)
