"""The files that a job's processes hold, as /proc shows them."""

import marshal
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jsim_provider.host.disk import sync
from jsim_provider.runner import process_tree
from jsim_provider.runner.checkpoints.images import Written

Holding = tuple[int, bytes, int, int]  # the rights that it was opened with, its path, inode and owner
_ANONYMOUS = (b"/dev/zero (deleted)", b"/SYSV", b"/memfd:")


def status_of(pid: int | str) -> dict[str, list[str]]:
    lines = (line.partition(":") for line in Path(f"/proc/{pid}/status").read_text(errors="replace").split("\n"))
    return {name: values.split() for name, _, values in lines}


def _links(pid: int, folder: str) -> Iterator[bytes]:
    return (os.fsencode(f"/proc/{pid}/{folder}/{name}") for name in os.listdir(f"/proc/{pid}/{folder}"))


def _holdings(pid: int, numbers: list[str]) -> set[Holding]:
    """All that CRIU would open by its path. A deleted file has the inode -1."""
    found: set[Holding] = set()
    names = ["cwd", "root", "exe", *(f"fd/{number}" for number in numbers)]
    for link in (*_links(pid, "map_files"), *(os.fsencode(f"/proc/{pid}/{name}") for name in names)):
        with suppress(FileNotFoundError):  # a zombie holds nothing
            if not (path := os.readlink(link)).startswith(b"/"):
                continue
            target = os.stat(link)
            if path.startswith(_ANONYMOUS) and path.endswith(b" (deleted)"):
                continue
            inode = -1 if path.endswith(b" (deleted)") else 0 if path.startswith(b"/proc/") else target.st_ino
            found.add((os.lstat(link).st_mode, path, inode, target.st_uid if inode else 0))
    return found


def _named_sockets(pid: int) -> Iterator[bytes]:
    held = set(map(os.readlink, _links(pid, "fd")))
    with suppress(OSError):  # a zombie has no network
        for fields in map(bytes.split, Path(f"/proc/{pid}/net/unix").read_bytes().splitlines()):
            if len(fields) > 7 and b"socket:[%s]" % fields[6] in held and not fields[7].startswith(b"@"):
                yield fields[7]


def record() -> None:
    """CRIU runs this while it holds the processes still, which not even their owner can undo."""
    destination, leader, is_trusted = Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4] == "True"
    held = {}
    for pid in (leader, *process_tree.descendants(leader)):
        numbers = os.listdir(f"/proc/{pid}/fd")
        held[pid] = numbers, (files := _holdings(pid, numbers))
        if not is_trusted:  # root would make these again, wherever their paths then lead
            for path in (*(path for _, path, inode, _ in files if inode < 0), *_named_sockets(pid)):
                sys.exit(f"Error: it holds {os.fsdecode(path)}, and no deleted file or named socket is restored")
    destination.write_bytes(marshal.dumps(held))


def verify() -> None:
    """CRIU runs this while the restored processes are still root's.

    It opens files by path as root, so an owner who swapped one for a link would otherwise be handed any file.
    """
    expected: dict[int, tuple[list[str], set[Holding]]] = marshal.loads(Path(sys.argv[2]).read_bytes())
    for pid, (numbers, before) in expected.items():  # any other descriptors are CRIU's own, and about to close
        for _, path, _, _ in _holdings(pid, numbers) - before:
            sys.exit(f"Error: {os.fsdecode(path)} is not the file that the job had open")


def written_files(pids: Iterable[int]) -> list[Written]:
    """Without those opened to append, which others may be writing too."""
    found = []
    for link in (link for pid in pids for link in _links(pid, "fd")):
        status = os.stat(link)
        flags = int(Path(os.fsdecode(link.replace(b"/fd/", b"/fdinfo/"))).read_text().split()[3], 8)
        if stat.S_ISREG(status.st_mode) and status.st_nlink and flags & os.O_ACCMODE and not flags & os.O_APPEND:
            found.append(Written(os.readlink(link), status.st_ino, status.st_uid, status.st_size))
    return found


@contextmanager
def _reopened(file: Written) -> Iterator[str]:
    """A path that its owner can't lead anywhere else."""
    descriptor = os.open(file.path, os.O_PATH | os.O_NOFOLLOW)
    try:
        status = os.fstat(descriptor)
        if (status.st_ino, status.st_uid) != (file.inode, file.owner) or not stat.S_ISREG(status.st_mode):
            raise OSError(0, f"{os.fsdecode(file.path)} is not the file that the job had open")
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def keep(file: Written) -> None:
    """On disk, for a checkpoint is of no use without it."""
    with _reopened(file) as path:
        sync(path)


def cut_back(file: Written) -> None:
    """To its size at the checkpoint, for the job will write the rest again."""
    with _reopened(file) as path:
        if os.stat(path).st_size < file.size:
            raise OSError(0, f"{os.fsdecode(file.path)} has lost part of what the job had written")
        os.truncate(path, file.size)
