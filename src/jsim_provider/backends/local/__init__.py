"""Jobs as processes on this host.

The server side is `backend`, `link` and `command`. The other modules run in the runner processes,
which stay small by importing only the standard library.
"""
