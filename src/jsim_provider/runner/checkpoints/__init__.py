"""Checkpoints of local jobs. All of this runs in the runners, and imports only the standard library."""
