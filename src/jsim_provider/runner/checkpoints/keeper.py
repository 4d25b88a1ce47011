"""When a job's checkpoints are taken, and how it returns to the latest. The job's output is part of each."""

import math
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from jsim_provider.formats.status_codes import Code
from jsim_provider.runner import process_tree
from jsim_provider.runner.capture import Capture, drain
from jsim_provider.runner.checkpoints import open_files
from jsim_provider.runner.checkpoints.criu import Criu
from jsim_provider.runner.checkpoints.exchange import Exchange
from jsim_provider.runner.checkpoints.images import Images, Manifest, Written
from jsim_provider.runner.checkpoints.rest import CRASHES, brought_to_rest, unharmed
from jsim_provider.runner.confinement.container import Container
from jsim_provider.runner.messages import CheckpointPlan, Launch, PlainCause, plain_cause

# Takes a checkpoint's number if it was taken, news for the job's status, and the private part of that news.
Report = Callable[[int | None, str, str | None], None]


def _expects_the_signal(pid: int) -> bool:
    """Otherwise it would die of it. Shells and libc block every signal for moments, which shows no such intent."""
    status = open_files.status_of(pid)
    caught = int(status["SigCgt"][0], 16)
    blocked = int(status["SigBlk"][0], 16)
    if open_files.has_signal(caught, signal.SIGUSR1):
        return True
    blocks_all = open_files.has_signal(blocked, signal.SIGSEGV)
    return open_files.has_signal(blocked, signal.SIGUSR1) and not blocks_all


