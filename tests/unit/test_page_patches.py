from hypothesis import given
from hypothesis import strategies as st

from jsim_provider.cimxml.cursor import _joined, _spliced

POSITIONS = st.integers(0, 12)


@given(st.dictionaries(POSITIONS, st.binary(min_size=1, max_size=4)), st.dictionaries(POSITIONS, st.binary(max_size=4)))
def test_a_patched_page_equals_one_made_anew(rows, changes):
    remaining = {position: xml for position, xml in (rows | changes).items() if xml}
    assert _spliced(2, _joined(1, rows), changes) == _joined(2, remaining)
