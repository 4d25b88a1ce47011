"""pywbem's mock server, backed by jsim's providers."""

from jsim_provider.mock.connection import attach, mock_connection

__all__ = ["attach", "mock_connection"]
