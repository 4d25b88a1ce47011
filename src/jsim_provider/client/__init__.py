"""A small typed client. It speaks CIM-XML, so whatever it can do, any CIM client can."""

from jsim_provider.client.client import Client
from jsim_provider.client.connection import NoServerError
from jsim_provider.client.identity import grid_address
from jsim_provider.client.records import (
    Account,
    AuditEntry,
    Job,
    Progress,
    Queue,
    RecurringJob,
    Service,
    Submitted,
)
from jsim_provider.client.steps import Step
from jsim_provider.client.transport import UnreachableError
from jsim_provider.state_folder import Address

__all__ = [
    "Account",
    "Address",
    "AuditEntry",
    "Client",
    "Job",
    "NoServerError",
    "Progress",
    "Queue",
    "RecurringJob",
    "Service",
    "Step",
    "Submitted",
    "UnreachableError",
    "grid_address",
]
