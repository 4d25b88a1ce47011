"""The job daemon: the first process of an interactive job, inside its confinement and with its owner's rights.

It starts the program, serves the owner's terminals, and ends as the program ends. What the program prints
goes into the job's output like any other's, and terminals read it from there.
"""

import asyncio
import gc
import json
import os
import signal
import socket
import traceback
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NoReturn, cast

from jsim_provider.runner.interactive.address import shortened
from jsim_provider.runner.interactive.display import Display
from jsim_provider.runner.interactive.ending import close_all_but, end_with, shell_code
from jsim_provider.runner.interactive.job_terminal import ProgramOnTerminal
from jsim_provider.runner.interactive.peer import Peer
from jsim_provider.runner.interactive.program import Program, Wiring, write_all
from jsim_provider.runner.messages import Launch
from jsim_provider.wire.frames import SIZE, Frame, Greeting, Kind

# A program should start with the size and type of its terminal, which `jsim run` is about to tell.
_FIRST_TERMINAL_SECONDS = 2
_HANG_UP_SECONDS = 5
_PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)


class Daemon:
    """Made in the runner, which can reach the state folder, and run in the runner's child."""

    def __init__(self, launch: Launch) -> None:
        daemon_socket = launch["daemon_socket"]
        assert daemon_socket
        self._launch = launch
        self._inout = launch["options"].get("inout")
        self._has_x11 = "x11" in launch["options"]
        self._environment = dict(launch["environment"])
        self._display: Display | None = None
        self._attached: Peer | None = None
        self._commands: set[Program] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._listener = socket.socket(socket.AF_UNIX)
        try:
            with shortened(daemon_socket) as path:
                with suppress(FileNotFoundError):
                    os.unlink(path)
                self._listener.bind(path)
        except OSError:
            self.close()
            raise
        self._listener.listen()

    def close(self) -> None:
        """Close the runner's copy of the listening socket, once the child has its own."""
        self._listener.close()

    def run(self) -> NoReturn:
        """Raises only while the runner still waits to hear whether the job could start."""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # until there are handlers
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # Popen has restored it, for the program that it expects here
        kept = [self._listener.fileno()]
        if self._has_x11:
            self._display = Display()
            self._environment |= self._display.variables
            kept.append(self._display.listener.fileno())
        gc.freeze()  # the runner's objects must never close descriptors whose numbers we have reused
        gc.enable()
        close_all_but(0, 1, 2, *kept)
        status = 1
        try:
            status = asyncio.new_event_loop().run_until_complete(self._serve())
        except Exception:
            traceback.print_exc()
        finally:
            if self._display:
                self._display.close()
            end_with(status)

    async def _serve(self) -> int:
        loop = asyncio.get_running_loop()
        self._program = _program_for(cast(Wiring, self._inout))
        self._may_start = asyncio.Event()
        self._is_terminated = False
        loop.add_signal_handler(signal.SIGCHLD, self._reap)
        loop.add_signal_handler(signal.SIGTERM, self._terminated)
        for number in self._signals_to_pass_on():
            loop.add_signal_handler(number, self._pass_on, number)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        servers = [await asyncio.start_unix_server(self._welcome, sock=self._listener)]
        if self._display:
            servers.append(await asyncio.start_unix_server(self._display.serve, sock=self._display.listener))
        if self._inout == "tty":
            self._environment.setdefault(b"TERM", b"xterm")
        await self._await_first_terminal()
        if self._is_terminated:
            return -signal.SIGTERM
        self._program.start(self._launch["argv"], self._environment)
        return await self._program.finish(_record)

    async def _await_first_terminal(self) -> None:
        if "start_on_attach" in self._launch["options"]:
            await self._may_start.wait()
        elif self._inout == "tty":
            with suppress(TimeoutError):
                await asyncio.wait_for(self._may_start.wait(), _FIRST_TERMINAL_SECONDS)

    def _signals_to_pass_on(self) -> set[int]:
        numbers: set[int] = set(_PASSED_ON)
        if self._launch["warning"]:
            warning_signal, _ = self._launch["warning"]
            numbers.add(warning_signal)
        return numbers - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}

    def _reap(self) -> None:
        for program in (self._program, *self._commands):
            program.poll()

    def _terminated(self) -> None:
        """The runner tells every process of the job, so the program has heard it too."""
        self._is_terminated = True
        self._may_start.set()

    def _pass_on(self, number: int) -> None:
        if number == signal.SIGTERM:
            self._terminated()
        self._program.send_signal(number)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _welcome(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = Peer(reader, writer)
        try:
            first = await peer.receive()
            if first is None:
                return
            greeting = Greeting(*json.loads(first.data))
            if self._display and greeting.has_display:
                self._display.add(peer)
            if first.kind == Kind.EXEC:
                await self._execute(peer, greeting)
            else:
                await self._attach(peer, greeting)
        finally:
            if self._display:
                self._display.remove(peer)
            peer.close()

    async def _attach(self, peer: Peer, greeting: Greeting) -> None:
        if self._attached:
            self._attached.post(Frame(Kind.DISPLACED))
            self._attached.close()
        self._attached = peer
        if self._inout == "tty" and not self._may_start.is_set():
            self._environment |= _terminal_type(greeting)
        self._may_start.set()
        await self._obey(peer, greeting, self._program)

    async def _execute(self, peer: Peer, greeting: Greeting) -> None:
        environment = dict(self._environment)
        if greeting.tty:
            command = Program("tty")
            environment |= _terminal_type(greeting)
        else:
            command = Program("pipes")
        self._commands.add(command)
        if greeting.size:
            command.resize(greeting.size)
        # Latin-1 carries the bytes of each word, whatever the encodings at either end.
        argv = [word.encode("latin-1") for word in greeting.command]
        command.start(argv, environment)
        self._spawn(self._report(peer, command))
        await self._obey(peer, greeting, command)
        command.signal_group(signal.SIGHUP)
        asyncio.get_running_loop().call_later(_HANG_UP_SECONDS, command.signal_group, signal.SIGKILL)

    async def _report(self, peer: Peer, command: Program) -> None:
        status = await command.finish(lambda number, data: peer.send(Frame(Kind.OUTPUT, number, data)))
        self._commands.remove(command)
        await peer.send(Frame(Kind.EXITED, shell_code(status)))

    async def _obey(self, peer: Peer, greeting: Greeting, program: Program) -> None:
        """Until the terminal has gone."""

        async def feed(frame: Frame) -> None:
            await program.feed(greeting.terminal, frame.number, frame.data)
            peer.post(Frame(Kind.TAKEN, frame.number))

        if greeting.size:
            program.resize(greeting.size)
        while True:
            frame = await peer.receive()
            if frame is None:
                return
            if frame.kind == Kind.INPUT:
                self._spawn(feed(frame))  # a program that does not read can still be interrupted
            elif frame.kind == Kind.RESIZE and len(frame.data) == SIZE.size:
                program.resize(SIZE.unpack(frame.data))
            elif frame.kind == Kind.INTERRUPT:
                program.interrupt()
            elif frame.kind == Kind.X_DATA and self._display:
                self._display.deliver(peer, frame)


def _program_for(wiring: Wiring) -> Program:
    if wiring == "tty":
        return ProgramOnTerminal()
    return Program(wiring)


def _terminal_type(greeting: Greeting) -> dict[bytes, bytes]:
    if not greeting.term:
        return {}
    return {b"TERM": greeting.term.encode()}


async def _record(number: int, data: bytes) -> None:
    write_all(number, data)
