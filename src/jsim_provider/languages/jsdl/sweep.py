"""The Parameter Sweep extension.

The document is read once, as its first job. The bindings then say where each swept text went in the
spec, so that any other job can be made without XML.
"""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import astuple

from jsim_provider.batch.admission import MAX_ARRAY_JOBS
from jsim_provider.batch.expansion import branches, first_texts, representative_count, representative_texts
from jsim_provider.batch.sweep import Assignment, Level, Loop, Splice, Sweep, SweptValue, Token, Values, job_count
from jsim_provider.batch.transfers import TemplateFile, shown_uri
from jsim_provider.batch.values import PARSERS
from jsim_provider.languages.jsdl.section import Section, attribute
from jsim_provider.languages.jsdl.sweep_match import Searched, Stretch, read_stretch
from jsim_provider.languages.jsdl.sweep_values import TOO_MANY_JOBS, read_values
from jsim_provider.languages.reading import XML_SPACE, Element, invalid, text_of

MOST_PARAMETERS = 200
MOST_CHECKS = 2 * MAX_ARRAY_JOBS

Targets = dict[Element, list[tuple[int, int]]]  # an element's places, each with the length of its prefix


class _Assignment(NamedTuple):
    values: Values | Loop
    stretches: list[Stretch]
    tokens: tuple[Token, ...]


class _Level(NamedTuple):
    assignments: list[_Assignment]
    nested: list["_Level"]


class SweepReader:
    """Reads a document's Sweep elements in two stages: before the rest of the document is read, and after."""

    def __init__(self, definition: Section) -> None:
        """Read the sweeps, and turn the document into its first job."""
        self._definition = definition
        self._searched = Searched(definition)
        self._parameters = 0
        self._texts: dict[Element, str] = {}
        self._levels = [self._level(section) for section in definition.sections("Sweep")]
        self._element = definition.all("Sweep")[0].element
        # Where the texts go in the spec is not known yet, so in the draft each element stands for itself.
        targets = {element: [(index, 0)] for index, element in enumerate(self._texts)}
        draft = Sweep(
            places=tuple(SweptValue((), "string", text) for text in self._texts.values()),
            levels=_compacted(self._levels, targets),
        )
        _check_shape(draft, self._element)
        for element, text in zip(self._texts, first_texts(draft), strict=True):
            element.text = text
            element.set(XML_SPACE, "preserve")
        definition.bindings.swept.update(self._texts)

    def sweep(self) -> Sweep:
        """The sweep, with every job's values checked. Call it once the first job has been read."""
        bindings = sorted(self._definition.bindings.by_path.items(), key=lambda item: str(item[0]))
        targets: Targets = defaultdict(list)
        for index, (_, binding) in enumerate(bindings):
            targets[binding.element].append((index, len(binding.prefix)))
        for element in self._texts:
            if element not in targets:
                raise invalid(element, "cannot be swept here: it must be the same for all jobs")
        sweep = Sweep(
            tuple(SweptValue(path, each.type, each.prefix + self._texts[each.element]) for path, each in bindings),
            _compacted(self._levels, targets),
        )
        _check_values(sweep, [binding.element for _, binding in bindings])
        return sweep

    def _level(self, sweep: Section) -> _Level:
        assignments = [self._assignment(section) for section in sweep.sections("Assignment")]
        if not assignments:
            raise invalid(sweep.element, "needs an Assignment")
        counts = sorted({assignment.values.count for assignment in assignments})
        if len(counts) > 1:
            raise invalid(sweep.element, f"has Assignments with different numbers of values: {counts}")
        return _Level(assignments, [self._level(section) for section in sweep.sections("Sweep")])

    def _assignment(self, assignment: Section) -> _Assignment:
        nodes = assignment.sections("DocumentNode")
        tokens = []
        if not nodes and not assignment.all("FileSweep"):
            raise invalid(assignment.element, "needs a DocumentNode or a FileSweep")
        self._count_parameters(len(nodes), assignment)
        for section in assignment.sections("FileSweep"):
            self._count_parameters(len(section.all("TemplateFile")) * len(section.all("FileToken")), section)
            tokens += _tokens(section)
        stretches = [read_stretch(node, self._searched) for node in nodes]
        self._texts |= {stretch.element: text_of(stretch.element) for stretch in stretches}
        return _Assignment(read_values(assignment), stretches, tuple(tokens))

    def _count_parameters(self, more: int, section: Section) -> None:
        self._parameters += more
        if self._parameters > MOST_PARAMETERS:
            raise invalid(section.element, f"takes the sweep past {MOST_PARAMETERS} parameters")


