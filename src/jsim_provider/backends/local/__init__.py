"""Jobs as processes on this host.

The server side is `backend`, `pool`, `runner_folder`, `link`, `command` and `facts`. The other modules run in
the runner processes, which stay small by importing only the standard library.
"""
