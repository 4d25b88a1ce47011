"""Writes a sweep, once the elements that it changes are in the document."""

import re

from jsim_provider.batch.expansion import TEXT_TYPES
from jsim_provider.batch.sweep import Assignment, Level, Loop, Sweep, SweptValue, Values
from jsim_provider.languages.jsdl.builder import NAMESPACES, Builder, as_text, nc_name, set_text
from jsim_provider.languages.reading import Element, text_of


def write_sweep(builder: Builder, sweep: Sweep) -> None:
    """Append the Sweep elements, or nothing if the document cannot hold some swept text and stay valid."""
    places = []
    for swept in sweep.places:
        element = builder.elements.get(swept.path)
        if element is None or not _can_hold(element, swept):
            return
        places.append((swept, element))
    for swept, element in places:
        set_text(element, swept.text[_prefix_length(swept) :])
    for level in sweep.levels:
        _level(builder, builder.root, level, places)


def _prefix_length(swept: SweptValue) -> int:
    """The length of a variable's `NAME=`, which the spec has and the element's text does not."""
    if swept.path[0] == "environment":
        return swept.text.find("=") + 1
    return 0


def _can_hold(element: Element, swept: SweptValue) -> bool:
    text = swept.text[_prefix_length(swept) :]
    if swept.type not in TEXT_TYPES:
        is_number = swept.type not in ("boolean", "creation flag")
        return text == element.text or (is_number and re.fullmatch("[1-9][0-9]*", text) is not None)
    trial = element.makeelement(element.tag)
    set_text(trial, as_text(text))
    return text_of(trial) == text


def _level(builder: Builder, parent: Element, level: Level, places: list[tuple[SweptValue, Element]]) -> None:
    element = builder.section(parent, "sweep:Sweep")
    for assignment in level.assignments:
        section = builder.section(element, "sweep:Assignment")
        _parameters(builder, section, assignment, places)
        _values(builder, section, assignment.values)
    for nested in level.nested:
        _level(builder, element, nested, places)


def _parameters(
    builder: Builder, parent: Element, assignment: Assignment, places: list[tuple[SweptValue, Element]]
) -> None:
    for splice in assignment.splices:
        swept, target = places[splice.place]
        path = target.getroottree().getpath(target)
        node = builder.section(parent, "sweep:DocumentNode")
        for prefix in dict.fromkeys(re.findall(r"/(\w+):", path)):
            builder.section(node, "sweep:NamespaceBinding", ns=NAMESPACES[prefix], prefix=prefix)
        skip = _prefix_length(swept)
        if (splice.start, splice.end) != (skip, len(swept.text)):
            path = f"substring({path}, {splice.start - skip + 1}, {splice.end - splice.start})"
        builder.put(node, "sweep:Match", path)
    for token in assignment.tokens:
        node = builder.section(parent, "file:FileSweep")
        template = builder.section(node, "file:TemplateFile")
        builder.put(template, "jsdl:FileName", token.file.name)
        builder.put(template, "jsdl:FilesystemName", nc_name(token.file.file_system))
        builder.section(node, "file:FileToken", value=token.text, assignDefault=token.default)


def _values(builder: Builder, parent: Element, values: Values | Loop) -> None:
    if isinstance(values, Values):
        builder.put_each(builder.section(parent, "func:Values"), "func:Value", values.values)
        return
    tag = "func:LoopInteger"
    if values.real:
        tag = "func:LoopDouble"
    end = values.after_steps(values.length - 1)
    loop = builder.section(parent, tag, start=values.start, end=end, step=values.step)
    builder.put_each(loop, "func:Exception", tuple(map(values.after_steps, values.skipped)))
