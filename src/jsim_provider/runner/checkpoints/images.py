"""A job's latest checkpoint on disk, in the state folder, which only the server's account can enter."""

import hashlib
import marshal
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

from jsim_provider.host.disk import sync

MANIFEST = "latest"
CARRIED = "carried"  # the state that a program saved in an earlier attempt, perhaps at another site
_PIECE_BYTES = 1 << 18
_LONGEST_CHAIN = 16  # a restore opens each of its folders for every process


class Written(NamedTuple):
    """A file that the job had open to write."""

    path: bytes
    inode: int
    owner: int
    size: int


class Manifest(TypedDict):
    """What a restart needs to know of a checkpoint. It is stored as it is, so its keys can't change."""

    number: int
    output: list[int]  # the size of each stream
    written: list[tuple[bytes, int, int, int]]
    is_awaited: bool  # the program was waiting for our answer
    last_pid: int
    exchange: str | None
    base: NotRequired[int]  # of CRIU's incremental one: it needs every checkpoint from this full one on
    pieces: NotRequired[dict[str, list[str]]]  # of a program's incremental one: each file's, by their hashes


class Images:
    """The checkpoint folder of one attempt. Whenever a crash comes, `latest` is a checkpoint that is whole."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self._pieces = self.folder / "pieces"
        self.latest: Manifest | None = None
        manifest = self.folder / MANIFEST
        if manifest.exists():
            self.latest = marshal.loads(manifest.read_bytes())

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder on the same file system as the checkpoints, which is removed after the block."""
        path = self.folder / "scratch"
        shutil.rmtree(path, ignore_errors=True)
        self.folder.parent.mkdir(0o700, exist_ok=True)
        path.mkdir(0o700, parents=True)
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def chain(self) -> list[int]:
        """The numbers of the latest checkpoint and of those that it builds on, oldest first."""
        if self.latest is None:
            return []
        newest = self.latest["number"]
        oldest = self.latest.get("base", newest)
        return list(range(oldest, newest + 1))

    def has_room_in_chain(self) -> bool:
        """Whether the next checkpoint should be an increment.

        Once the increments outweigh their base, a full checkpoint frees more than it costs.
        """
        base, *increments = map(self._size_of, self.chain())
        return len(increments) + 1 < _LONGEST_CHAIN and sum(increments) < base

    def _size_of(self, number: int) -> int:
        return sum(file.lstat().st_size for file in (self.folder / str(number)).iterdir())

    def commit(self, draft: Path, manifest: Manifest, in_pieces: bool) -> None:
        """Make the files in `draft` the latest checkpoint.

        The previous one stays whole until this one is on disk. `in_pieces` keeps the files as pieces, of which only the
        new ones are written.
        """
        number = manifest["number"]
        earlier = self.chain()
        if in_pieces:
            self._pieces.mkdir(exist_ok=True)
            manifest["pieces"] = {file.name: list(self._keep_pieces(file)) for file in list(draft.iterdir())}
            sync(self._pieces)
        else:
            for path in (*draft.iterdir(), draft):
                sync(path)
            shutil.rmtree(self.folder / str(number), ignore_errors=True)  # of a commit that failed
            draft.rename(self.folder / str(number))
        sync(self.folder)
        self._write(self.folder / MANIFEST, marshal.dumps(cast(Any, manifest)))
        self.latest = manifest
        for folder in (self.folder, self.folder.parent):
            sync(folder)
        for spent in set(earlier).difference(self.chain()):
            shutil.rmtree(self.folder / str(spent), ignore_errors=True)
        if in_pieces:
            for name in set(os.listdir(self._pieces)).difference(*manifest["pieces"].values()):
                (self._pieces / name).unlink()

    def _keep_pieces(self, path: Path) -> Iterator[str]:
        with path.open("rb") as file:
            for piece in iter(lambda: file.read(_PIECE_BYTES), b""):
                name = hashlib.sha256(piece).hexdigest()
                if not (self._pieces / name).exists():
                    self._write(self._pieces / name, piece)
                yield name

    def _write(self, path: Path, content: bytes) -> None:
        draft = self.folder / "draft"
        draft.write_bytes(content)
        sync(draft)
        draft.replace(path)

    @contextmanager
    def opened(self, manifest: Manifest) -> Iterator[Path]:
        """A folder with the files as they were committed."""
        if "pieces" not in manifest:
            yield self.folder / str(manifest["number"])
            return
        with self.scratch() as folder:
            for name, pieces in manifest["pieces"].items():
                with (folder / name).open("wb") as file:
                    file.writelines((self._pieces / piece).read_bytes() for piece in pieces)
            yield folder

    def carry_to(self, folder: str) -> None:
        """Leave the latest state of a program that saves its own in the folder of another attempt."""
        assert self.latest
        destination = Path(folder)
        destination.mkdir(0o700, exist_ok=True)
        with self.opened(self.latest) as files:
            shutil.copyfile(files / "state", destination / "draft")
        sync(destination / "draft")
        (destination / "draft").replace(destination / CARRIED)
        sync(destination, destination.parent)

    def adopt_carried(self) -> None:
        """Make what an earlier attempt left this one's first checkpoint, unless it has one."""
        carried = self.folder / CARRIED
        if self.latest is None and carried.exists():
            manifest = Manifest(number=1, output=[0, 0], written=[], is_awaited=False, last_pid=0, exchange=None)
            with self.scratch() as draft:
                (draft / "state").hardlink_to(carried)
                self.commit(draft, manifest, in_pieces=False)
        carried.unlink(missing_ok=True)

    def remove(self) -> None:
        """Delete every checkpoint of the attempt, if it has any."""
        shutil.rmtree(self.folder, ignore_errors=True)
