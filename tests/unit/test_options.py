"""The table of job options, against all that must agree with it. A new option needs no entry here."""

import ast
from datetime import UTC, datetime
from pathlib import Path

import pytest

import jsim_provider
from jsim_provider.batch.features import needed_features
from jsim_provider.batch.option_values import default_of, value_of
from jsim_provider.cli.submitting import submit
from jsim_provider.client.translation import to_cim
from jsim_provider.config import Config
from jsim_provider.options.declaration import Audience, Kind
from jsim_provider.options.lookup import CHANGEABLE_OPTIONS, DETAILS, OPTIONS, RUN_OPTIONS, RUNNER_OPTIONS
from jsim_provider.options.table import JobOptions
from jsim_provider.providers.assembly import configured_schema
from jsim_provider.providers.specs import spec_from

KEPT = {keyword: option for keyword, option in OPTIONS.items() if option.field}
INTEGERS = {f"{sign}int{bits}" for sign in "us" for bits in (8, 16, 32, 64)}
# The CIM types that a kind may have, and its Units.
CIM_TYPES = {
    Kind.SWITCH: ({"boolean"}, None),
    Kind.NUMBER: (INTEGERS, None),
    Kind.SIGNAL: ({"uint16"}, None),
    Kind.SECONDS: ({"uint32"}, "Seconds"),
    Kind.MILLISECONDS: ({"uint32"}, "MilliSeconds"),
    Kind.BYTES: ({"uint64"}, "Bytes"),
    Kind.TIME: ({"datetime"}, None),
    **dict.fromkeys((Kind.TEXT, Kind.OS_TEXT, Kind.SOFT_LIMITS), ({"string"}, None)),
    **dict.fromkeys((Kind.TEXTS, Kind.OS_TEXTS, Kind.WORDS, Kind.JOB_IDS, Kind.VARIABLES), ({"string[]"}, None)),
}
# What a submission takes beside the options.
COMMAND_AND_FILES = {"Executable", "Arguments", "Script", "Document", "Upload", "Inputs"}

EXAMPLE_OF_KIND = {
    Kind.SWITCH: True,
    Kind.NUMBER: 2,
    Kind.SIGNAL: 10,
    Kind.SECONDS: 90,
    Kind.MILLISECONDS: 90,
    Kind.BYTES: 1 << 30,
    Kind.TIME: datetime(2099, 1, 1, tzinfo=UTC),
    Kind.TEXT: "word",
    Kind.OS_TEXT: "/path",
    Kind.TEXTS: ["word"],
    Kind.OS_TEXTS: ["word"],
    Kind.WORDS: ["word"],
    Kind.JOB_IDS: ["1"],
    Kind.VARIABLES: {"NAME": "value"},
    Kind.SOFT_LIMITS: {"NOFILE": 100},
}
EXAMPLE_OF_NOTATION = {
    "resources": ["gpu=1"],
    "windows": ["mon 20:00-22:00"],
    "array": "1-3",
    "network": ["none"],
    "checkpointer": "signal",
}


@pytest.fixture(scope="module")
def classes():
    return configured_schema(Config().cim).classes


def fault_of(option, members):
    """What is wrong with the option's declaration among these parameters or properties, if anything."""
    member = members.get(option.cim_name.lower())
    if member is None:
        return "is missing"
    types, units = CIM_TYPES[option.kind]
    declared = member.type
    if member.is_array:
        declared += "[]"
    if declared not in types:
        return f"is {declared}, not one of {sorted(types)}"
    if units and member.qualifier("units") != units:
        return f'lacks Units ("{units}")'
    if declared in INTEGERS and option.range:
        bits = int(declared.partition("int")[2])
        holds = range(2**bits)
        if declared.startswith("s"):
            holds = range(-(2 ** (bits - 1)), 2 ** (bits - 1))
        if option.range.lowest not in holds or option.range.highest not in holds:
            return f"is {declared}, which can't hold its range"
    return None


def faults(options, members):
    found = {option.cim_name: fault_of(option, members) for option in options}
    return {name: fault for name, fault in found.items() if fault}


@pytest.mark.parametrize("method", ["submitjob", "submitdocument"])
def test_the_mof_gives_a_submission_every_option_and_no_other(classes, method):
    inputs = classes["jsim_batchservice"].methods[method].inputs
    assert faults(OPTIONS.values(), inputs) == {}
    known = {option.cim_name for option in OPTIONS.values()} | COMMAND_AND_FILES
    assert {each.name for each in inputs.values()} - known == set()


def test_the_mof_gives_a_recurring_job_its_options_to_write(classes):
    properties = classes["jsim_recurringbatchjob"].properties
    writable = {name: each for name, each in properties.items() if each.qualifier("write")}
    assert faults(RUN_OPTIONS.values(), writable) == {}


def test_the_mof_gives_back_what_the_table_says_is_shown(classes):
    outputs = classes["jsim_batchservice"].methods["getconfinement"].parameters
    assert faults(DETAILS.values(), outputs) == {}
    listed = [option for option in OPTIONS.values() if option.is_job_property]
    assert faults(listed, classes["jsim_batchjob"].properties) == {}
    assert [option.cim_name for option in (*listed, *DETAILS.values()) if option.audience is Audience.SECRET] == []


def example_for(keyword):
    option = OPTIONS[keyword]
    if option.choices and option.kind is Kind.TEXT:
        return option.choices.words[0]
    if option.choices:
        return [option.choices.words[0]]
    return EXAMPLE_OF_NOTATION.get(keyword, EXAMPLE_OF_KIND[option.kind])


@pytest.mark.parametrize("keyword", KEPT)
def test_a_keyword_reaches_the_spec_and_calls_for_its_feature(keyword):
    option = OPTIONS[keyword]
    spec = spec_from(to_cim({keyword: example_for(keyword)}, JobOptions))
    assert value_of(spec, option) != default_of(option)
    if option.feature:
        assert option.feature.name in needed_features(spec)


def test_no_two_options_share_a_name_or_a_flag():
    flags = [name for parameter in submit.params for name in parameter.opts]
    assert len(set(flags)) == len(flags)
    assert len({option.cim_name.lower() for option in OPTIONS.values()}) == len(OPTIONS)
    assert len({option.field for option in KEPT.values()}) == len(KEPT)


def nodes_in(*packages):
    root = Path(jsim_provider.__file__).parent
    for package in packages:
        for path in (root / package).rglob("*.py"):
            yield from ast.walk(ast.parse(path.read_bytes()))


def test_some_code_enforces_each_option():
    """An entry alone would be accepted, stored, shown, and never applied."""
    attributes = {node.attr for node in nodes_in("batch", "engine", "backends") if isinstance(node, ast.Attribute)}
    runner_texts = {node.value for node in nodes_in("runner") if isinstance(node, ast.Constant)}
    unread = [keyword for keyword in RUNNER_OPTIONS if keyword not in runner_texts]
    for keyword, option in KEPT.items():
        if keyword not in RUNNER_OPTIONS and option.field.rpartition(".")[2] not in attributes:
            unread.append(keyword)
    assert unread == []


@pytest.mark.parametrize("method", ["modifyjobs", "rerunjobs"])
def test_the_mof_lets_the_changeable_options_be_changed_and_no_other(classes, method):
    inputs = classes["jsim_batchservice"].methods[method].inputs
    assert faults(CHANGEABLE_OPTIONS.values(), inputs) == {}
    assert {keyword for keyword, option in KEPT.items() if option.cim_name.lower() in inputs} == set(CHANGEABLE_OPTIONS)
    assert {option.audience for option in CHANGEABLE_OPTIONS.values()} == {Audience.EVERYONE}
