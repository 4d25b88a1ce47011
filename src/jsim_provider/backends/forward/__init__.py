"""Jobs handed on to another jsim server."""
