"""A repeated stage-out sends nothing twice."""

import pytest

from jsim_provider.errors import RefusedError
from jsim_provider.staging.delivery_log import DeliveryLog


@pytest.fixture
def deliver(tmp_path):
    """Each call is another stage-out, and says whether it sent the file."""

    def once(appends, failure=None):
        sent = []

        def send():
            sent.append(True)
            if failure:
                raise failure

        with (tmp_path / "log").open("a+b", buffering=0) as file:
            file.seek(0)
            DeliveryLog(file).once("0", send, appends)
        return bool(sent)

    return once


@pytest.mark.parametrize(("appends", "failure"), [(True, OSError), (False, OSError), (False, SystemExit)])
def test_what_is_safe_to_repeat_is_repeated_once(deliver, appends, failure):
    with pytest.raises(failure):
        deliver(appends, failure)
    assert [deliver(appends), deliver(appends)] == [True, False]


def test_an_append_that_was_cut_off_fails_before_it_is_repeated(deliver):
    with pytest.raises(SystemExit):
        deliver(True, SystemExit)
    with pytest.raises(RefusedError, match="cut off"):
        deliver(True)
    assert [deliver(True), deliver(True)] == [True, False]
