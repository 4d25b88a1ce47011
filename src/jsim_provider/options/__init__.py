"""The options of a job, each declared once, in `table`.

The client, the command line, the providers, the console, admission and the backends all read that table. It imports
nothing of theirs, and stays light, because every command loads it.
"""
