"""Runs the batch rules against the store, the backends and the clock. The only writer."""
