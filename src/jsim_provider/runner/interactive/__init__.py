"""The job daemon of an interactive job, and the frames that it exchanges with its owner's terminal.

The daemon runs inside the job, forked from a runner, so these modules import only the standard library.
"""
