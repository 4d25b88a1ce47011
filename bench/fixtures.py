"""The pytest fixtures."""

import statistics
import time

from harness import expect
from table import Row, under

from jsim_provider.mock import mock_connection, simulate

ROUNDS = 21


def _milliseconds_to_start(fixture, connection_of):
    """Up to the answer to a first operation, so that nothing that is put off goes uncounted."""
    began = time.perf_counter()
    with fixture() as made:
        queues = connection_of(made).EnumerateInstanceNames("CIM_BatchQueue")
        taken = time.perf_counter() - began
    expect("Queues in a new mock", len(queues), 1)
    return taken * 1000


def rows(options):
    fixtures = {
        "jsim_mock": (mock_connection, lambda connection: connection),
        "jsim_simulation": (simulate, lambda simulation: simulation.connection),
    }
    yield Row("The first fixture of a run", _milliseconds_to_start(*fixtures["jsim_mock"]), "ms")
    for name, fixture in fixtures.items():
        taken = statistics.median(_milliseconds_to_start(*fixture) for _ in range(ROUNDS))
        yield Row(f"`{name}` after the first, to its first answer", taken, "ms", under(100))
