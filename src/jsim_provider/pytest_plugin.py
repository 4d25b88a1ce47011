"""pytest fixtures for testing a CIM client. pytest loads this for every run, so it imports nothing until used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pywbem_mock import FakedWBEMConnection

    from jsim_provider.config import Config
    from jsim_provider.mock import Simulation


@pytest.fixture
def jsim_config() -> "Config | None":
    """The configuration behind `jsim_mock` and `jsim_simulation`. Override it to give a jsim_provider.config.Config."""
    return None


@pytest.fixture
def jsim_mock(jsim_config: "Config | None") -> "Iterator[FakedWBEMConnection]":
    """A FakedWBEMConnection with a batch service of its own. Its jobs are real, and are killed after the test."""
    from jsim_provider.mock import mock_connection

    with mock_connection(config=jsim_config) as connection:
        yield connection


@pytest.fixture
def jsim_simulation(jsim_config: "Config | None") -> "Iterator[Simulation]":
    """A batch service with simulated jobs and time. It has `connection`, `behave()`, `advance()` and `now`."""
    from jsim_provider.mock import simulate

    with simulate(config=jsim_config) as simulation:
        yield simulation
