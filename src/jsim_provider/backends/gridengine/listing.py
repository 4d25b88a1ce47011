"""Reading what `qstat -xml` prints."""

import re
from datetime import UTC, datetime

from lxml import etree

from jsim_provider.backends.cluster.adapter import ClusterState, Sighting
from jsim_provider.backends.cluster.names import folder_in_name
from jsim_provider.backends.cluster.tools import ToolError
from jsim_provider.batch.causes import Cause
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


def read_listing(printed: str) -> list[Sighting]:
    """Our jobs in it. qstat must have run with TZ=UTC."""
    try:
        document = etree.fromstring(_NOT_IN_XML.sub("", printed).encode())
    except etree.XMLSyntaxError as error:
        raise ToolError(f"The answer of qstat can't be read: {error}") from error
    if document.tag != "job_info":
        raise ToolError("The answer of qstat is no list of jobs")
    return [seen for seen in map(_sighting, document.iter("job_list")) if seen]


def _sighting(job: etree._Element) -> Sighting | None:
    folder = folder_in_name(job.findtext("JB_name", ""))
    if folder is None:
        return None
    letters = job.findtext("state", "")
    state = next((state for letter, state in _CLUSTER_STATES.items() if letter in letters), ClusterState.WAITING)
    seen = Sighting(job.findtext("JB_job_number", ""), job.findtext("JB_owner", ""), folder, state)
    if state is ClusterState.STUCK and "E" in letters:
        return seen._replace(cause=Cause(Code.ENDED_BY_BACKEND, ("Grid Engine gave up on it",)))
    if state is ClusterState.STUCK:
        return seen._replace(cause=Cause(Code.LOST_ITS_NODE, ("Grid Engine rescheduled it",)))
    if state is ClusterState.HELD:
        return seen._replace(detail="it is held there")
    started = job.findtext("JAT_start_time")
    if not started:
        return seen._replace(detail="no slot has taken it yet")
    host = job.findtext("queue_name", "").partition("@")[2]
    since = datetime.fromisoformat(started).replace(tzinfo=UTC).timestamp()
    return seen._replace(host=host or None, running_since=since)
