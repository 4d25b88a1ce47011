"""The bounds on open enumerations: kept by the protocol, and advertised in the interop namespace."""

DEFAULT_TIMEOUT_SECONDS = 60
MAX_TIMEOUT_SECONDS = 3600
MAX_OPEN_A_USER = 256
