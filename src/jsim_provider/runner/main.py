"""A runner: a small process that supervises one job at a time, with or without a server.

It takes one connection at a time and reads each to its end, so a server that connects after a
crash is greeted only when every launch that its predecessor sent is in the record.
"""

import importlib
import math
import os
import select
import signal
import socket
import time
from contextlib import suppress
from typing import Any

from jsim_provider.runner.messages import JOB_VERBS, RECORD_SIZE, Launch, Record, pack, unpack
from jsim_provider.runner.supervision import Supervision
from jsim_provider.runner.waitlist import Waitlist

_LOOK_AT_CLOCK_SECONDS = 5  # for it may jump
# After a job that writes more, the server must first see whether its owner has reached the bound on stored output.
_SMALL_OUTPUT_BYTES = 16 << 10


def _poll_milliseconds(seconds: float) -> float | None:
    if seconds == math.inf:
        return None
    return max(seconds, 0) * 1000


class Runner:
    """Starts the jobs that a server sends, and writes each one's outcome to its record before reporting it."""

    def __init__(self, listener: socket.socket, record_file: int) -> None:
        self._listener = listener
        self._record_file = record_file
        self._record_at = 0
        self._server: socket.socket | None = None
        self._inbox = bytearray()
        self._job: Supervision | None = None
        self._waitlist = Waitlist()
        self._last_outcome: tuple[Any, ...] = ()
        self._watches: dict[int, int] = {}  # stream number to offset
        self._retiring = False
        self._window_end = math.inf, "pause"  # when the job's window closes, and what to do then
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)

    def run(self) -> None:
        """Serve until there is no job, and the server has gone or TERM has come. The records are then on disk."""
        self._accept()
        while self._job or (self._server and not self._retiring):
            self._step()
        os.fsync(self._record_file)  # no server may see the result before the power fails

    def run_alone(self, launch: Launch) -> None:
        """Supervise this one launch, with no server. Its record is then on disk."""
        self._launch(launch)
        while self._job:
            self._step()
        os.fsync(self._record_file)

    def _step(self) -> None:
        """Do what is due, wait for something to happen, and act on it."""
        poller = select.poll()
        poller.register(self._server or self._listener, select.POLLIN)
        poller.register(self._signals, select.POLLIN)
        job = self._job
        timeout = math.inf
        captures = {}
        doorbell = None
        if job:
            timeout = min(self._mind_window(job), job.attend())
            captures = {each.pipe: each for each in job.captures if not (each.at_end or each.stalled)}
            doorbell = job.doorbell
        for pipe in captures:
            poller.register(pipe, select.POLLIN)
        if doorbell:
            poller.register(doorbell, select.POLLIN)
        for descriptor, events in poller.poll(_poll_milliseconds(timeout)):
            if descriptor == doorbell:
                continue
            if descriptor in captures:
                captures[descriptor].pump(events)
            elif descriptor == self._signals:
                self._take_signals()
            elif self._server:
                self._receive(self._server)
            else:
                self._accept()
        if self._job and (self._watches or self._job.news or not self._job.has_processes):
            self._report(self._job)

    def _mind_window(self, job: Supervision) -> float:
        """Only while there is no server to do it. Returns the seconds until the next look."""
        closes_at, verb = self._window_end
        if self._server or closes_at == math.inf:
            return math.inf
        remaining = closes_at - time.time()
        if remaining > 0:
            return min(remaining, _LOOK_AT_CLOCK_SECONDS)
        self._window_end = math.inf, verb
        getattr(job, verb)()
        return math.inf

    def _take_signals(self) -> None:
        if signal.SIGTERM in os.read(self._signals, 4096):
            self._retiring = True
        if self._job and self._retiring:
            self._job.retire()
        elif self._job:
            self._job.reap()

    def _report(self, job: Supervision) -> None:
        for stream, offset in list(self._watches.items()):
            if job.captures[stream].size > offset:
                del self._watches[stream]
                self._send("output")
        while job.news:
            self._send(*job.news.pop(0))
        outcome = job.finish()
        if outcome is None:
            return
        self._job = None
        self._watches.clear()
        self._window_end = math.inf, "pause"
        self._last_outcome = outcome
        may_go_on = job.has_ended_by_itself and job.output_bytes <= _SMALL_OUTPUT_BYTES
        if not (may_go_on and self._go_on()):
            self._send("ended", outcome, may_go_on)

    def _go_on(self) -> bool:
        """Start the next job of the waitlist, if there is one. The server then finds the last one's end by itself."""
        if self._retiring:
            return False
        launch = self._waitlist.take_next()
        if launch:
            self._launch(launch)
        return launch is not None

    def _accept(self) -> None:
        self._server, _ = self._listener.accept()
        self._inbox.clear()
        self._send("hello", os.getpid(), *JOB_VERBS)

    def _send(self, *message: Any) -> None:
        if self._server:
            with suppress(ConnectionError):  # reading will find that the server has gone
                self._server.sendall(pack(*message))

    def _receive(self, server: socket.socket) -> None:
        try:
            data = server.recv(1 << 16)
        except ConnectionError:
            data = b""
        if not data:
            server.close()
            self._server = None
            self._waitlist.clear()
        self._inbox += data
        for verb, *arguments in unpack(self._inbox):
            if verb == "launch":
                self._waitlist.clear()
                self._launch(arguments[0])
            elif verb == "waitlist":
                self._waitlist.extend(*arguments)
            elif verb == "go_on":  # the answer to an "ended" that crossed a waitlist on its way
                if not self._go_on():
                    self._send("ended", self._last_outcome, False)
            elif self._job and verb == "window":
                self._window_end = arguments[0], arguments[1]
            elif self._job and verb == "watch":
                stream, offset = arguments
                self._watches[stream] = min(offset, self._watches.get(stream, offset))
            elif self._job and verb in JOB_VERBS:
                getattr(self._job, verb)(*arguments)

    def _launch(self, launch: Launch) -> None:
        self._record_at = launch["slot"] * RECORD_SIZE
        # Code is loaded before the job has a record, so a runner that finds jsim uninstalled costs it no attempt.
        if launch["daemon_socket"]:
            importlib.import_module("jsim_provider.runner.interactive.daemon")
        if "confinement" in launch:
            from jsim_provider.runner.confinement.supervision import ConfinedSupervision

            self._job = ConfinedSupervision(launch, self._save)
        else:
            self._job = Supervision(launch, self._save)
        if not self._job.has_processes:  # it could not start, which no signal tells
            self._report(self._job)

    def _save(self, record: Record) -> None:
        packed = pack(record)
        if len(packed) > RECORD_SIZE:  # of its two long texts, this one can be spared
            packed = pack({**record, "checkpoint": ""})
        os.pwrite(self._record_file, packed, self._record_at)
