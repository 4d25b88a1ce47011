from contextlib import ExitStack

import pytest

from support.slapd import Slapd


@pytest.fixture
def start_slapd(tmp_path):
    with ExitStack() as stack:

        def start(**options):
            slapd = Slapd(tmp_path / "slapd", **options)
            stack.callback(slapd.kill)
            return slapd.up()

        yield start


@pytest.fixture
def slapd(start_slapd):
    return start_slapd()
