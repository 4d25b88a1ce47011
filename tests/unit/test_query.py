"""Queries from text to verdict, on rows that are dicts."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsim_provider.cim.query import (
    BadQueryError,
    Property,
    UnknownLanguageError,
    compile_filter,
    compile_query,
    parse_filter,
    parse_query,
    required_values,
)
from jsim_provider.cim.query.parser import MAX_LENGTH, MAX_NESTING, MAX_PATTERNS

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)


class DictScope:
    def __init__(self, classes, **types):
        self.classes = classes.lower().split()
        self.properties = {name.lower(): self.describe(name, kind) for name, kind in types.items()}

    @staticmethod
    def describe(name, kind):
        def get(row):
            return row.get(name)

        if isinstance(kind, DictScope):
            return Property("string", False, get, kind)
        return Property(kind.removesuffix("[]"), kind.endswith("[]"), get)

    def find_property(self, name):
        return self.properties.get(name)

    def isa(self, class_name):
        return class_name.lower() in self.classes


JOBS = DictScope(
    "CIM_Job CIM_BatchJob",
    Owner="string",
    Notify="string",
    Name="string",
    BatchJobStatus="uint16",
    Priority="uint32",
    Load="real64",
    Held="boolean",
    StartTime="datetime",
    ElapsedTime="datetime",
    Arguments="string[]",
    Codes="uint16[]",
    Gaps="uint16[]",
    Empty="uint16[]",
    Unset="uint16[]",
    Times="datetime[]",
    Queue="reference",
)
QUEUES = DictScope("CIM_BatchQueue", Name="string", QueueEnabled="boolean")

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp()
JOB = {
    "Owner": "ada",
    "Name": 'it\'s "é"\\\n',
    "BatchJobStatus": 7,
    "Priority": 2**64 - 1,
    "Load": 0.5,
    "Held": False,
    "StartTime": NOON + 0.2500003,
    "ElapsedTime": timedelta(days=1, seconds=90),
    "Arguments": ["-v", "in.txt"],
    "Codes": (2, 6),
    "Gaps": [1, None],
    "Empty": [],
    "Times": [NOON],
}


def modifications(source):
    return DictScope("CIM_InstModification", SourceInstance=source, PreviousInstance=source)


def select(text, scope=JOBS, language="DMTF:CQL"):
    return compile_query(parse_query(language, text), scope)


def where(condition, language, scope=JOBS):
    if language == "DMTF:FQL":
        return compile_filter(parse_filter(language, condition), scope)
    return select(f"SELECT * FROM CIM_Job WHERE {condition}", scope, language)


def truth(condition, language="DMTF:FQL"):
    """True, False, or None for unknown, which neither the condition nor its negation matches."""
    verdicts = where(condition, language).matches(JOB), where(f"NOT ({condition})", language).matches(JOB)
    return {(True, False): True, (False, True): False, (False, False): None}[verdicts]


TRUTHS = [
    ("Owner = 'ada'", True),
    ('oWNER = "ada"', True),
    ("Owner = 'Ada'", False),
    ("Owner < 'bob'", True),
    ("Owner <> Name", True),
    (r"""Name = 'it\'s "\u00e9"\\\n'""", True),
    (r'Name = "it' + "'" + r's \"é\"\\\n"', True),
    ("BatchJobStatus != 7", False),
    ("BatchJobStatus<=7", True),
    ("BatchJobStatus<7", False),
    ("BatchJobStatus>=7", True),
    ("BatchJobStatus>7", False),
    ("8 > BatchJobStatus", True),
    ("BatchJobStatus = 7.0 AND BatchJobStatus = 0x07 AND BatchJobStatus = 111b", True),
    ("BatchJobStatus > -0x1B", True),
    ("Priority = 18446744073709551615", True),
    ("Priority = 18446744073709551614", False),
    ("Load = .5 and Load = 5e-1", True),
    ("Held = false", True),
    ("Held", False),
    ("NOT Held AND Held", False),
    ("TRUE OR TRUE AND FALSE", True),
    ("(TRUE OR TRUE) AND FALSE", False),
    ("Notify = 'x'", None),
    ("'x' <> Notify", None),
    ("Notify IS NULL", True),
    ("Notify is not null", False),
    ("Notify = NULL", True),
    ("NULL <> Owner", True),
    ("Queue IS NULL", True),
    ("Notify = 'x' IS TRUE", False),
    ("Notify = 'x' IS NOT FALSE", True),
    ("Held IS FALSE", True),
    ("Owner LIKE 'ada'", True),
    ("Owner NOT LIKE 'ada'", False),
    ("Notify NOT LIKE 'ada'", None),
    ("StartTime = '20240301120000.250000+000'", True),
    ("StartTime = '20240301070000.250000-300'", True),
    ("StartTime < DATETIME('20240301120000.250001+000')", True),
    ("'20240301130000.000000+060' < StartTime", True),
    ("StartTime > '00010101000000.000000+999'", True),
    ("ElapsedTime = '00000001000130.000000:000'", True),
    ("ElapsedTime > datetime('00000002000000.000000:000')", False),
    ("ElapsedTime < StartTime", None),
    ("Arguments[1] = 'in.txt'", True),
    ("Arguments[2] IS NULL", True),
    ("Unset[0] = 1", None),
    ("Codes = {2, 6}", True),
    ("Codes = {6, 2}", False),
    ("Codes <> {2, 7}", True),
    ("Codes <> {2}", True),
    ("Codes <> Codes", False),
    ("Empty = {}", True),
    ("Gaps = {1, 2}", None),
    ("Gaps = {3, NULL}", False),
    ("Times = {'20240301130000.000000+060'}", True),
    ("ANY Codes = 6", True),
    ("ANY Codes > BatchJobStatus", False),
    ("NOT ANY Codes = 6", False),
    ("EVERY Codes = 6", False),
    ("EVERY Codes >= Codes[0]", True),
    ("ANY Empty = 1", False),
    ("EVERY Empty = 1", True),
    ("EVERY Unset = 1", None),
    ("EVERY Gaps = 1", None),
    ("ANY Gaps = NULL", True),
    ("ANY Arguments NOT LIKE '-v'", True),
    ("EVERY Arguments LIKE '-v'", False),
    ("ANY Times < '20250101000000.000000+000'", True),
    ("CIM_BatchJob::BatchJobStatus = 7", True),
    ("CIM_BatchQueue::QueueEnabled = TRUE", None),
    ("ANY CIM_BatchSAP::BatchProtocol = 2", None),
]


@pytest.mark.parametrize("language", ["WQL", "DMTF:CQL", "DMTF:FQL"])
@pytest.mark.parametrize(("condition", "expected"), TRUTHS)
def test_condition(condition, expected, language):
    assert truth(condition, language) is expected


def test_and_and_or_follow_three_valued_logic():
    ascending = [("FALSE", False), ("Notify = 'x'", None), ("TRUE", True)]
    for left, right in itertools.product(range(3), repeat=2):
        assert truth(f"{ascending[left][0]} AND {ascending[right][0]}") is ascending[min(left, right)][1]
        assert truth(f"{ascending[left][0]} OR {ascending[right][0]}") is ascending[max(left, right)][1]


@pytest.mark.parametrize(
    ("language", "pattern"), [("WQL", "a%"), ("DMTF:CQL", "a.*"), ("cim:cql", "a.*"), ("DMTF:FQL", "(ad?)+")]
)
def test_each_language_has_its_own_wildcards(language, pattern):
    assert truth(f"Owner LIKE '{pattern}'", language) is True
    other = "DMTF:CQL" if language in ("WQL", "DMTF:FQL") else "WQL"
    assert truth(f"Owner LIKE '{pattern}'", other) is False


@pytest.mark.parametrize(
    ("text", "properties"),
    [
        ("select * from CIM_Job", None),
        ("SELECT j.*, Owner FROM CIM_Job j", None),
        ("SELECT Owner, NAME FROM CIM_Job", {"owner", "name"}),
        ("SELECT J.Owner FROM CIM_Job AS j WHERE j.Owner = 'ada'", {"owner"}),
        ("SELECT CIM_Job.Owner FROM CIM_Job\nWHERE cim_job.Owner = 'ada'", {"owner"}),
        ("SELECT Owner FROM CIM_Job Owner WHERE Owner = 'ada'", {"owner"}),
        ("SELECT CIM_BatchJob::Load, CIM_BatchQueue::QueueEnabled FROM CIM_Job", {"load"}),
        ("SELECT * FROM CIM_Job j WHERE j ISA CIM_BatchJob", None),
    ],
)
def test_projection(text, properties):
    selection = select(text)
    assert parse_query("WQL", text).class_name == "CIM_Job"
    assert selection.properties == properties
    assert selection.matches(JOB)


@pytest.mark.parametrize("status", ["BatchJobStatus", "CIM_BatchJob::BatchJobStatus"])
def test_indication_filter_sees_a_change(status):
    text = (
        f"SELECT SourceInstance.Owner FROM CIM_InstModification i WHERE i.SourceInstance ISA CIM_BatchJob"
        f" AND SourceInstance.{status} <> PreviousInstance.{status}"
    )
    selection = select(text, modifications(JOBS))
    assert selection.properties == {"sourceinstance"}
    assert selection.matches({"SourceInstance": JOB, "PreviousInstance": {"BatchJobStatus": 3}})
    assert not selection.matches({"SourceInstance": JOB, "PreviousInstance": JOB})
    assert not selection.matches({"SourceInstance": JOB})
    assert not select(text, modifications(QUEUES)).can_match


def test_isa_guards_the_properties_of_each_class():
    condition = (
        "SourceInstance.Owner = 'ada' AND SourceInstance ISA 'CIM_Job'"
        " OR SourceInstance ISA CIM_BatchQueue AND NOT SourceInstance.QueueEnabled"
    )
    queues = where(condition, "WQL", modifications(QUEUES))
    assert where(condition, "WQL", modifications(JOBS)).matches({"SourceInstance": JOB})
    assert queues.can_match
    assert queues.matches({"SourceInstance": {"QueueEnabled": False}})
    assert not queues.matches({"SourceInstance": {"QueueEnabled": True}})


@pytest.mark.parametrize("guard", ["NOT CIM_Job ISA CIM_Other", "CIM_Job ISA CIM_Other IS FALSE"])
def test_negated_isa_guards_too(guard):
    assert where(f"{guard} OR Missing = 1", "WQL").matches(JOB)


def test_a_null_instance_is_of_no_class():
    assert not where("PreviousInstance ISA CIM_Job", "WQL", modifications(JOBS)).matches({})


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("Ownr = 'ada'", "unknown property 'Ownr'"),
        ("CIM_Job::Ownr IS NULL", "unknown property 'Ownr' in 'CIM_Job::Ownr'"),
        ("TRUE OR Ownr = 1", "unknown property 'Ownr'"),
        ("Owner = 1", "cannot compare 'Owner' (string) with '1' (number); a string goes in quotes"),
        ("Held = 0", "cannot compare 'Held' (boolean)"),
        ("Owner", "cannot compare 'Owner' (string)"),
        ("StartTime > 5", "cannot compare 'StartTime' (datetime)"),
        ("StartTime > Owner", "with 'Owner' (string)"),
        ("Codes = 2", "cannot compare 'Codes' (number array)"),
        ("Queue = Queue", "cannot compare 'Queue' (reference)"),
        ("Held < TRUE", "'Held' (boolean) has no order"),
        ("Codes < {1}", "'Codes' (number array) has no order"),
        ("Codes = {1, 'a'}", "mixes types"),
        ("Load < NULL", "'Load' cannot be compared with NULL"),
        ("Load LIKE '1'", "LIKE needs a string, not 'Load'"),
        ("Arguments LIKE 'a'", "LIKE needs a string, not 'Arguments'"),
        ("ANY Owner = 'a'", "need an array, not 'Owner'"),
        ("Owner[0] = 'a'", "'Owner' is not an array"),
        ("Codes[-1] = 1", "index of 'Codes'"),
        ("Codes[0.5] = 1", "index of 'Codes'"),
        ("Owner.Name = 'a'", "in 'Owner.Name'"),
        ("Owner ISA CIM_Job", "ISA needs an instance, not 'Owner'"),
        ("StartTime > '2024-03-01'", "'2024-03-01' is not a datetime"),
        ("StartTime > '20240230120000.000000+000'", "day"),
        ("ElapsedTime > '00000000250000.000000:000'", "is not a datetime"),
        ("Load = 1x", "'1x' is not a number"),
        (r"Owner = '\uffffff'", "not a Unicode character"),
        ("Owner = UPPERCASE('a')", "no function 'UPPERCASE'"),
        ("Owner = 'ada", "unclosed string at line 1, column 9"),
        ("Held\n;", "unexpected ';' at line 2, column 1"),
        ("Held ANDHeld", "unexpected 'ANDHeld'"),
        ("SELECT * FROM CIM_Job", "unexpected 'SELECT'"),
        ("Owner =", "ends too early"),
        ("", "ends too early"),
    ],
)
def test_refusal_names_the_cause(condition, message):
    with pytest.raises(BadQueryError) as refusal:
        where(condition, "DMTF:FQL")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT Ownr FROM CIM_Job", "unknown property 'Ownr'"),
        ("SELECT *, Ownr FROM CIM_Job", "unknown property 'Ownr'"),
        ("SELECT x.Owner FROM CIM_Job j", "unknown property 'x'"),
        ("SELECT * FROM CIM_Job, CIM_System", "unexpected ','"),
        ("Owner = 'ada'", "unexpected 'Owner'"),
    ],
)
def test_bad_statement(text, message):
    with pytest.raises(BadQueryError, match=message):
        select(text)


@pytest.mark.parametrize(
    ("parse", "language"), [(parse_query, "SQL"), (parse_query, "DMTF:FQL"), (parse_filter, "WQL")]
)
def test_unknown_language_is_not_a_bad_query(parse, language):
    with pytest.raises(UnknownLanguageError, match=language) as refusal:
        parse(language, "???")
    assert not isinstance(refusal.value, BadQueryError)


def test_pattern_limit():
    most = " OR ".join(["Owner LIKE 'a%'"] * MAX_PATTERNS)
    assert where(most, "WQL").matches(JOB)
    with pytest.raises(BadQueryError, match=f"more than {MAX_PATTERNS} LIKE patterns"):
        where(most + " OR Owner LIKE 'b%'", "WQL")


def test_length_limit():
    longest = "Held OR " * (MAX_LENGTH // 8 - 1) + "NOT Held"
    assert where(longest, "DMTF:FQL").matches(JOB)
    with pytest.raises(BadQueryError, match=f"limit is {MAX_LENGTH}"):
        where(longest + " ", "DMTF:FQL")


@pytest.mark.parametrize(("opening", "closing"), [("(", ")"), ("NOT ", ""), ("Held OR TRUE AND (", ") IS TRUE")])
def test_nesting_limit(opening, closing):
    def nested(depth):
        return where(opening * depth + "TRUE" + closing * depth, "DMTF:FQL")

    assert nested(MAX_NESTING).matches(JOB)
    for depth in MAX_NESTING + 1, MAX_LENGTH // len(opening + closing) - 4:
        with pytest.raises(BadQueryError, match=f"more than {MAX_NESTING} deep"):
            nested(depth)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("j.Owner = 'ada'", {"owner": {"ada"}}),
        ("3 = Priority AND Load > 1 AND OWNER = 'a'", {"priority": {3}, "owner": {"a"}}),
        ("Priority = 1 OR (Priority = 2 AND Owner = 'a')", {"priority": {1, 2}}),
        ("(Priority = 1 OR Priority = 2) AND (Priority = 2 OR Priority = 3)", {"priority": {2}}),
        ("Priority = 1 AND Priority = 2", {"priority": set()}),
        ("Priority = 1 OR Owner = 'a'", {}),
        ("NOT Priority = 1 AND Priority <> 2 AND Owner = Name AND Owner = NULL", {}),
        ("Codes[0] = 1 AND ANY Codes = 1 AND SourceInstance.Owner = 'a'", {}),
    ],
)
def test_required_values(condition, expected):
    query = parse_query("WQL", f"SELECT * FROM CIM_Job j WHERE {condition}")
    assert required_values(query.condition) == expected


def test_selection_requires_only_values_that_an_index_can_look_up():
    selection = where("StartTime = '20240301120000.250000+000' AND (Owner = 'ada' OR CIM_Job ISA CIM_Other)", "WQL")
    assert selection.required_values == {"owner": {"ada"}}


def compound(conditions):
    forms = st.sampled_from(["({} AND {})", "({} OR {})", "NOT ({} OR {})", "(({} AND {}) IS NOT TRUE)"])
    return st.builds(str.format, forms, conditions, conditions)


@SEEDED
@given(
    st.recursive(
        st.sampled_from(["Priority = 1", "Priority = 2", "1 = Load", "Load = 2", "Load < 2"]),
        compound,
        max_leaves=6,
    )
)
def test_an_index_loses_no_matching_row(condition):
    selection = where(condition, "WQL")
    for priority, load in itertools.product([1, 2, 3, None], repeat=2):
        if selection.matches({"Priority": priority, "Load": load}):
            row = {"priority": priority, "load": load}
            assert all(row[name] in values for name, values in selection.required_values.items())


WORDS = sorted({word for condition, _ in TRUTHS for word in condition.split()} | {"ISA", "CIM_Job", ".", "*"})


@st.composite
def damaged_conditions(draw):
    """Random text seldom gets past the first token, so start from a sound condition."""
    words = draw(st.sampled_from(TRUTHS))[0].split()
    start = draw(st.integers(0, len(words)))
    words[start : start + draw(st.integers(0, 1))] = draw(
        st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=2)
    )
    return " ".join(words)


@settings(SEEDED, max_examples=500)
@given(damaged_conditions() | st.text(), st.sampled_from(["WQL", "DMTF:CQL", "DMTF:FQL"]))
def test_any_input_gives_a_verdict_or_a_refusal(condition, language):
    try:
        selection = where(condition, language)
    except BadQueryError:
        return
    assert isinstance(selection.matches(JOB), bool)
    assert isinstance(selection.matches({}), bool)
