"""Arrays whose indexes are a list."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsim_provider.batch.admission import check_spec
from jsim_provider.batch.names import name_runs
from jsim_provider.batch.notation import format_array, parse_array
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.errors import InvalidError

STRETCHES = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 12), st.integers(1, 4)), min_size=1, max_size=6)


@given(STRETCHES, st.integers(0, 9), st.integers(0, 40))
def test_a_list_in_any_order_gives_each_index_once_and_rising(stretches, start, stop):
    array = parse_array(",".join(f"{first}-{first + length}:{step}" for first, length, step in stretches) + "%2")
    meant = sorted({index for first, length, step in stretches for index in range(first, first + length + 1, step)})
    spec = JobSpec(executable=b"true", array=array)
    check_spec(spec)
    assert list(array.indexes) == [array.indexes[offset] for offset in range(len(array.indexes))] == meant
    assert [array.indexes.offset_of(index) for index in (*meant, 99)] == [*range(len(meant)), None]
    assert parse_array(format_array(array)) == array
    runs = name_runs(spec, start=start, stop=stop)
    named = [meant[run.offset] + number * run.index_step for run in runs for number in range(run.length)]
    assert named == meant[start:stop]


@pytest.mark.parametrize("text", ["3", "3,7,22-30", "1-3,7%2", "0-90:10", "0-999998,4000000000"])
def test_a_list_is_shown_as_it_was_typed(text):
    assert format_array(parse_array(text)) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,", "is not an array"),
        ("1,2%", "is not an array"),
        ("1,5-3", "must rise"),
        ("1,3-5:0", "must rise"),
        ("0-999999999999,5", "at most 1,000,000"),
        ("0-999999,2000000", "number of jobs"),
        ("1,999999999999", "first index"),
        pytest.param(",".join(["1"] * 10_001), "at most 10,000", id="long"),
    ],
)
def test_a_bad_list_is_refused(text, cause):
    with pytest.raises(InvalidError, match=cause):
        check_spec(JobSpec(executable=b"true", array=parse_array(text)))


def test_a_document_cannot_give_an_index_twice():
    with pytest.raises(InvalidError, match="first index"):
        check_spec(JobSpec(executable=b"true", array=Array(1, 5, further=((5, 6, 1),))))
