"""A backend that runs nothing: each job takes a set time, and its output is the command that it would have run."""

import asyncio
import os
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

from jsim_provider.backends.protocol import Backend, BackendContext, Order
from jsim_provider.backends.remote import queue_options
from jsim_provider.batch.job import Job, Outcome, RemoteStatus, State
from jsim_provider.batch.queue import Queue
from jsim_provider.errors import InvalidError


def seconds_of(queue: Queue) -> int:
    seconds = queue_options(queue, ["seconds"]).get("seconds", "0")
    if not seconds.isdecimal():
        raise InvalidError(f"seconds must be a whole number, not {seconds!r}")
    return int(seconds)


class RehearsalBackend(Backend):
    description = "Shows what would run"
    features = frozenset({"memory limit"})  # a job that uses none keeps to any

    def __init__(self, context: BackendContext) -> None:
        super().__init__(context)
        self.tasks: dict[int, asyncio.Task[None]] = {}
        self.unpaused: dict[int, asyncio.Event] = {}

    def check_queue(self, queue: Queue) -> None:
        seconds_of(queue)

    async def recover(self, started: Sequence[Order]) -> None:
        for order in started:  # a real system is asked what became of them
            self.launch(order)

    def launch(self, order: Order) -> None:
        self.unpaused[order.job.id] = asyncio.Event()
        self.resume(order.job)
        self.tasks[order.job.id] = asyncio.create_task(self.rehearse(order))

    async def rehearse(self, order: Order) -> None:
        job = order.job
        began = time.time()
        self.listener.progressed(job, RemoteStatus(State.RUNNING, host="stage", running_since=began))
        await asyncio.sleep(seconds_of(order.queue))
        await self.unpaused[job.id].wait()
        await asyncio.to_thread(self.write_output, order)
        self.listener.ended(job, Outcome(began, time.time(), exit_code=0, host="stage"))

    def write_output(self, order: Order) -> None:
        file = Path(self.context.folder.output_file(order.job.id, order.job.attempt, "stdout"))
        file.parent.mkdir(parents=True, exist_ok=True)
        command = shlex.join(map(os.fsdecode, (order.spec.executable, *order.spec.arguments)))
        file.write_bytes(os.fsencode(command) + b"\n")

    def pause(self, job: Job) -> None:
        self.unpaused[job.id].clear()

    def resume(self, job: Job) -> None:
        self.unpaused[job.id].set()

    def stop(self, job: Job) -> None:
        task = self.tasks.pop(job.id, None)
        if job.stop and task and task.cancel():  # a task that is done has reported the end already
            self.listener.ended(job, Outcome(job.started_at or 0, time.time(), cause=job.stop.cause))

    def forget(self, job: Job) -> None:
        self.tasks.pop(job.id, None)
        self.unpaused.pop(job.id, None)

    def watch_output(self, job: Job, stream: str, offset: int) -> None:
        """There is none before the end."""

    async def close(self) -> None:
        for task in self.tasks.values():
            task.cancel()
