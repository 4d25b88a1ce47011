"""The head that is written in uvicorn's place is checked as uvicorn's is."""

import pytest

from jsim_provider.server.protocol import _whole_response


@pytest.mark.parametrize("header", [(b"name", b"one\r\nother: two"), (b"na me", b"one"), (b"name", b"\0")])
def test_a_header_that_could_pass_for_others_is_refused(header):
    with pytest.raises(ValueError, match="HTTP forbids"):
        _whole_response(200, [header], b"", keep_alive=True)
