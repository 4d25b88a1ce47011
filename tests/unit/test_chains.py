"""Columns that are read in steps."""

from types import SimpleNamespace

import pytest

from jsim_provider.cim.chains import Between, chain, row_writer, steps_of


@pytest.mark.parametrize(
    ("inner", "expected"), [(SimpleNamespace(count=0), "0"), (SimpleNamespace(count=None), None), (None, None)]
)
def test_a_chain_ends_at_none_and_at_nothing_else(inner, expected):
    assert chain("inner", "count", str)(SimpleNamespace(inner=inner)) == expected


def test_a_chain_gives_its_null_for_none():
    assert list(map(chain(Between("(", ")"), null=""), [None, 0])) == ["", "(0)"]


def test_a_step_that_columns_share_is_taken_once_for_a_row():
    asked = []

    def parts(row):
        asked.append(row)
        return SimpleNamespace(first=row, second=None)

    first = steps_of(chain(parts, "first"), str)
    second = steps_of(chain(parts, "second"), str)
    write = row_writer(["{'", first, "|", second, "|", (abs, Between("<", "}")), "\\"])
    assert [write(-1), write(0)] == ["{'-1||<1}\\", "{'0||<0}\\"]
    assert asked == [-1, 0]


def test_only_a_name_can_stand_for_an_attribute():
    with pytest.raises(ValueError, match="not the name"):
        chain("inner.count()")
