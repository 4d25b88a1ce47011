"""Whether a path lies on a file system that several hosts share."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import psutil

_SHARED_KINDS = frozenset(
    {"nfs", "nfs4", "cifs", "smb3", "afs", "ceph", "lustre", "gpfs", "beegfs", "panfs", "wekafs", "gfs2", "ocfs2"}
    | {"9p", "virtiofs", "fuse"}  # whose files may be anywhere
)
# See nfs(5), mount.cifs(8) and mount.lustre(8).
_LOCAL_LOCK_OPTIONS = frozenset({"nolock", "local_lock=all", "local_lock=posix", "nobrl", "localflock", "noflock"})


class Mount(NamedTuple):
    """A mounted file system."""

    kind: str
    options: frozenset[str]

    @property
    def is_shared(self) -> bool:
        """Whether other hosts may have the same files open."""
        return self.kind.partition(".")[0] in _SHARED_KINDS

    @property
    def local_lock_options(self) -> list[str]:
        """The options that hide this host's file locks from the others."""
        return sorted(self.options & _LOCAL_LOCK_OPTIONS)


@lru_cache(maxsize=16)
def mount_of(folder: Path) -> Mount:
    """The file system that holds this folder."""
    resolved = folder.resolve()
    found = Mount("", frozenset())
    longest = 0
    for entry in psutil.disk_partitions(all=True):
        # Of two mounts at one place, the later hides the earlier.
        if resolved.is_relative_to(entry.mountpoint) and len(entry.mountpoint) >= longest:
            found = Mount(entry.fstype, frozenset(entry.opts.split(",")))
            longest = len(entry.mountpoint)
    return found
