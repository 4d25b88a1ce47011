"""One job's operations in a large store."""

import random
import statistics
from functools import partial

import stores
from footprint import FINISHED, WAITING
from harness import expect, in_turns, meanwhile, scratch_server, seconds
from raw_http import INSTANCE, class_name
from single_job import OWNING, answer_seconds, get_waits, job_path
from table import Peer, Row, ratio_under, under

_SAMPLE, _FEW_WAITING, _FEW = 41, 500, 1000


class Subject:
    """A server. Each measure takes another of its jobs."""

    def __init__(self, server, waiting, finished):
        self._client, self._connection = server.client, server.connect()
        self._ids = map(str, random.Random(1).sample(range(1, waiting + 1), _FEW_WAITING))
        self._finished = iter(random.Random(1).sample(range(waiting + 1, waiting + finished + 1), _SAMPLE))
        server.client.create_queue("aside", enabled=False)

    def _read(self, name, subject, wanted=INSTANCE, **parameters):
        parameters[subject] = job_path(self._connection, next(self._ids))
        return answer_seconds(self._connection, self._connection.intrinsic(name, **parameters), wanted)

    def get(self):
        return self._read("GetInstance", "InstanceName")

    def get_finished(self):
        path = job_path(self._connection, next(self._finished))
        return answer_seconds(self._connection, self._connection.intrinsic("GetInstance", InstanceName=path))

    def queue(self):
        return self._read("Associators", "ObjectName", AssocClass=OWNING)

    def position(self):
        return self._read("References", "ObjectName", b'"QueuePosition"', ResultClass=OWNING)

    def cancel(self):
        taken = seconds(self._client.cancel, job := next(self._ids))
        expect("The job's state", self._client.job(job).state, "cancelled")
        return taken

    def move(self):
        taken = seconds(self._client.move, job := next(self._ids), "aside")
        expect("The job's queue", self._client.job(job).queue, "aside")
        return taken


OPERATIONS = {
    "Get a finished job": Subject.get_finished,
    "Get a waiting job": Subject.get,
    "Its queue": Subject.queue,
    "Its position": Subject.position,
    "Cancel it": Subject.cancel,
    "Move it": Subject.move,
}


def _growth():
    with (
        scratch_server(store=stores.backlog(_FEW_WAITING, _FEW - _FEW_WAITING)) as small,
        scratch_server(store=stores.backlog(WAITING, FINISHED)) as large,
    ):
        few, many = Subject(small, _FEW_WAITING, _FEW - _FEW_WAITING), Subject(large, WAITING, FINISHED)
        for what, measure in OPERATIONS.items():
            medians = in_turns({"few": partial(measure, few), "many": partial(measure, many)}, _SAMPLE)
            before = Peer(f"among {_FEW:,}", medians["few"] * 1000)
            yield Row(f"{what}, among {WAITING + FINISHED:,}", medians["many"] * 1000, "ms", ratio_under(2), before)


def _beside_a_stream(count=100_000):
    """Two listings: the first after a start, and a repeated one."""
    with scratch_server(store=stores.mixed(count)) as server:
        connection, waits = server.connect(), []
        for _ in range(2):
            request = connection.intrinsic("EnumerateInstances", ClassName=class_name("CIM_BatchJob"))
            with meanwhile(get_waits(server, random.sample(range(1, count + 1), 200))) as answers:
                reply = connection.exchange(request)
            expect("Jobs listed", reply.body().count(INSTANCE), count)
            waits += [taken * 1000 for _, taken in answers]
    what = f"GetInstance while {count:,} jobs stream"
    yield Row(f"{what}, 99th percentile", statistics.quantiles(waits, n=100, method="inclusive")[-1], "ms", under(20))
    yield Row(f"{what}, longest", max(waits), "ms")


def rows(options):
    yield from _beside_a_stream()
    yield from _growth()
