"""Reading what `qstat -xml` prints."""

import re
from datetime import UTC, datetime

from lxml import etree

from jsim_provider.backends.cluster.adapter import ClusterState, Sighting
from jsim_provider.backends.cluster.names import folder_in_name
from jsim_provider.backends.cluster.tools import ToolError, Tools
from jsim_provider.batch.causes import Cause
from jsim_provider.config import Config
from jsim_provider.formats.status_codes import Code

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # the names of other jobs may hold these
# A job's state is several letters, of which the first in this table decides.
_CLUSTER_STATES = {
    "d": ClusterState.ENDING,
    **dict.fromkeys("ER", ClusterState.STUCK),  # in error; rescheduled
    **dict.fromkeys("sST", ClusterState.SUSPENDED),  # by its owner, with its queue, or for the host's load
    **dict.fromkeys("rt", ClusterState.RUNNING),
    "h": ClusterState.HELD,
}


def engine_tools(config: Config) -> Tools:
    """Grid Engine's commands, from the folder and for the cell that the site has configured."""
    return Tools(config.clusters.gridengine, "SGE_ROOT", passed_on="SGE_(CELL|ARCH|QMASTER_PORT|EXECD_PORT)")


async def qstat(tools: Tools, *options: str) -> str:
    """The unfinished jobs as XML, with a row for each member of an array, and times in UTC."""
    return await tools.run(["qstat", "-xml", "-s", "prs", "-g", "d", *options], variables={"TZ": "UTC"})


def parse_answer(printed: str, tool: str, *, root: str) -> etree._Element:
    """Raises ToolError unless it is XML with that root."""
    try:
        document = etree.fromstring(_NOT_IN_XML.sub("", printed).encode())
    except etree.XMLSyntaxError as error:
        raise ToolError(f"The answer of {tool} can't be read: {error}") from error
    if document.tag != root:
        raise ToolError(f"The answer of {tool} is not the list that was asked for")
    return document


def read_listing(printed: str) -> list[Sighting]:
    """Our jobs among those that `qstat` gave."""
    rows = parse_answer(printed, "qstat", root="job_info").iter("job_list")
    return [seen for seen in map(_sighting, rows) if seen]


def id_of(job: etree._Element) -> str:
    """Such as 12, or 12.3 for a member of an array."""
    return ".".join(filter(None, [job.findtext("JB_job_number"), job.findtext("tasks")]))


def cluster_state_of(letters: str) -> ClusterState:
    """What a job's state in `qstat` amounts to."""
    return next((state for letter, state in _CLUSTER_STATES.items() if letter in letters), ClusterState.WAITING)


def time_of(job: etree._Element, tag: str) -> float | None:
    """None if the row has no such time."""
    text = job.findtext(tag)
    if not text:
        return None
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def _sighting(job: etree._Element) -> Sighting | None:
    folder = folder_in_name(job.findtext("JB_name", ""))
    if folder is None:
        return None
    task = job.findtext("tasks")
    if task:
        folder += f"/{task}"
    letters = job.findtext("state", "")
    state = cluster_state_of(letters)
    seen = Sighting(id_of(job), job.findtext("JB_owner", ""), folder, state)
    if state is ClusterState.STUCK and "E" in letters:
        return seen._replace(cause=Cause(Code.ENDED_BY_BACKEND, ("Grid Engine gave up on it",)))
    if state is ClusterState.STUCK:
        return seen._replace(cause=Cause(Code.LOST_ITS_NODE, ("Grid Engine rescheduled it",)))
    if state is ClusterState.HELD:
        return seen._replace(detail="it is held there")
    since = time_of(job, "JAT_start_time")
    if since is None:
        return seen._replace(detail="no slot has taken it yet")
    host = job.findtext("queue_name", "").partition("@")[2]
    return seen._replace(host=host or None, running_since=since)
