"""A whole JobSpec from CIM values: SubmitJob's parameters, or the properties of a new instance."""

import os
from typing import Any

from msgspec.structs import replace

from jsim_provider.batch.each_line import for_each_line
from jsim_provider.batch.option_values import BLANK, with_values
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.transfers import StagedFile
from jsim_provider.cim.provider import Values
from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch.job import Choices
from jsim_provider.providers.terms import TERMS
from jsim_provider.wire.values import readable, to_bytes


def spec_from(values: Values, base: JobSpec | None = None) -> JobSpec:
    """The spec that these terms describe, or make of `base`. NULL gives a default; other names are passed over."""
    spec = with_values(base or BLANK, terms_from(values))
    if spec.lines and "EachLine" in values:
        return for_each_line(spec)
    return spec


def terms_from(values: Values) -> dict[str, Any]:
    """What a spec is to hold for each of these that is a job's option, by field."""
    fields = {}
    for name, value in values.items():
        term = TERMS.get(name)
        if term:
            fields[term.field] = term.from_cim(value)
    return fields


def _fields_given(values: Values) -> set[str]:
    return {TERMS[name].option.spec_field for name in values.keys() & TERMS.keys()}


def amended(document: JobSpec, values: Values) -> JobSpec:
    """A document's job, with the terms that were given beside it. They win, but variables add to the document's."""
    spec = spec_from(values, document)
    if "Environment" in values:
        spec = replace(spec, environment=document.environment + spec.environment)
    replaced = _fields_given(values) - {"environment"}
    _refuse_swept(document, replaced)
    return replace(spec, anchors=tuple(anchor for anchor in spec.anchors if anchor.field not in replaced))


def _refuse_swept(document: JobSpec, replaced: set[str]) -> None:
    if not document.sweep:
        return
    swept = {"array", *(place.path[0] for place in document.sweep.places)}
    for name, term in TERMS.items():
        if term.option.spec_field in replaced & swept:
            raise InvalidError(f"{name} can't be given, because the document's sweep sets it", field=term.field)


def with_inputs(spec: JobSpec, values: Values) -> JobSpec:
    """Each of `Inputs` is an uploaded file to stage in under its own name."""
    if not values.get("Inputs"):
        return spec
    for name in values["Inputs"]:
        if readable(name) != name:
            raise InvalidError(f"The name of the input {name[:200]!r} is not UTF-8", field="transfers")
    staged = {file.name for file in spec.transfers if file.is_input}
    added = (StagedFile(name, sources=("",)) for name in dict.fromkeys(values["Inputs"]) if name not in staged)
    return replace(spec, transfers=(*spec.transfers, *added))


def choices_from(values: Values) -> Choices:
    """What the client asked for beside a script, which wins over the script's #SBATCH lines."""
    explicit = values.get("ExplicitVariables")
    if explicit is not None:
        explicit = set(map(to_bytes, explicit))
    words = values.get("SbatchOptions")
    if words is not None:
        words = [os.fsdecode(to_bytes(word)) for word in words]
    return Choices(_fields_given(values), bool(values.get("ImplicitDirectory")), explicit, words)
