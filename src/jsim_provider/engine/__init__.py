"""Runs the batch rules against the store, the backends and the clock.

This is all of the engine that other packages may import; import-linter holds them to it. They work through an Engine,
and the other names are what its methods take and give.
"""

from jsim_provider.engine.access import Caller, Permit, Withheld, as_seen_by
from jsim_provider.engine.accounts import LOCAL_TOKEN_PREFIX, TOKEN_PREFIX, Accounts
from jsim_provider.engine.control import Affected
from jsim_provider.engine.delivery.channel import Channel
from jsim_provider.engine.delivery.posting import DeliveryError, Post, RejectedError
from jsim_provider.engine.engine import Engine, open_engine
from jsim_provider.engine.host_names import HostNames
from jsim_provider.engine.jobs import Block, JobFilter, JobPage, SortKey
from jsim_provider.engine.output import MAX_READ_BYTES
from jsim_provider.engine.queues import QueueView
from jsim_provider.engine.rerunning import Rerun
from jsim_provider.engine.scripts import Described, without_script
from jsim_provider.engine.sites import Site
from jsim_provider.engine.steps import STEPS_A_PAGE
from jsim_provider.engine.terminals import Line
from jsim_provider.engine.terms import OPEN_TO_STARTED_JOBS
from jsim_provider.engine.trends import DURATION_BOUNDS, SPANS, STEPS, Histogram, Load
from jsim_provider.engine.updates import Update
from jsim_provider.engine.usage import GROUPINGS, UsageSum

__all__ = [
    "DURATION_BOUNDS",
    "GROUPINGS",
    "LOCAL_TOKEN_PREFIX",
    "MAX_READ_BYTES",
    "OPEN_TO_STARTED_JOBS",
    "SPANS",
    "STEPS",
    "STEPS_A_PAGE",
    "TOKEN_PREFIX",
    "Accounts",
    "Affected",
    "Block",
    "Caller",
    "Channel",
    "DeliveryError",
    "Described",
    "Engine",
    "Histogram",
    "HostNames",
    "JobFilter",
    "JobPage",
    "Line",
    "Load",
    "Permit",
    "Post",
    "QueueView",
    "RejectedError",
    "Rerun",
    "Site",
    "SortKey",
    "Update",
    "UsageSum",
    "Withheld",
    "as_seen_by",
    "open_engine",
    "without_script",
]
