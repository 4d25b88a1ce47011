"""Supervising a job that has a container or takes checkpoints. A runner loads this only for such a job."""

import math
import os
import signal
import subprocess
import time
from collections.abc import Callable
from typing import Any

from jsim_provider.formats.status_codes import Code
from jsim_provider.runner import process_tree
from jsim_provider.runner.checkpoints.images import Images, Manifest
from jsim_provider.runner.checkpoints.keeper import Keeper, explained
from jsim_provider.runner.confinement.container import Container
from jsim_provider.runner.messages import MAX_PROBLEM_LENGTH, Launch, PlainCause, Record, plain_cause
from jsim_provider.runner.supervision import Supervision

_LOOK_AGAIN_SECONDS = 0.02


class ConfinedSupervision(Supervision):
    """Also makes the job's container, takes its checkpoints, and restarts it from the latest when it crashes."""

    def __init__(self, launch: Launch, save: Callable[[Record], None]) -> None:
        self._container: Container | None = None
        self._keeper: Keeper | None = None
        self._is_stopped = False
        self._is_asked = False  # the server waits to hear of a checkpoint
        self._next_folder: str | None = None  # for the state of a job that is to end at its next checkpoint
        super().__init__(launch, save)

    def _start(self) -> None:
        confinement = self._launch["confinement"]
        plan = self._launch["checkpoints"]
        latest = None
        try:
            if plan:
                images = Images(plan["folder"])
                if not plan["criu"]:
                    images.adopt_carried()
                latest = images.latest  # carried here, or left by a runner that died
            if confinement:
                self.record["cgroups"] = list(confinement["cgroups"])
                self._save(self.record)
                self._container = Container(confinement)
                last_pid = 0
                if latest:
                    last_pid = latest["last_pid"]
                self._container.open(last_pid)
            if plan:
                self._keeper = Keeper(self._launch, plan, self._container, self.captures, self._checkpointed)
                if self._keeper.exchange:
                    self.doorbell = self._keeper.exchange.requests
        except OSError as error:
            self._cause = plain_cause(Code.START_FAILED, private=f"its container: {explained(error)}")
            return
        if self._keeper and latest:
            self._restart(self._keeper, latest)
        else:
            super()._start()

    def _popen(self, argv: list[bytes], **options: Any) -> subprocess.Popen[bytes]:
        if self._container is None:
            return super()._popen(argv, **options)
        return self._container.spawn(argv, **options)

    def _restart(self, keeper: Keeper, manifest: Manifest) -> None:
        self._kill_at = math.inf
        self._continues_files = True
        try:
            self._leader = keeper.restart(manifest)
        except (OSError, subprocess.SubprocessError) as error:
            self._cause = plain_cause(Code.RESTORE_FAILED, str(manifest["number"]), private=explained(error))
            return
        self._status = None
        self.has_processes = True
        if self._leader is None:
            super()._start()
        if self._paused_at is None:
            self.resume()
        else:
            process_tree.freeze([os.getpid()])

    def _checkpointed(self, number: int | None, news: str, problem: str | None) -> None:
        next_folder = self._next_folder
        self._next_folder = None
        if next_folder and number is not None:
            problem = self._leave(next_folder)
            if problem:
                number = None
        words = news
        if problem:
            problem = problem[:MAX_PROBLEM_LENGTH].encode(errors="replace").decode()
            words = f"{news}: {problem}"
        self.record["checkpoint_news"] = (news, problem)
        self._save(self.record)
        if self._is_asked:
            self._is_asked = False
            self.news.append(("checkpointed", number, words))

    def _leave(self, next_folder: str) -> str | None:
        """End the job before it hears that its state is saved, so that it does nothing twice. Gives why it goes on."""
        assert self._keeper
        process_tree.freeze([os.getpid()])
        try:
            self._keeper.carry_to(next_folder)
        except OSError as error:
            if self._paused_at is None:
                process_tree.thaw(os.getpid())
            return explained(error)
        self.stop(plain_cause(Code.DEPARTED), kill=True)
        return None

    def depart(self, next_folder: str) -> None:
        """As `checkpoint`, after which the job ends and leaves its state in that folder."""
        if self._keeper and self._is_running:
            self._next_folder = next_folder
        self.checkpoint()

    def checkpoint(self) -> None:
        """Begin one. `news` later gets its number, or why there is none."""
        if self._keeper and self._is_running:
            self._is_asked = True
            self._keeper.ask()
        else:
            self.news.append(("checkpointed", None, "It is not running"))

    def park(self) -> None:
        """Pause the job because its window has closed, with a checkpoint if it takes one then."""
        if self._keeper and self._paused_at is None:
            self._keeper.window_closed()
        self.pause()

    @property
    def _is_running(self) -> bool:
        return self.has_processes and self._status is None and self._kill_at == math.inf

    def stop(self, cause: PlainCause | None, kill: bool = False) -> None:
        """A job that is stopped is not restarted, even if it has just crashed."""
        self._is_stopped = True
        if self._keeper and self._status is not None and self._keeper.would_restart(self._status):
            self._cause = self._cause or cause
        super().stop(cause, kill)

    def retire(self) -> None:
        """As when the host shuts down. With no outcome on record, a server has the job go on from its checkpoint."""
        if not (self._keeper and self._keeper.latest and self._is_running):
            super().retire()
            return
        process_tree.send(process_tree.freeze([os.getpid()]), signal.SIGKILL)
        if self._container:
            self._container.close()
        os._exit(0)

    def _will_restart(self) -> bool:
        is_free = not (self._is_stopped or self._cause)
        return bool(is_free and self._keeper and self._status and self._keeper.would_restart(self._status))

    def _linger(self) -> None:
        if self._will_restart():
            self._end_processes(kill=True)
        else:
            super()._linger()

    def _end_processes(self, kill: bool) -> None:
        super()._end_processes(kill or self._will_restart())  # what is left must write no more

    def reap(self) -> None:
        """Also counts the processes that the container's init has inherited, and sees a kill for lack of memory."""
        super().reap()
        if self._container is None or self._status is None:
            return
        if self._status and self._launch["memory"] and self._container.ran_out_of_memory():
            self._cause = self._cause or self._launch["memory"][1]
        self.has_processes = bool(process_tree.descendants(os.getpid()))

    def _ended_cpu(self) -> float:
        seconds = super()._ended_cpu()
        if self._container:
            seconds += self._container.orphans_cpu()
        return seconds

    def attend(self) -> float:
        """Also drives the checkpoints. Returns the seconds until something next is due."""
        due = math.inf
        if self._keeper and self._leader and self._is_running:
            due = self._keeper.attend(self._leader, self._paused_at is not None) - time.monotonic()
        elif self._keeper and self._keeper.exchange and self._keeper.exchange.take_request():
            self._keeper.exchange.answer("refused")
        if self._container and self._status is not None and self.has_processes:
            self.reap()  # no signal tells us when a child of its init ends
            due = 0
            if self.has_processes:
                due = _LOOK_AGAIN_SECONDS
        due = min(due, super().attend())
        if self.news:
            return min(due, 0)
        return due

    def finish(self) -> tuple[Any, ...] | None:
        """A job that has crashed is restarted, if it may be, and then has no outcome yet."""
        if not self.has_processes and self._keeper and self._keeper.latest and self._will_restart():
            self._restart(self._keeper, self._keeper.latest)
        if self.has_processes:
            return None
        if self._keeper and self._status and not (self._is_stopped or self._cause):
            self._cause = self._keeper.why_it_stays_down(self._status)
        if self._container:
            self.record["reaped_cpu"] = self._ended_cpu()
            self._container.close()
            self._container = None
        outcome = super().finish()
        if outcome and self._keeper:
            self._keeper.close()
        return outcome
