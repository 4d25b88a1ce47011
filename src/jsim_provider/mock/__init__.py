"""pywbem's mock server, backed by jsim's providers."""

from jsim_provider.mock.behaviour import Behaviour
from jsim_provider.mock.connection import attach, mock_connection
from jsim_provider.mock.simulation import Simulation, simulate

__all__ = ["Behaviour", "Simulation", "attach", "mock_connection", "simulate"]
