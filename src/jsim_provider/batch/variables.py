"""The names of variables that backends set."""

from jsim_provider.variables import GPU_VARIABLES, JOB_VARIABLES

__all__ = ["GPU_VARIABLES", "JOB_VARIABLES"]
