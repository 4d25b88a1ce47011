"""Rows that are written from columns, against writing each part of each row in turn."""

import random

import pytest

from jsim_provider.cimxml.columns import Column, render, write_rows
from jsim_provider.cimxml.instances import Slot


def random_texts(chance, kinds):
    """One for each row: all alike, one for each kind of row, some few, or nearly all different."""
    style = chance.choice(["alike", "by kind", "few", "many"])
    if style == "by kind":
        salt = chance.random()
        return [f"{salt}é{kind}" for kind in kinds]
    variety = {"alike": 1, "few": 3, "many": 1000}[style]
    return ["x" * chance.randrange(variety) for _ in kinds]


@pytest.mark.parametrize("seed", range(200))
def test_any_rows_of_any_columns_come_out_as_they_went_in(seed):
    chance = random.Random(seed)
    kinds = [chance.randrange(3) for _ in range(chance.choice([1, 2, 7, 128, 256]))]
    texts = {str(number): random_texts(chance, kinds) for number in range(chance.randrange(9))}
    parts = [b"<row>"]
    columns = {}
    for name, its_texts in texts.items():
        slot = Slot(name, str, str)
        parts += [slot, chance.choice([b"", f"<after {name}>".encode()])]
        columns[name] = render(slot, its_texts)
    rows = sorted(chance.sample(range(len(kinds)), chance.choice([0, 1, len(kinds) // 2, len(kinds)])))

    def expected(row):
        return b"".join(part if isinstance(part, bytes) else texts[part.name][row].encode() for part in parts)

    assert list(write_rows(parts, columns, bytes(rows))) == list(map(expected, rows))


def test_replacing_texts_leaves_the_other_rows():
    column = Column.of(["a", "b", "a", "c"]).replaced([([0, 3], "z")], count=4)
    written = write_rows([Slot("only", str, str)], {"only": column}, bytes(range(4)))
    assert list(written) == [b"z", b"b", b"a", b"z"]
