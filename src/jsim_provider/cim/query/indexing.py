"""What a condition tells an index."""

from jsim_provider.cim.query.syntax import And, Comparison, Condition, Literal, Or, Path, Value

RequiredValues = dict[str, frozenset[Value]]


def required_values(condition: Condition) -> RequiredValues:
    """For properties, by lower-case name, the literals of which a matching row must equal one.

    Rows found this way must still be tested. An empty set means that no row matches.
    """
    match condition:
        case Comparison(Path([step]), "=", Literal(value)) | Comparison(Literal(value), "=", Path([step])):
            if step.index is None and value is not None:
                return {step.name.lower(): frozenset([value])}
        case And(operands):
            required: RequiredValues = {}
            for operand in operands:
                for name, values in required_values(operand).items():
                    required[name] = required.get(name, values) & values
            return required
        case Or(operands):
            first, *rest = map(required_values, operands)
            return {
                name: values.union(*(branch[name] for branch in rest))
                for name, values in first.items()
                if all(name in branch for branch in rest)
            }
    return {}
