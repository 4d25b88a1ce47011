"""Writes a sweep, once the elements that it changes are in the document."""

import re

from jsim_provider.batch.expansion import TEXT_TYPES
from jsim_provider.batch.sweep import Assignment, Level, Loop, Place, Sweep, Values
from jsim_provider.languages.jsdl.builder import NAMESPACES, Builder, as_text, nc_name, set_text
from jsim_provider.languages.reading import Element, text_of


def write_sweep(builder: Builder, sweep: Sweep) -> None:
    """Writes nothing if the document cannot hold the text of some place and stay valid."""
    elements = [builder.elements.get(place.path) for place in sweep.places]
    pairs = [(place, each) for place, each in zip(sweep.places, elements, strict=True) if each is not None]
    if len(pairs) == len(elements) and all(_can_hold(element, place) for place, element in pairs):
        for place, element in pairs:
            set_text(element, place.text[_prefix_length(place) :])
        for level in sweep.levels:
            _level(builder, builder.root, level, pairs)


def _prefix_length(place: Place) -> int:
    return place.text.find("=") + 1 if place.path[0] == "environment" else 0


def _can_hold(element: Element, place: Place) -> bool:
    text = place.text[_prefix_length(place) :]
    if place.type not in TEXT_TYPES:
        is_number = place.type not in ("boolean", "creation flag")
        return text == element.text or (is_number and re.fullmatch("[1-9][0-9]*", text) is not None)
    trial = element.makeelement(element.tag)
    set_text(trial, as_text(text))
    return text_of(trial) == text


def _level(builder: Builder, parent: Element, level: Level, places: list[tuple[Place, Element]]) -> None:
    element = builder.section(parent, "sweep:Sweep")
    for assignment in level.assignments:
        section = builder.section(element, "sweep:Assignment")
        _parameters(builder, section, assignment, places)
        _values(builder, section, assignment.values)
    for nested in level.nested:
        _level(builder, element, nested, places)


def _parameters(builder: Builder, parent: Element, assignment: Assignment, places: list[tuple[Place, Element]]) -> None:
    for splice in assignment.splices:
        place, target = places[splice.place]
        path = target.getroottree().getpath(target)
        node = builder.section(parent, "sweep:DocumentNode")
        for prefix in dict.fromkeys(re.findall(r"/(\w+):", path)):
            builder.section(node, "sweep:NamespaceBinding", ns=NAMESPACES[prefix], prefix=prefix)
        skip = _prefix_length(place)
        if (splice.start, splice.end) != (skip, len(place.text)):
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
    tag = "func:LoopDouble" if values.real else "func:LoopInteger"
    end = values.after_steps(values.length - 1)
    loop = builder.section(parent, tag, start=values.start, end=end, step=values.step)
    builder.put_each(loop, "func:Exception", tuple(map(values.after_steps, values.skipped)))
