"""The runner: a small process that starts one local job at a time, holds it to its limits and records its end.

It outlives the server, and stays small by importing only the standard library. `backends.local` is the server's side.
"""
