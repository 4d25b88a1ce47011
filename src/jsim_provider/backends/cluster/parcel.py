"""What one call of a cluster's submit tool hands over: a lone attempt, or several as one of the cluster's arrays."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from jsim_provider.backends.cluster import pieces
from jsim_provider.backends.cluster.nodes import NodeChoice
from jsim_provider.backends.protocol import Order
from jsim_provider.batch.names import base_name


class Parcel(NamedTuple):
    """All its attempts ask the same of the cluster, so the first one's order speaks for them."""

    order: Order
    options: Mapping[str, str]  # the queue's
    folder: Path  # the lone attempt's, or the piece's
    rank: int  # 0 for the queue's default priority, and higher for a less urgent job
    members: int = 0  # of the piece, numbered from 1
    array_folder: Path | None = None  # in which they make their own
    nodes: NodeChoice | None = None  # if the job has conditions or preferences, and the choice is ours

    @property
    def name(self) -> str:
        """The job's, without an index."""
        return base_name(self.order.spec)

    def as_piece(self, array_folder: Path, members: int) -> "Parcel":
        """The same terms for so many jobs of an array, in a new piece."""
        return self._replace(folder=pieces.new_folder(array_folder), members=members, array_folder=array_folder)

    def stream(self, name: str, member_pattern: str) -> str:
        """The path of an attempt's stdout or stderr from `folder`, given the cluster's pattern for an index."""
        if self.array_folder:
            return pieces.stream_path(self.folder, self.array_folder, member_pattern, name)
        return name

    def launcher(self, template: bytes, member_variable: str) -> bytes:
        """A script for `folder`. The template enters the attempt's folder, and then runs the supervisor."""
        entering = ":"
        supervisor = f"../{self.folder.name}/supervisor"
        if self.array_folder:
            entering = pieces.entering(self.folder, self.array_folder, member_variable)
            supervisor = f"../{supervisor}"
        return template % {b"enter": entering.encode(), b"supervisor": supervisor.encode()}
