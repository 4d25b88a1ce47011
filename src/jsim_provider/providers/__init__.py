"""The CIM classes as views of the engine and the host."""