def check_sweep(sweep: Sweep, element: Element) -> None:
    """Hold a sweep that came from a Field to the rules for Sweep elements. Errors point at `element`."""
    _check_shape(sweep, element)
    _check_values(sweep, [element] * len(sweep.places))


def _tokens(file_sweep: Section) -> list[Token]:
    files = [
        TemplateFile(section.required("FileName"), section.value("FilesystemName"))
        for section in file_sweep.sections("TemplateFile")
    ]
    tokens = []
    for file in files:
        for leaf in file_sweep.all("FileToken"):
            text = attribute(leaf.element, "value", "name", required=True)
            tokens.append(Token(file, text, default=attribute(leaf.element, "assignDefault")))
    if not tokens:
        raise invalid(file_sweep.element, "needs a TemplateFile and a FileToken")
    return tokens


def _compacted(levels: list[_Level], targets: Targets) -> tuple[Level, ...]:
    """The levels as they are stored: with splices of the spec's values in place of stretches of elements."""
    compacted = []
    for level in levels:
        assignments = tuple(_compacted_assignment(each, targets) for each in level.assignments)
        compacted.append(Level(assignments, _compacted(level.nested, targets)))
    return tuple(compacted)


def _compacted_assignment(assignment: _Assignment, targets: Targets) -> Assignment:
    splices = []
    for element, start, end in assignment.stretches:
        for place, prefix_length in targets[element]:
            splices.append(Splice(place, start + prefix_length, end + prefix_length))
    return Assignment(assignment.values, tuple(sorted(splices, key=astuple)), assignment.tokens)


def _check_shape(sweep: Sweep, element: Element) -> None:
    """Refuse too many jobs, and two values for the same text of one job."""
    if job_count(sweep.levels) > MAX_ARRAY_JOBS:
        raise invalid(element, TOO_MANY_JOBS)
    for branch in branches(sweep.levels):
        splices: list[Splice] = []
        tokens: list[Token] = []
        for level in branch:
            for assignment in level.assignments:
                splices += assignment.splices
                tokens += assignment.tokens
        for left, right in pairwise(sorted(splices, key=astuple)):
            overlap = right.start < left.end or right.start == left.start
            if left.place == right.place and overlap:
                text = shown_uri(sweep.places[left.place].text)
                raise invalid(element, f"assigns to {text[:80]!r} twice for one job")
        if len({(token.file, token.text) for token in tokens}) < len(tokens):
            raise invalid(element, "assigns to a FileToken twice for one job")


def _check_values(sweep: Sweep, elements: list[Element]) -> None:
    checked = [
        (index, place, element)
        for index, (place, element) in enumerate(zip(sweep.places, elements, strict=True))
        if place.type not in ("string", "argument")  # of which any text will do
    ]
    checks = 0
    for index, place, element in checked:
        checks += representative_count(sweep, index) * (1 + len(place.text) // 1000)  # long texts take longer
        if checks > MOST_CHECKS:
            raise invalid(element, f"takes the sweep past {MOST_CHECKS:,} values to check")
    for index, place, element in checked:
        parse = PARSERS[place.type]
        for text in representative_texts(sweep, index):
            try:
                parse(text)
            except ValueError as error:
                complaint = f"{error}, but the sweep makes it {text[:80]!r}"
                raise invalid(element, complaint) from None
