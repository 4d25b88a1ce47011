"""Prints docs/reference/classes.md, from the MOF and the registration files. `make docs` runs it."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jsim_provider.cim.registration import load_schema
from jsim_provider.cim.schema import CimClass, Member

ROOT = Path(__file__).parents[1]
DRAFT = Path("mof/draft.mof")
BATCH_NAMESPACE = "root/cimv2"

INTRODUCTION = """\
<!-- `make docs` writes this page from mof/ and providers/. Edit those. -->

# Class reference

Each class is listed with what it declares; follow its superclass for the rest.
[The model](model.md) says how to use them."""


class Served(NamedTuple):
    namespace: str
    name: str
    ends: list[str]  # of an association; the class with fewer instances is first, and is drawn higher


class Model:
    def __init__(self) -> None:
        registrations = sorted(ROOT.glob("providers/*.toml"))
        self.schema = load_schema([ROOT / "mof/qualifiers.mof", ROOT / "mof/base.mof"], registrations)
        self.served = [each for file in registrations for each in _served_by(file)]
        self.files = {
            name: file.relative_to(ROOT)
            for file in ROOT.glob("mof/**/*.mof")
            for name in re.findall(r"^class (\w+)", file.read_text(), re.MULTILINE)
        }
        self.own = [each for each in self.schema.classes.values() if not self.is_dmtfs(each.name)]

    def is_dmtfs(self, name: str) -> bool:
        return self.files[name].parent.name == "base"

    def link(self, name: str) -> str:
        return f"[`{name}`](../../{self.files[name]})" if self.is_dmtfs(name) else f"[`{name}`](#{name.lower()})"

    def general_name(self, name: str) -> str:
        """What a client of the draft calls the class: the furthest superclass that is the draft's, or is served."""
        parent = self.schema.require(name).superclass
        if name.startswith("JSIM_") and parent and (not self.is_dmtfs(parent) or self.namespaces(parent)):
            return self.general_name(parent)
        return name

    def namespaces(self, name: str) -> list[str]:
        return sorted({each.namespace for each in self.served if each.name == name})


def _served_by(file: Path) -> Iterator[Served]:
    registration = tomllib.loads(file.read_text())
    for entry in registration["providers"]:
        ends = [end.rpartition(":")[2] for end in entry.get("options", {}).get("ends", {}).values()]
        yield Served(entry.get("namespace", registration["namespace"]), entry["class"], ends)


def _diagram(direction: str, lines: Iterable[str]) -> str:
    return "\n".join(["```mermaid", f"flowchart {direction}", *(f"    {line}" for line in dict.fromkeys(lines)), "```"])


def _highlighted(names: Iterable[str]) -> list[str]:
    return ["classDef draft fill:#e8c8e8,stroke:#835083,color:#000", f"class {','.join(dict.fromkeys(names))} draft"]


def association_diagram(model: Model) -> str:
    edges = []
    for served in model.served:
        if served.namespace == BATCH_NAMESPACE and served.ends:
            first, second = map(model.general_name, served.ends)
            edges.append((first, model.general_name(served.name), second))
    drafted = (end for first, _, second in edges for end in (first, second) if model.files[end] == DRAFT)
    return _diagram("TB", [*(f"{first} ---|{name}| {second}" for first, name, second in edges), *_highlighted(drafted)])


def inheritance_diagram(model: Model) -> str:
    elements = [each for each in model.own if not each.references]
    lines = (f"{each.superclass} --> {each.name}" if each.superclass else each.name for each in elements)
    return _diagram("LR", [*lines, *_highlighted(each.name for each in elements if model.files[each.name] == DRAFT)])


def _text(words: str) -> str:
    return re.sub(r"[*<|]", r"\\\g<0>", words)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))


def _type(model: Model, member: Member) -> str:
    facts = [model.link(member.reference_class) if member.reference_class else member.type + "[]" * member.is_array]
    facts += [word for word in ("key", "required", "write", "out") if member.qualifier(word)]
    facts += ["in"] * bool(member.qualifier("out") and member.qualifier("in"))
    facts += [member.qualifier("units").lower()] if member.qualifier("units") else []
    facts += [f"default {str(member.default).lower()}"] * (member.default is not None)
    return ", ".join(facts)


def _meaning(member: Member) -> str:
    codes, names = member.qualifier("valuemap", []), member.qualifier("values")
    values = ", ".join(map(" ".join, zip(codes, names, strict=True)) if names else codes)
    return _text(member.qualifier("description") + f" Values: {values}." * bool(values))


def _members(model: Model, heading: str, members: Iterable[Member]) -> str:
    """Those that only refer to another method's share a row."""
    rows, borrowed = [], defaultdict(list)
    for each in members:
        if _meaning(each).startswith("As in ") and not each.qualifier("valuemap"):
            borrowed[_meaning(each)].append(f"`{each.name}`")
        else:
            rows.append((f"`{each.name}`", _type(model, each), _meaning(each)))
    rows += [(", ".join(names), "", meaning) for meaning, names in borrowed.items()]
    return _table((heading, "Type", "Meaning"), rows)


def _class(model: Model, cim_class: CimClass) -> Iterator[str]:
    yield f"### {cim_class.name}"
    facts = [_text(cim_class.qualifier("description"))]
    if cim_class.superclass:
        facts.append(f"Superclass: {model.link(cim_class.superclass)}.")
    if subclasses := [model.link(each.name) for each in model.schema.subclasses(cim_class, deep=False)]:
        facts.append(f"Subclasses: {', '.join(subclasses)}.")
    if namespaces := model.namespaces(cim_class.name):
        facts.append(f"In `{'` and `'.join(namespaces)}`.")
    yield "\n".join(facts)
    if properties := [each for each in cim_class.properties.values() if not each.propagated]:
        yield _members(model, "Property", properties)
    for method in (each for each in cim_class.methods.values() if not each.propagated):
        yield f"#### {cim_class.name}.{method.name}"
        yield _meaning(method)
        if method.parameters:
            yield _members(model, "Parameter", method.parameters.values())


def page(model: Model) -> Iterator[str]:
    yield INTRODUCTION
    yield "## Associations"
    yield f"The associations in `{BATCH_NAMESPACE}`. The draft's classes are plum, and stand for their subclasses too."
    yield association_diagram(model)
    yield "## Inheritance"
    yield "Each arrow leads to a subclass. Associations are left out."
    yield inheritance_diagram(model)
    for heading, is_drafted in (("The draft's classes", True), ("jsim's classes", False)):
        yield f"## {heading}"
        for each in model.own:
            if (model.files[each.name] == DRAFT) == is_drafted:
                yield from _class(model, each)
    yield "## DMTF's classes that have instances"
    names = sorted({each.name for each in model.served if model.is_dmtfs(each.name)})
    meanings = {name: _text(model.schema.require(name).qualifier("description")) for name in names}
    rows = ((model.link(name), ", ".join(model.namespaces(name)), meanings[name]) for name in names)
    yield _table(("Class", "Namespace", "Meaning"), rows)


if __name__ == "__main__":
    print(*page(Model()), sep="\n\n")