class Keeper:
    """Takes one job's checkpoints, with CRIU or by signalling the program, and restarts it after a crash.

    A checkpoint that fails is reported, and leaves the job running and the previous checkpoint whole.
    """

    def __init__(
        self, launch: Launch, plan: CheckpointPlan, container: Container | None, captures: list[Capture], report: Report
    ) -> None:
        self._launch = launch
        self._owner = None
        if launch["identity"]:
            self._owner = launch["identity"][:2]
        self._plan = plan
        self._captures = captures
        self._report = report
        self._criu = None
        if plan["criu"] and container:
            self._criu = Criu(plan["criu"], container, timeout=plan["timeout"], tracks_changes=plan["incremental"])
        # Whether the kernel's marks on changed pages date from the latest checkpoint. A dump that fails wipes them too.
        self._is_tracked = False
        self._images = Images(plan["folder"])
        self._restarts = 0
        self._is_wanted = False
        self._answer_by = math.inf  # of a program that has been signalled
        self._due = math.inf  # the next periodic one
        self._start_period()
        self.exchange: Exchange | None = None
        if not self._criu or "application" in plan["initiators"]:
            earlier = None
            if self.latest:
                earlier = self.latest["exchange"]
            self.exchange = Exchange(self._owner, earlier)
            launch["environment"][b"JSIM_CHECKPOINT_DIR"] = os.fsencode(self.exchange.path)

    @property
    def latest(self) -> Manifest | None:
        """The checkpoint that a restart would return to, which an earlier runner may have taken."""
        return self._images.latest

    def ask(self) -> None:
        """Have the next `attend` begin a checkpoint."""
        self._is_wanted = True

    def carry_to(self, folder: str) -> None:
        """Leave the program's latest state there, for another attempt to go on from."""
        self._images.carry_to(folder)

    def window_closed(self) -> None:
        """Take a checkpoint before the job is parked, if that needs no help from the program.

        A program that saves its own state would need time that it may no longer have.
        """
        if self._criu and "system" in self._plan["initiators"]:
            self._is_wanted = True

    def _start_period(self) -> None:
        self._due = time.monotonic() + (self._plan["period"] or math.inf)

    def _take_request(self) -> bool:
        return self.exchange is not None and self.exchange.take_request()

    def attend(self, leader: int, is_paused: bool) -> float:
        """Do what is due. Returns when something next is."""
        now = time.monotonic()
        is_wanted = self._is_wanted or (now >= self._due and not is_paused)
        self._is_wanted = False
        is_awaited = self._take_request()
        is_signalled = self._answer_by < math.inf
        if self.exchange and is_awaited and not (is_signalled or "application" in self._plan["initiators"]):
            self.exchange.answer("refused")
            is_awaited = False
        if is_awaited or (is_wanted and self._criu):
            self._take(leader, is_paused, is_awaited)
        elif now >= self._answer_by:
            self._conclude(f"the program did not answer within {self._plan['timeout']:g} seconds")
        elif is_wanted and not is_signalled:
            self._signal(leader, is_paused)
        if is_paused:
            return self._answer_by
        return min(self._due, self._answer_by)

    def _signal(self, leader: int, is_paused: bool) -> None:
        if is_paused:
            self._conclude("a suspended program can't save its state")
        elif not _expects_the_signal(leader):
            self._conclude("the program has no handler for USR1")
        else:
            process_tree.send([leader], signal.SIGUSR1)
            self._due = math.inf
            self._answer_by = time.monotonic() + self._plan["timeout"]

    def _conclude(self, problem: str | None) -> None:
        self._start_period()
        self._answer_by = math.inf
        if problem or not self.latest:
            self._tell(None, "Its last checkpoint failed", problem)
        else:
            self._tell(self.latest["number"], f"Checkpoint {self.latest['number']} is on disk")

    def _tell(self, number: int | None, words: str, problem: str | None = None) -> None:
        if self._restarts == 1:
            words += "; 1 restart so far"
        elif self._restarts > 1:
            words += f"; {self._restarts} restarts so far"
        self._report(number, words, problem)

    def _take(self, leader: int, is_paused: bool, is_awaited: bool) -> None:
        problem = None
        try:
            with self._images.scratch() as draft:
                try:
                    pids, living = brought_to_rest()
                    with unharmed({leader, *living}):
                        manifest = self._save(leader, pids, draft)
                    if self._take_request():
                        is_awaited = True
                finally:
                    if is_paused:  # it may have been thawed on the way
                        process_tree.freeze([os.getpid()])
                    else:
                        process_tree.thaw(os.getpid())
                manifest["is_awaited"] = is_awaited
                for capture in self._captures:
                    capture.sync()
                for file in set(manifest["written"]):
                    open_files.keep(Written(*file))
                self._images.commit(draft, manifest, in_pieces=self._plan["incremental"] and not self._criu)
                self._is_tracked = self._plan["incremental"]
        except (OSError, subprocess.SubprocessError) as error:
            problem = explained(error)
        self._conclude(problem)
        if self.exchange and is_awaited:
            if problem:
                self.exchange.answer("failed")
            else:
                self.exchange.answer("saved")

    def _save(self, leader: int, pids: list[int], draft: Path) -> Manifest:
        """The job is stopped, so its state, its output and its files belong to one moment."""
        last_pid = 0
        written: list[Written] = []
        chain: list[int] = []
        if self._criu:
            if self._is_tracked and self._images.has_room_in_chain():
                chain = self._images.chain()
            self._is_tracked = False
            last_pid = self._criu.dump(
                leader,
                pids,
                pipes=[capture.pipe for capture in self._captures],
                folder=draft,
                is_trusted=self._owner is None,
                parent=max(chain, default=None),
            )
            written = open_files.written_files(pids)
        elif self.exchange:
            shutil.copyfile(self.exchange.state, draft / "state")
            written = self._redirected_output(leader)
        if not drain(self._captures):
            raise OSError(0, "its output can't be written")
        number = 1
        if self.latest:
            number = self.latest["number"] + 1
        exchange_path = None
        if self.exchange:
            exchange_path = self.exchange.path
        return Manifest(
            number=number,
            base=min(chain, default=number),
            output=[capture.size for capture in self._captures],
            written=[(file.path, file.inode, file.owner, file.size) for file in written],
            is_awaited=False,
            last_pid=last_pid,
            exchange=exchange_path,
        )

    def _redirected_output(self, leader: int) -> list[Written]:
        """The files that stand for the job's output streams. A program that saves its own state minds the rest."""
        names = {os.path.basename(path) for number, path in self._launch["redirections"].items() if number}
        return [file for file in open_files.written_files([leader]) if os.path.basename(file.path) in names]

    def would_restart(self, status: int) -> bool:
        """Whether this exit status is a crash, and there is a checkpoint to return to and a restart left."""
        if _crash_of(status) is None or self.latest is None:
            return False
        return self._restarts < self._plan["max_restarts"]

    def why_it_stays_down(self, status: int) -> PlainCause | None:
        """Of a job that is not restarted, if it crashed."""
        crash = _crash_of(status)
        if crash is None:
            return None
        if not self.latest:
            return plain_cause(Code.CRASHED, crash.name, " before its first checkpoint, so it was not restarted")
        why = f", with no restart left: confinement.max_restarts is {self._restarts}"
        return plain_cause(Code.CRASHED, crash.name, why)

    def restart(self, manifest: Manifest) -> int | None:
        """Gives the restored leader, stopped; or None if the program is to be started, to read its state."""
        self._restarts += 1
        self._is_tracked = False
        if self._answer_by < math.inf:
            self._conclude("the program crashed")
        for file in manifest["written"]:
            open_files.cut_back(Written(*file))
        for capture in self._captures:
            capture.renew_pipe()
        leader = None
        with self._images.opened(manifest) as folder:
            if self.exchange:
                self.exchange.clear()
            if self._criu:
                try:
                    leader = self._criu.restore(folder, [capture.job_end for capture in self._captures])
                finally:
                    for capture in self._captures:
                        capture.close_job_end()
                if self.exchange and manifest["is_awaited"]:
                    self.exchange.answer("restored")
            elif self.exchange:
                shutil.copyfile(folder / "state", self.exchange.state)
        for capture, size in zip(self._captures, manifest["output"], strict=True):
            capture.rewind(size)
        self._start_period()
        self._tell(None, f"Restarted from checkpoint {manifest['number']}")
        return leader

    def close(self) -> None:
        """Delete the job's checkpoints, once it has ended for good."""
        if self.exchange:
            self.exchange.remove()
        self._images.remove()


def _crash_of(status: int) -> signal.Signals | None:
    """A shell reports the signal that ended its command as 128 more."""
    return next((crash for crash in CRASHES if crash in (-status, status - 128)), None)


def explained(error: Exception) -> str:
    """An error in words for the job's owner, after the name of the file that it concerns."""
    problem = getattr(error, "strerror", None) or error
    name = getattr(error, "filename", None)
    if name:
        return f"{os.fsdecode(name)}: {problem}"
    return str(problem)
