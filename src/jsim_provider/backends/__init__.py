"""Execution systems, behind one small protocol."""
