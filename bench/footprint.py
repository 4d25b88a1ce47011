"""Start-up, memory (PSS, runners included) and idle CPU."""

import statistics
import time

import stores
from harness import expect, meanwhile, scratch_server, timed, wait_for
from jobs import run_array
from raw_http import INSTANCE, class_name
from table import Peer, Row, ratio_under, under

WAITING, FINISHED, SLEEPING = 100_000, 1_000_000, 256
NO_GROWTH = ratio_under(1.1)
_IDLE_SECONDS = 4


def _start_seconds(server, last_job=None):
    def first_answer():
        server.start()
        return server.client.job(str(last_job)) if last_job else server.client.queues()

    server.stop()
    return timed(first_answer)[0]


def _in_service(server):
    """Megabytes, once jobs have run and the runners are there."""
    run_array(server.client, 20, priority=1)
    time.sleep(1)
    return server.megabytes()


def _cpu_percent(server):
    before = server.cpu_seconds()
    taken, _ = timed(time.sleep, _IDLE_SECONDS)
    return (server.cpu_seconds() - before) / taken * 100


def _samples(server):
    while True:
        yield server.megabytes()
        time.sleep(0.05)


def _peak_while_listing(server, count):
    connection = server.connect()
    with meanwhile(_samples(server)) as samples:
        reply = connection.exchange(connection.intrinsic("EnumerateInstances", ClassName=class_name("CIM_BatchJob")))
    expect("Jobs listed", reply.body().count(INSTANCE), count)
    return max(samples)


def _empty():
    with scratch_server() as server:
        starting = statistics.median(_start_seconds(server) for _ in range(3))
        yield Row("Start to first answer, empty", starting, "s", under(1))
        yield Row("Memory, idle", _in_service(server), "MB", under(120))
        yield Row("CPU, idle", _cpu_percent(server), "%", under(0.5))


def _sleeping():
    with scratch_server(slots=SLEEPING) as server:
        before = _in_service(server)
        for number in range(SLEEPING):
            server.client.submit(["sleep", str(600 + number)])
        wait_for(lambda: time.sleep(0.2) or sum(each.name() == "sleep" for each in server.family()) == SLEEPING)
        time.sleep(1)
        added = (server.megabytes() - before) / SLEEPING
        yield Row(f"Memory that each of {SLEEPING} running jobs adds", added, "MB", under(3))
        yield Row(f"CPU, with {SLEEPING} sleeping jobs", _cpu_percent(server), "%", under(5))


def _peak_of_a_full_listing(finished):
    """Of three, for repeats fill the cache. The waiting jobs, which are held in memory, are few and the same."""
    with scratch_server(store=stores.backlog(100, finished)) as server:
        return max(_peak_while_listing(server, 100 + finished) for _ in range(3))


def _large():
    with scratch_server(store=stores.backlog(WAITING)) as server:
        without_history = _in_service(server)
    yield Row(f"Memory, {WAITING:,} waiting", without_history, "MB", under(350))
    with scratch_server(store=stores.backlog(WAITING, FINISHED)) as server:
        starting = statistics.median(_start_seconds(server, WAITING + FINISHED) for _ in range(3))
        yield Row(f"Start to first answer, {WAITING:,} waiting and {FINISHED:,} finished", starting, "s", under(3))
        before = Peer("none finished", without_history)
        yield Row(
            f"Memory, {WAITING:,} waiting and {FINISHED:,} finished", _in_service(server), "MB", NO_GROWTH, before
        )
    smaller = Peer("polling 50,000", _peak_of_a_full_listing(50_000))
    yield Row("Peak memory, polling 150,000 finished jobs", _peak_of_a_full_listing(150_000), "MB", NO_GROWTH, smaller)


def rows(options):
    yield from _empty()
    yield from _sleeping()
    yield from _large()
