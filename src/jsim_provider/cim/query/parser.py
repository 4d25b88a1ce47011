"""Text in, syntax tree out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from jsim_provider.cim.query import syntax
from jsim_provider.cim.query.errors import BadQueryError, UnknownLanguageError, excerpt
from jsim_provider.cim.query.literals import read_datetime, read_number, read_string
from jsim_provider.cim.query.patterns import CqlPattern, FqlPattern, PatternReader, WqlPattern

MAX_LENGTH = 16_384
MAX_NESTING = 32
MAX_PATTERNS = 32
MAX_ITEMS_OF_PATTERNS = 512  # matching may take a step for each, at each character of a value

# The languages share a grammar and differ in their LIKE patterns. CIM:CQL is an older name for CQL.
_Languages = Mapping[str, type[PatternReader]]
_QUERY_LANGUAGES: _Languages = {"WQL": WqlPattern, "DMTF:CQL": CqlPattern, "CIM:CQL": CqlPattern}
_FILTER_LANGUAGES: _Languages = {"DMTF:FQL": FqlPattern}

_KEYWORD_VALUES = {"TRUE": True, "FALSE": False, "NULL": None}

# A lark tree, whose children's types depend on its rule.
_Node = Any


def parse_query(language: str, text: str) -> syntax.Query:
    """Read a SELECT statement in WQL or CQL (DSP0202), without looking at any class.

    Raises UnknownLanguageError or BadQueryError.
    """
    pattern_reader = _look_up(language, _QUERY_LANGUAGES)
    columns, class_name, alias, where = _parse(text, "query").children
    reader = _TreeReader(pattern_reader, row_names={class_name.lower(), (alias or class_name).lower()})
    paths = tuple(reader.path(column) for column in columns.children)
    if where is None:
        return syntax.Query(class_name.value, paths, condition=True)
    return syntax.Query(class_name.value, paths, reader.condition(where))


def parse_filter(language: str, text: str) -> syntax.Condition:
    """Read the FQL filter (DSP0212) of an Open operation. Raises UnknownLanguageError or BadQueryError."""
    reader = _TreeReader(_look_up(language, _FILTER_LANGUAGES), row_names=set())
    return reader.condition(_parse(text, "filter").children[0])


def _look_up(language: str, languages: _Languages) -> type[PatternReader]:
    if language.upper() not in languages:
        raise UnknownLanguageError(
            f"the query language {excerpt(language)} is not supported here; use {' or '.join(languages)}"
        )
    return languages[language.upper()]


@cache
def _parser() -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    # The contextual lexer would read "ANDx" as two words.
    return Lark(grammar, parser="lalr", lexer="basic", start=["query", "filter"])


def _parse(text: str, start: str) -> _Node:
    if len(text) > MAX_LENGTH:
        raise BadQueryError(f"the query has {len(text)} characters; the limit is {MAX_LENGTH}")
    try:
        return _parser().parse(text, start)
    except UnexpectedCharacters as error:
        fault = f"unexpected {excerpt(error.char)}"
        if error.char in "'\"":
            fault = "unclosed string"
        raise BadQueryError(f"{fault} at line {error.line}, column {error.column}") from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise BadQueryError("the query ends too early") from None
        raise BadQueryError(
            f"unexpected {excerpt(error.token.value)} at line {error.line}, column {error.column}"
        ) from None


class _TreeReader:
    """Turns lark's tree for one query into ours, and holds it to the limits on nesting and patterns.

    `row_names` are the lower-case names by which the query may refer to the row itself: its class and its alias.
    """

    def __init__(self, pattern_reader: type[PatternReader], row_names: set[str]) -> None:
        self._pattern_reader = pattern_reader
        self._row_names = row_names
        self._patterns = 0
        self._pattern_items = 0

    def condition(self, node: _Node, depth: int = 0) -> syntax.Condition:
        if depth > MAX_NESTING:
            raise BadQueryError(f"parentheses and NOT nest more than {MAX_NESTING} deep")
        match node.data, node.children:
            case "disjunction", operands:
                return syntax.Or(tuple(self.condition(operand, depth) for operand in operands))
            case "conjunction", operands:
                return syntax.And(tuple(self.condition(operand, depth) for operand in operands))
            case "negation", [operand]:
                return syntax.Not(self.condition(operand, depth + 1))
            case "group", [operand]:
                return self.condition(operand, depth + 1)
            case "truth_test", [operand, phrase]:
                words = phrase.lower().split()
                test = syntax.Is(self.condition(operand, depth), truth="true" in words)
                if "not" in words:
                    return syntax.Not(test)
                return test
            case "quantified", [quantifier, predicate]:
                return syntax.Quantified(quantifier.type == "EVERY", self._predicate(predicate))
            case "isa", [subject, name]:
                class_name = name.value
                if name.type == "STRING":
                    class_name = read_string(name)
                return syntax.Isa(self.path(subject, may_be_row=True), class_name)
            case "boolean", [term]:
                return syntax.Comparison(self._term(term), "=", syntax.Literal(True, "TRUE"))
        return self._predicate(node)

    def path(self, node: _Node, may_be_row: bool = False) -> syntax.Path:
        """The segments after the class name or alias, if the path starts with one. A final * adds no segment."""
        segments = [_segment(child) for child in node.children if isinstance(child, Tree)]
        text = ".".join(map(_segment_text, segments))
        starts_with_row = text.partition(".")[0].lower() in self._row_names
        if starts_with_row and (may_be_row or len(node.children) > 1):
            del segments[0]
        return syntax.Path(tuple(segments), text)

    def _predicate(self, node: _Node) -> syntax.Predicate:
        subject = self._term(node.children[0])
        if node.data == "null_test":
            return syntax.IsNull(subject, negated=node.children[1] is not None)
        if node.data == "like":
            _, negation, pattern = node.children
            return syntax.Like(subject, self._matcher(pattern), negated=negation is not None)
        _, operator, other = node.children
        return _comparison(subject, operator.value, self._term(other, beside=subject))

    def _matcher(self, pattern: Token) -> Callable[[str], bool]:
        self._patterns += 1
        if self._patterns > MAX_PATTERNS:
            raise BadQueryError(f"the query has more than {MAX_PATTERNS} LIKE patterns")
        reader = self._pattern_reader(read_string(pattern))
        matcher = reader.matcher()
        self._pattern_items += reader.items
        if self._pattern_items > MAX_ITEMS_OF_PATTERNS:
            raise BadQueryError(f"the query's LIKE patterns have more than {MAX_ITEMS_OF_PATTERNS} items together")
        return matcher

    def _symbol(self, node: _Node, beside: syntax.Term | None) -> syntax.Symbol:
        """One that names no property takes the property that it is compared with."""
        path_node, name = node.children
        path = beside
        if path_node is not None:
            path = self.path(path_node)
        if not isinstance(path, syntax.Path):
            raise BadQueryError(f"#{excerpt(name.value)} needs a property before it")
        return syntax.Symbol(path, read_string(name), f"{path.text}#{name}")

    def _term(self, node: _Node, beside: syntax.Term | None = None) -> syntax.Term:
        if node.data == "symbol":
            return self._symbol(node, beside)
        if node.data == "path":
            return self.path(node)
        if node.data == "array":
            items = tuple(map(_literal, node.children))
            return syntax.ArrayLiteral(items, "{" + ", ".join(item.text for item in items) + "}")
        return _literal(node)


def _comparison(left: syntax.Term, operator: str, right: syntax.Term) -> syntax.Predicate:
    if operator == "!=":
        operator = "<>"
    # "= NULL" is FQL's only way to test for NULL.
    for subject, other in (left, right), (right, left):
        if isinstance(other, syntax.Literal) and other.value is None:
            if operator not in ("=", "<>"):
                raise BadQueryError(f"{excerpt(subject.text)} cannot be compared with NULL by {operator}")
            return syntax.IsNull(subject, negated=operator == "<>")
    return syntax.Comparison(left, operator, right)


def _literal(node: _Node) -> syntax.Literal:
    token: Token = node.children[0]
    if node.data == "call":
        if token.upper() != "DATETIME":
            raise BadQueryError(f"there is no function {excerpt(token.value)}; the only one is DATETIME")
        argument = node.children[1]
        return syntax.Literal(read_datetime(read_string(argument)), f"{token}({argument})")
    if token.type == "STRING":
        return syntax.Literal(read_string(token), token.value)
    if token.type == "NUMBER":
        return syntax.Literal(read_number(token.value), token.value)
    return syntax.Literal(_KEYWORD_VALUES[token.type], token.value)


def _segment(node: _Node) -> syntax.Segment:
    class_name, name, subscript = node.children
    only_in = None
    if class_name is not None:
        only_in = class_name.value
    if subscript is None:
        return syntax.Segment(name.value, only_in, index=None)
    index = read_number(subscript.value)
    if isinstance(index, float) or index < 0:
        raise BadQueryError(f"the index of {excerpt(name.value)} must be a whole number from 0")
    return syntax.Segment(name.value, only_in, index)


def _segment_text(segment: syntax.Segment) -> str:
    text = segment.name
    if segment.only_in:
        text = f"{segment.only_in}::{text}"
    if segment.index is not None:
        text += f"[{segment.index}]"
    return text
