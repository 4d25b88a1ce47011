"""Saving and restoring a tree of stopped processes with CRIU, which runs inside the job's container."""

import os
import shlex
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from jsim_provider.runner import process_tree
from jsim_provider.runner.checkpoints import open_files
from jsim_provider.runner.confinement.container import Container
from jsim_provider.runner.confinement.linux import python_calling

# Locking connections would change the rules of the namespace that CRIU is in, which may be the host's.
_COMMON = ("--no-default-config", "--manage-cgroups=ignore", "--file-locks", "--network-lock=skip")


def _inner_pid(pid: int | str) -> int:
    return int(open_files.status_of(pid)["NSpid"][-1])


def _hook(folder: Path, moment: str, function: Callable[[], None], *arguments: str) -> str:
    """The option that has CRIU call the function, and fail if that does."""
    command = shlex.join([*python_calling(function), str(folder / "holdings"), *arguments])
    script = folder.parent / moment
    script.write_text(f'#!/bin/sh\n[ "$CRTOOLS_SCRIPT_ACTION" != {moment} ] || exec {command}\n')
    script.chmod(0o700)
    return f"--action-script={script}"


class Criu:
    """Runs the `criu` program on one job. A run that fails, or outlasts `timeout` seconds, raises OSError."""

    def __init__(self, program: str, container: Container, timeout: float, tracks_changes: bool) -> None:
        self._program = program
        self._container = container
        self._timeout = timeout
        self._tracks_changes = tracks_changes

    def dump(
        self, leader: int, pids: list[int], *, pipes: list[int], folder: Path, is_trusted: bool, parent: int | None
    ) -> int:
        """Gives the highest ID that a restore will need. `pipes` are our ends of the job's output.

        With a `parent`, which names a folder beside this one, only the pages that changed since that dump are saved.
        """
        if set(pids) != {leader, *process_tree.descendants(leader)}:
            raise OSError(0, "a process has outlived its parent, so the job is no longer one tree")
        root = str(_inner_pid(leader))
        hook = _hook(folder, "post-dump", open_files.record, root, str(is_trusted))
        options = [f"--tree={root}", "--leave-running", hook]
        if self._tracks_changes:
            options.append("--track-mem")
        if parent:
            options.append(f"--prev-images-dir=../{parent}")
        self._run("dump", folder, options, prepare=lambda: None)
        (folder / "pipes").write_text(" ".join(str(os.fstat(pipe).st_ino) for pipe in pipes))
        return max(_inner_pid(f"{pid}/task/{task}") for pid in pids for task in os.listdir(f"/proc/{pid}/task"))

    def restore(self, folder: Path, pipes: list[int]) -> int:
        """Gives the leader, which is our child and still stopped. `pipes` are the job's ends of its new output."""
        inodes = (folder / "pipes").read_text().split()
        inherited = [f"--inherit-fd=fd[{pipe}]:pipe:[{inode}]" for pipe, inode in zip(pipes, inodes, strict=True)]
        options = ["--restore-detached", "--restore-sibling", _hook(folder, "post-restore", open_files.verify)]
        self._run("restore", folder, options + inherited, prepare=self._container.join_cgroups, descriptors=pipes)
        leader = process_tree.descendants(os.getpid())[0]
        if int(open_files.status_of(leader)["PPid"][0]) != os.getpid():  # we would never hear of its end
            raise OSError(0, f"{self._program} must be CRIU itself, or exec it")
        return leader

    def _run(
        self,
        verb: str,
        folder: Path,
        options: list[str],
        *,
        prepare: Callable[[], None],
        descriptors: Sequence[int] = (),
    ) -> None:
        log = folder.parent / f"{verb}.log"
        with log.open("wb") as output:
            process = self._container.spawn_checkpointer(
                [self._program, verb, f"--images-dir={folder}", f"--work-dir={folder.parent}", *_COMMON, *options],
                prepare,
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=descriptors,
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
            )
        with suppress(subprocess.TimeoutExpired):
            process.wait(self._timeout)
        if process.returncode is None:
            process.send_signal(signal.SIGKILL)
            process.wait()
            raise OSError(0, f"CRIU took more than {self._timeout:g} seconds")
        if process.returncode:
            lines = log.read_text(errors="replace").splitlines()
            errors = [line for line in lines if "Error" in line and "RLIMIT_NOFILE" not in line]  # that is harmless
            if any("--tcp-established" in line for line in errors):
                raise OSError(0, "it has an open TCP connection, which can't be saved")
            problem = " ".join(errors[:2])[:400] or f"exit code {process.returncode}"
            raise OSError(0, f"CRIU: {problem}")
