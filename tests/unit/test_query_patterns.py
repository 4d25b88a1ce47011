"""The LIKE patterns of each language."""

import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsim_provider.cim.query import BadQueryError
from jsim_provider.cim.query.patterns import CqlPattern, FqlPattern, WqlPattern

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@pytest.mark.parametrize(
    ("reader", "pattern", "matching", "others"),
    [
        (WqlPattern, "", [""], ["a"]),
        (WqlPattern, "a%", ["a", "ab\nc"], ["", "ba", "A"]),
        (WqlPattern, "_.*", ["é.*"], [".*", "ab"]),
        (WqlPattern, "[a-cx-]", ["b", "x", "-"], ["d", "y"]),
        (WqlPattern, "[^ab][%]", ["c%"], ["a%", "cc"]),
        (CqlPattern, "a.*z", ["az", "a\nzz"], ["aza"]),
        (CqlPattern, "ab*", ["a", "abb"], ["abab"]),
        (CqlPattern, r"\.*\*\\", ["..*\\"], ["a*\\"]),
        (CqlPattern, "%_[a]+", ["%_[a]+"], ["xxa"]),
        (FqlPattern, "^ab$|^c", ["ab", "c"], ["abc", "cd"]),
        (FqlPattern, "r[au]^t", ["ret"], ["rat", "rt"]),
        (FqlPattern, r"[\]0-9]+\$", ["]7$"], ["a$", "7"]),
        (FqlPattern, "a{b}", ["a{b}"], ["a"]),
        (FqlPattern, r"\d\pL\Q.", ["dpLQx"], ["1a."]),
        (FqlPattern, "[[:alpha:]]", ["a]", ":]"], ["a", "b]"]),
        (FqlPattern, "a{02}", ["aa"], ["a{02}"]),
        (WqlPattern, "_\0[^a]", ["\udc80\0\U0001f600"], ["\udc80\0a"]),
        (WqlPattern, "[^\U0001f601]" * 256, ["é" * 256], ["é" * 255]),
    ],
)
def test_pattern(reader, pattern, matching, others):
    matches = reader(pattern).matcher()
    assert [text for text in matching + others if matches(text)] == matching


@pytest.mark.parametrize(
    ("reader", "pattern", "fault"),
    [
        (WqlPattern, "[a", "ends too early"),
        (WqlPattern, "[]", "empty set"),
        (WqlPattern, "[z-a]", "range that runs backwards"),
        (WqlPattern, "a" * 257, "more than 256 items"),
        (CqlPattern, "*.txt", "nothing to repeat"),
        (CqlPattern, "a\\", "ends too early"),
        (FqlPattern, "(a", "lacks a )"),
        (FqlPattern, "a)", "misplaced )"),
        (FqlPattern, "a**", "misplaced *"),
        (FqlPattern, "a$b", "misplaced b"),
        (FqlPattern, "a{3,2}", "count that runs backwards"),
        (FqlPattern, "((){999999999}){999999999}", "more than 256 items"),
        (FqlPattern, "(" * 17 + ")" * 17, "more than 16 deep"),
    ],
)
def test_bad_pattern(reader, pattern, fault):
    with pytest.raises(BadQueryError, match=re.escape(fault)):
        reader(pattern).matcher()


@pytest.mark.timeout(10)
@pytest.mark.parametrize(
    ("reader", "pattern"),
    [
        (WqlPattern, "%a" * 100 + "b"),
        (WqlPattern, "%_" * 100 + "b"),
        (CqlPattern, "a*" * 200 + "b"),
        (FqlPattern, "(a+)+b"),
    ],
)
def test_patterns_that_would_backtrack_take_one_pass(reader, pattern):
    matches = reader(pattern).matcher()
    assert not matches("a" * 30_000)
    assert matches("a" * 30_000 + "b")


def compound(parts):
    forms = ["{}{}", "{}|{}", "({})*{}", "{}({})+", "({})?{}", "({}){{2}}{}", "{}({}){{0,2}}", "({}){{2,}}{}"]
    return st.builds(str.format, st.sampled_from(forms), parts, parts)


SHORT_TEXTS = ["".join(letters) for size in range(5) for letters in itertools.product("abc", repeat=size)]


@SEEDED
@given(st.recursive(st.sampled_from(["a", "b", ".", "[ab]", "[^a]", "c*", "a{0}", ""]), compound, max_leaves=4))
def test_fql_agrees_with_python_on_the_syntax_they_share(pattern):
    matches = FqlPattern(pattern).matcher()
    assert list(filter(matches, SHORT_TEXTS)) == list(filter(re.compile(pattern).fullmatch, SHORT_TEXTS))


@SEEDED
@given(st.lists(st.sampled_from(["a", "b", ".*"]), max_size=6).map("".join))
def test_plain_pieces_agree_with_python(pattern):
    expected = list(filter(re.compile(pattern).fullmatch, SHORT_TEXTS))
    for reader in (WqlPattern(pattern.replace(".*", "%")), CqlPattern(pattern), FqlPattern(pattern)):
        assert list(filter(reader.matcher(), SHORT_TEXTS)) == expected


@SEEDED
@given(st.sampled_from([WqlPattern, CqlPattern, FqlPattern]), st.text("a1%_.*+?|()[]{},^$-\\", max_size=10))
def test_any_pattern_gives_a_verdict_or_a_refusal(reader, pattern):
    try:
        matches = reader(pattern).matcher()
    except BadQueryError:
        return
    assert isinstance(matches("a1"), bool)
