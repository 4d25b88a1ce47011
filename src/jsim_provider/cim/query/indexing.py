"""What a condition tells an index."""

from jsim_provider.cim.query.syntax import And, Comparison, Condition, Literal, Or, Path, Value

RequiredValues = dict[str, frozenset[Value]]


def required_values(condition: Condition) -> RequiredValues:
    """For properties, by lower-case name, the literals of which a matching row must equal one.

    Rows found this way must still be tested. An empty set means that no row matches.
    """
    match condition:
        case Comparison(Path([segment]), "=", Literal(value)) | Comparison(Literal(value), "=", Path([segment])):
            if segment.index is None and value is not None:
                return {segment.name.lower(): frozenset([value])}
        case And(operands):
            return _required_by_all(operands)
        case Or(operands):
            return _required_by_any(operands)
    return {}


def says_only_required_values(condition: Condition) -> bool:
    """Whether every row that has the `required_values` matches, so that an exact index leaves nothing to test."""
    match condition:
        case Comparison(Path([segment]), "=", Literal()) | Comparison(Literal(), "=", Path([segment])):
            return segment.only_in is None and bool(required_values(condition))
        case And(operands):
            return all(map(says_only_required_values, operands))
        case Or(operands):
            names = {name for operand in operands for name in required_values(operand)}
            return len(names) == 1 and all(map(says_only_required_values, operands))
    return condition is True


def _required_by_all(operands: tuple[Condition, ...]) -> RequiredValues:
    required: RequiredValues = {}
    for operand in operands:
        for name, values in required_values(operand).items():
            required[name] = required.get(name, values) & values
    return required


def _required_by_any(operands: tuple[Condition, ...]) -> RequiredValues:
    """A property is fixed only if every branch fixes it."""
    first, *others = map(required_values, operands)
    required: RequiredValues = {}
    for name, values in first.items():
        if all(name in branch for branch in others):
            required[name] = values.union(*(branch[name] for branch in others))
    return required
