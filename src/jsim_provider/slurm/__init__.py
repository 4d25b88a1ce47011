"""Slurm's commands, as clients of a jsim server. Each has a module of its name, with a function `main`."""
