"""Reading Slurm's tables."""

import asyncio
import secrets
from collections.abc import Sequence

from jsim_provider.backends.cluster.adapter import ClusterState
from jsim_provider.backends.cluster.tools import Tools
from jsim_provider.config import Config

_CLUSTER_STATES = {
    **dict.fromkeys(("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_FED"), ClusterState.WAITING),
    **dict.fromkeys(("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"), ClusterState.HELD),
    **dict.fromkeys(("SUSPENDED", "STOPPED"), ClusterState.SUSPENDED),
    **dict.fromkeys(("COMPLETING", "STAGE_OUT"), ClusterState.ENDING),
    **dict.fromkeys(("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL"), ClusterState.ENDED),
    **dict.fromkeys(("BOOT_FAIL", "DEADLINE", "PREEMPTED"), ClusterState.ENDED),
    "REVOKED": ClusterState.ELSEWHERE,  # in a federation, on the clusters that don't run it
}


def slurm_tools(config: Config) -> Tools:
    """Slurm's commands, from the folder and with the slurm.conf that the site has configured."""
    return Tools(config.clusters.slurm, "SLURM_CONF", passed_on="SLURM_CONF_SERVER")


async def squeue(tools: Tools, fields: Sequence[str], *options: str) -> list[list[str]]:
    """A row for each job that Slurm remembers, with times in seconds since the epoch."""
    # Users choose some of the text, newlines and all, so the separator is one that they can't know or see in `ps`.
    separator = f"|{secrets.token_hex(6)}|"
    variables = {"SQUEUE_FORMAT2": ",".join(f"{name}:0{separator}" for name in fields), "SLURM_TIME_FORMAT": "%s"}
    printed = await tools.run(["squeue", "--noheader", "--all", "--states=all", *options], variables=variables)
    return await asyncio.to_thread(_rows, printed, separator, len(fields))


def _rows(printed: str, separator: str, width: int) -> list[list[str]]:
    cells = printed.split(separator)
    rows = []
    for start in range(0, len(cells) - width, width):
        row = cells[start : start + width]
        row[0] = row[0].lstrip("\n")  # which ended the row before
        rows.append(row)
    return rows


def cluster_state_of(state: str, reason: str) -> ClusterState:
    """What a job's State and Reason in `squeue` amount to. A state that we don't know counts as running."""
    if state == "PENDING" and reason.startswith("JobHeld"):
        return ClusterState.HELD
    return _CLUSTER_STATES.get(state, ClusterState.RUNNING)


def time_of(text: str) -> float | None:
    """A time from `squeue`, or None where Slurm prints a word such as N/A."""
    if text.isdigit():
        return float(text)
    return None
