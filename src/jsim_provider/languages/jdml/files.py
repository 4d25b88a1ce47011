"""The sandboxes, and the files section that says how to transfer what is in them."""

import posixpath
from collections.abc import Container
from typing import Any
from urllib.parse import quote

from jsim_provider.batch.transfers import StagedFile, scheme_of
from jsim_provider.languages.jdml.equations import SECTION, TERMS, equations_in, expect, read_section
from jsim_provider.languages.jdml.terms import JDML_TERMS
from jsim_provider.languages.reading import Element, Reading, invalid


def read_sandboxes(job: dict[str, Any], files: Element | None, reading: Reading) -> tuple[StagedFile, ...]:
    """The files of InputSandbox and OutputSandbox, each once.

    An input that `files` does not describe comes from the client, and such an output waits for it.
    """
    inputs = dict.fromkeys(job.get("InputSandbox", ()))
    outputs = dict.fromkeys(job.get("OutputSandbox", ()))
    names = inputs | outputs
    uris: dict[str, tuple[str, ...]] = {}
    if files is not None:
        uris = _uris_by_file(files, names, reading)
    staged = []
    for name in names:
        sources: tuple[str, ...] = ()
        targets: tuple[str, ...] = ()
        if name in inputs:
            sources = uris.get(name) or ("",)
        if name in outputs:
            targets = uris.get(name, ())
        staged.append(StagedFile(name, sources=sources, targets=targets))
    return tuple(staged)


def _uris_by_file(files: Element, sandboxed: Container[str], reading: Reading) -> dict[str, tuple[str, ...]]:
    uris: dict[str, tuple[str, ...]] = {}
    for name, element in equations_in(files):
        expect(element, name, SECTION)
        if name in uris:
            raise invalid(element, "is given twice", name)
        uris[name] = tuple(_uri(name, way, section, reading) for way, section in equations_in(element))
        if name not in sandboxed:
            reading.warn(element, f"{name} is in neither InputSandbox nor OutputSandbox, and is not transferred")
    return uris


def _uri(file: str, way: str, section: Element, reading: Reading) -> str:
    term = TERMS["file"].get(way.lower())
    if term is None:
        known = ", ".join(each.name for each in JDML_TERMS["file"])
        raise invalid(section, f"is not a supported way to transfer {file}; use {known}", way)
    expect(section, term.name, SECTION)
    values = read_section(section, term.type, reading)

    def required(name: str) -> str:
        if name not in values:
            raise invalid(section, f"is missing from {term.name} of {file}", name)
        return str(values[name])

    if term.type == "url":
        url = required("url")
        if scheme_of(url).removesuffix("s") != term.name.removesuffix("s"):
            raise invalid(section, f"of {file} must begin with {term.name}://", "url")
        if url.endswith("/"):
            return url + quote(file)
        return url
    if term.type == "gridFTP":
        server = required("gFTPserver").removeprefix("gsiftp://").rstrip("/")
        return f"gsiftp://{server}{quote(posixpath.join('/', required('path'), file))}"
    host, _, export = values.get("nfsExport", "").rpartition(":")
    path = posixpath.join(export, required("path"), file)
    if not path.startswith("/"):
        raise invalid(section, f"of {file} must be absolute, or have an nfsExport to be relative to", "path")
    if host:
        reading.warn(section, f"nothing is mounted from {host}: {path} must exist on the execution host")
    return f"file://{quote(path)}"
