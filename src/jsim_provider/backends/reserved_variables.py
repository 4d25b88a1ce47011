"""Refusing a job that sets a variable for which its backend must give the value."""

import os
from collections.abc import Collection

from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError
from jsim_provider.formats.variables import ARRAY_VARIABLES, CHECKPOINT_VARIABLE, CREDENTIAL_VARIABLES, JOB_VARIABLES


def check_variables(spec: JobSpec, of_backend: Collection[str]) -> None:
    """Refuse the job if its environment names one of the backend's variables, or one that jsim sets for it."""
    if not spec.environment:
        return
    reserved = [*JOB_VARIABLES, *of_backend]
    if spec.array:
        reserved += ARRAY_VARIABLES
    if spec.delegation:
        reserved += CREDENTIAL_VARIABLES
    if spec.fault_tolerance:
        reserved.append(CHECKPOINT_VARIABLE)
    beginnings = tuple(f"{name}=".encode() for name in reserved)
    for entry in spec.environment:
        if entry.startswith(beginnings):
            name = os.fsdecode(entry.partition(b"=")[0])
            raise InvalidError(
                f"The job's environment can't set {name}, which it is given when it starts", field="environment"
            )
