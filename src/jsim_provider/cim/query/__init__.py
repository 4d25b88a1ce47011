"""WQL, CQL and FQL: parse a query once, then compile it for each class whose rows it is to judge."""

from jsim_provider.cim.query.cpu_budget import row_budget
from jsim_provider.cim.query.errors import BadQueryError, CostlyQueryError, UnknownLanguageError
from jsim_provider.cim.query.indexing import required_values
from jsim_provider.cim.query.parser import parse_filter, parse_query
from jsim_provider.cim.query.scope import Property, Scope
from jsim_provider.cim.query.selection import Selection, compile_filter, compile_query
from jsim_provider.cim.query.syntax import Condition, Query

__all__ = [
    "BadQueryError",
    "Condition",
    "CostlyQueryError",
    "Property",
    "Query",
    "Scope",
    "Selection",
    "UnknownLanguageError",
    "compile_filter",
    "compile_query",
    "parse_filter",
    "parse_query",
    "required_values",
    "row_budget",
]
