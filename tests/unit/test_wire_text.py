from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from jsim_provider.wire.values import format_datetime, parse_datetime, to_bytes, to_text
from jsim_provider.wire.xml_text import attribute, escape, from_wire

awkward = st.sampled_from([b"\r", b"\n", b"\0", b"]]>", b"\xed\xa0\x80", "\U0010fe80\uffff\x85".encode(), b"\xf4\x8f"])


@given(st.lists(st.binary(max_size=4) | awkward).map(b"".join))
def test_any_bytes_pass_through_xml(data):
    element = etree.fromstring(f'<a b="{attribute(to_text(data))}">{escape(to_text(data))}</a>'.encode())
    assert to_bytes(from_wire(element.text or "")) == to_bytes(from_wire(element.get("b"))) == data


@given(st.integers(0, 4 * 10**15))
def test_a_timestamp_keeps_its_microseconds(microseconds):
    assert round(parse_datetime(format_datetime(microseconds / 1e6)) * 1e6) == microseconds
