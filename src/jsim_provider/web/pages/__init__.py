"""One module for each part of the console. `web.route` says which path leads to which function."""
