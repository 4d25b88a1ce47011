"""A CMPI provider for OpenPegasus and sfcb, which passes their requests on to a running jsim.

Only `provider` and `objects` need the built library. The other modules are plain Python.
"""
