from contextlib import contextmanager

import pytest
import pywbem


@pytest.fixture
def conn(shared_server):
    return shared_server.wbem()


@pytest.fixture
def refused():
    """`with refused(status, words)`: the block ends in that CIM error."""

    @contextmanager
    def expect(status, words=None):
        with pytest.raises(pywbem.CIMError, match=words) as caught:
            yield
        assert caught.value.status_code == status, caught.value

    return expect
