"""Reading what `qstat -xml` prints. It has no job's folder, so that is carried in the job's name."""

import re
from datetime import UTC, datetime
from pathlib import Path

from lxml import etree

from jsim_provider.backends.cluster.adapter import ClusterState, Sighting
from jsim_provider.backends.cluster.tools import ToolError
from jsim_provider.batch.causes import Cause
from jsim_provider.formats.status_codes import Code

_NAME = re.compile(r"jsim-[\w.-]*\+(?P<part>\w+)\+(?P<attempt>[\d.]+)")
_MAX_NAME_LENGTH = 100
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # other users' job names may hold these
# A job's state is several letters, of which the first in this table decides.
_CLUSTER_STATES = {
    "d": ClusterState.ENDING,
    **dict.fromkeys("ER", ClusterState.STUCK),  # in error; rescheduled
    **dict.fromkeys("sST", ClusterState.SUSPENDED),  # by its owner, with its queue, or for the host's load
    **dict.fromkeys("rt", ClusterState.RUNNING),
    "h": ClusterState.HELD,
}


def name_in_cluster(job_name: str, folder: Path) -> str:
    """The job's own name, as far as Grid Engine allows, and then the last two steps to the attempt's folder."""
    plain = re.sub(r"[^\w.-]", "_", job_name[:_MAX_NAME_LENGTH], flags=re.ASCII)
    return f"jsim-{plain}+{folder.parent.name}+{folder.name}"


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
    name = _NAME.fullmatch(job.findtext("JB_name", ""))
    if name is None:
        return None
    letters = job.findtext("state", "")
    state = next((state for letter, state in _CLUSTER_STATES.items() if letter in letters), ClusterState.WAITING)
    folder = f"{name['part']}/{name['attempt']}"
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
