"""Queries and abandoned enumerations, with 100,000 jobs."""

import statistics

from harness import scratch_server
from raw_http import class_name, value
from single_job import answer_seconds
from table import Row, under

from jsim_provider.client import Client

JOBS = 100_000
PICKED = 10
OTHER_USER = "nobody"


def fill(server, count):
    """Held arrays, and between them the IDs of jobs that differ from the rest in queue, status and owner."""
    client, picked = server.client, []
    client.create_queue("rare")
    with Client(server.address._replace(user=OTHER_USER, password=client.add_account(OTHER_USER, "user"))) as other:
        for _ in range(PICKED):
            client.submit(["true"], hold=True, array=f"1-{count // PICKED - 1}")
            picked.append(other.submit(["true"], queue="rare", hold=True, working_directory="/").id)
            client.cancel(picked[-1])
    return picked


def _queries(connection, picked):
    def query(condition):
        request = connection.query(f"SELECT * FROM CIM_BatchJob WHERE {condition}")
        return answer_seconds(connection, request, count=PICKED) * 1000

    conditions = {
        "queue": "QueueName = 'rare'",
        "status": "BatchJobStatus = 6",
        "owner": f"Owner = '{OTHER_USER}'",
        "ID": " OR ".join(f"JobID = '{each}'" for each in picked),
    }
    yield Row("The first query after a start", query(conditions["queue"]), "ms")
    for what, condition in conditions.items():
        # Each has another text, so that no cache answers it.
        taken = statistics.median(query(f"({condition}) AND Priority != {1000 + number}") for number in range(21))
        yield Row(f"A query for {PICKED} jobs, by {what}", taken, "ms", under(10))
    yield Row(f"A query for {PICKED} jobs, with no index", query("TimeCompleted IS NOT NULL"), "ms")


def _abandoned(server, what, parameters):
    server.restart()
    connection, before = server.connect(), server.megabytes()
    for number in range(255):
        request = connection.intrinsic(
            "OpenEnumerateInstances",
            ClassName=class_name("CIM_BatchJob"),
            MaxObjectCount=value(100),
            **parameters(number),
        )
        answer_seconds(connection, request, count=100)
    return Row(f"Memory added by 255 abandoned enumerations, {what}", server.megabytes() - before, "MB", under(20))


def _own_filter(number):
    return {"FilterQueryLanguage": value("DMTF:FQL"), "FilterQuery": value(f"Priority != {1000 + number}")}


def rows(options):
    with scratch_server() as server:
        picked = fill(server, JOBS)
        yield from _queries(server.connect(), picked)
        yield _abandoned(server, "unfiltered", lambda _: {})
        yield _abandoned(server, "each filtered", _own_filter)
