"""The rules of the batch system. No I/O, no clock, no CIM."""
