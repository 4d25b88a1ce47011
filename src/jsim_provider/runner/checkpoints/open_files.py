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
_DELETED_INODE = -1
_ANONYMOUS = (b"/dev/zero (deleted)", b"/SYSV", b"/memfd:")


def status_of(pid: int | str) -> dict[str, list[str]]:
    """The words of each line of /proc/PID/status, by its name. For a thread, give "PID/task/TID"."""
    status = {}
    for line in Path(f"/proc/{pid}/status").read_text(errors="replace").split("\n"):
        name, _, values = line.partition(":")
        status[name] = values.split()
    return status


def has_signal(mask: int, number: int) -> bool:
    """Whether a signal is in one of the masks that `status_of` shows."""
    return bool(mask & (1 << (number - 1)))


def _links(pid: int, folder: str) -> Iterator[bytes]:
    return (os.fsencode(f"/proc/{pid}/{folder}/{name}") for name in os.listdir(f"/proc/{pid}/{folder}"))


def _holdings(pid: int, numbers: list[str]) -> set[Holding]:
    """All that CRIU would open by its path."""
    names = ["cwd", "root", "exe", *(f"fd/{number}" for number in numbers)]
    links = list(_links(pid, "map_files"))
    links += [os.fsencode(f"/proc/{pid}/{name}") for name in names]
    found: set[Holding] = set()
    for link in links:
        with suppress(FileNotFoundError):  # a zombie holds nothing
            holding = _holding_behind(link)
            if holding:
                found.add(holding)
    return found


def _holding_behind(link: bytes) -> Holding | None:
    """None for what has no path, such as a pipe or anonymous memory."""
    path = os.readlink(link)
    if not path.startswith(b"/"):
        return None
    target = os.stat(link)
    is_deleted = path.endswith(b" (deleted)")
    if is_deleted and path.startswith(_ANONYMOUS):
        return None
    rights = os.lstat(link).st_mode
    if is_deleted:
        return rights, path, _DELETED_INODE, target.st_uid
    if path.startswith(b"/proc/") or not target.st_ino:  # a restored process has other inodes in /proc
        return rights, path, 0, 0
    return rights, path, target.st_ino, target.st_uid


def _named_sockets(pid: int) -> Iterator[bytes]:
    held = set(map(os.readlink, _links(pid, "fd")))
    with suppress(OSError):  # a zombie has no network
        for fields in map(bytes.split, Path(f"/proc/{pid}/net/unix").read_bytes().splitlines()):
            if len(fields) > 7 and b"socket:[%s]" % fields[6] in held and not fields[7].startswith(b"@"):
                yield fields[7]


def record() -> None:
    """Write down what each process holds, for `verify`. Exits with the reason if that can't be restored safely.

    CRIU runs this while it holds the processes still, which not even their owner can undo.
    """
    destination = Path(sys.argv[2])
    leader = int(sys.argv[3])
    is_trusted = sys.argv[4] == "True"
    held = {}
    for pid in (leader, *process_tree.descendants(leader)):
        numbers = os.listdir(f"/proc/{pid}/fd")
        files = _holdings(pid, numbers)
        held[pid] = numbers, files
        if not is_trusted:  # root would make these again, wherever their paths then lead
            deleted = [path for _, path, inode, _ in files if inode == _DELETED_INODE]
            for path in (*deleted, *_named_sockets(pid)):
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
    """The files that these processes have open to write, except those opened to append, which others may share."""
    found = []
    for pid in pids:
        for link in _links(pid, "fd"):
            status = os.stat(link)
            flags = _open_flags(link)
            is_named_file = stat.S_ISREG(status.st_mode) and status.st_nlink > 0
            if is_named_file and flags & os.O_ACCMODE != os.O_RDONLY and not flags & os.O_APPEND:
                path = os.readlink(link)
                found.append(Written(path, inode=status.st_ino, owner=status.st_uid, size=status.st_size))
    return found


def _open_flags(link: bytes) -> int:
    details = Path(os.fsdecode(link.replace(b"/fd/", b"/fdinfo/"))).read_text()
    return int(details.split()[3], 8)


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
    """Put the file on disk, for a checkpoint is of no use without it."""
    with _reopened(file) as path:
        sync(path)


def cut_back(file: Written) -> None:
    """Shorten the file to its size at the checkpoint, for the job will write the rest again."""
    with _reopened(file) as path:
        if os.stat(path).st_size < file.size:
            raise OSError(0, f"{os.fsdecode(file.path)} has lost part of what the job had written")
        os.truncate(path, file.size)
