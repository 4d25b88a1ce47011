"""A JDML document as a JobSpec."""

import posixpath
import shlex
from typing import Any

from jsim_provider.batch.requirements import Requirements
from jsim_provider.batch.spec import JobSpec
from jsim_provider.languages.jdml.equations import (
    SCALARS,
    SECTION,
    TERMS,
    add_value,
    equations_in,
    expect,
    read_section,
    scalar_text,
)
from jsim_provider.languages.jdml.files import read_sandboxes
from jsim_provider.languages.jdml.terms import JDML_TERMS
from jsim_provider.languages.reading import Element, Reading, invalid, local_name, unrecognised


def read_jdml(root: Element, reading: Reading) -> JobSpec:
    """The job that a JDML document describes. Raises DocumentError; warnings go to `reading`."""
    sections = _sections(root, reading)
    job = read_section(sections["Job"], "Job", reading)
    own = {}
    if "jsim" in sections:
        own = read_section(sections["jsim"], "jsim", reading)
    fields = _fields(job, "Job") | _fields(own, "jsim") | _command(job, sections["Job"])
    return JobSpec(
        **fields,
        environment=_environment(sections.get("Environment"), reading) + _environment(job.get("Environment"), reading),
        transfers=read_sandboxes(job, sections.get("files"), reading),
        requirements=_requirements(job),
    )


def _requirements(job: dict[str, Any]) -> Requirements | None:
    if "Requirements" not in job and "Rank" not in job:
        return None
    return Requirements(condition=job.get("Requirements"), rank=job.get("Rank"))


def _sections(root: Element, reading: Reading) -> dict[str, Any]:
    if root.get("attribute", "").strip().lower() != "jdml":
        raise invalid(root, 'at the top must have attribute="JDML"')
    sections: dict[str, Any] = {}
    for name, element in equations_in(root):
        if name.lower() in TERMS["JDML"]:
            add_value(sections, element, TERMS["JDML"][name.lower()], reading)
        elif local_name(element) == SECTION:
            reading.warn(element, f"the section {name} is for another resource manager, and is ignored")
        else:
            raise unrecognised(element, "is not a term of JDML, which holds only sections", name)
    if "Job" not in sections:
        raise invalid(root, "is missing from JDML", "Job")
    return sections


def _fields(values: dict[str, Any], kind: str) -> dict[str, Any]:
    return {term.field: values[term.name] for term in JDML_TERMS[kind] if term.field and term.name in values}


def _command(job: dict[str, Any], element: Element) -> dict[str, Any]:
    try:
        words = [word.encode() for word in shlex.split(job.get("RunCommand", ""))]
    except ValueError as error:
        raise invalid(element, f"cannot be split into words: {error}", "RunCommand") from None
    executable = job.get("Executable")
    if executable and posixpath.normpath(executable) not in map(posixpath.normpath, words):
        words.append(executable)
    if not words or not words[0]:
        raise invalid(element, "is missing from Job", "Executable")
    return {"executable": words[0], "arguments": (*words[1:], *job.get("Arguments", ()))}


def _environment(section: Element | None, reading: Reading) -> tuple[bytes, ...]:
    if section is None:
        return ()
    entries: dict[str, str] = {}
    for name, element in equations_in(section):
        expect(element, name, *SCALARS)
        if "=" in name or name in entries:
            raise invalid(element, "is given twice, or has '=' in its name", name)
        entries[name] = scalar_text(element, name, reading)
    return tuple(f"{name}={value}".encode() for name, value in entries.items())
