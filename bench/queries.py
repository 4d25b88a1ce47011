"""Queries that pick a few jobs from many, and what abandoned enumerations cost."""

import argparse

from harness import report, scratch_server, seconds
from raw_http import RawConnection
from reads import class_name

from jsim_provider.client import Client

PICKED = 10
OTHER_USER = "nobody"


def value(text):
    return f"<VALUE>{text}</VALUE>"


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


def measure_queries(connection, picked):
    def query(condition):
        text = f"SELECT * FROM CIM_BatchJob WHERE {condition}"
        request = connection.intrinsic("ExecQuery", QueryLanguage=value("WQL"), Query=value(text))
        return connection.ask(request, keep_all=True).count(b"<INSTANCE ")

    def time_query(condition):
        found = []
        taken = seconds(lambda: found.append(query(condition)))
        if found != [PICKED]:
            raise RuntimeError(f"{condition} found {found[0]} jobs")
        return taken

    first = seconds(lambda: query("JobID = '0'"))
    report("The first query of all, which builds the parser", f"{first * 1e3:.1f} ms")
    conditions = {
        "queue": "QueueName = 'rare'",
        "status": "BatchJobStatus = 6",
        "owner": f"Owner = '{OTHER_USER}'",
        "ID": " OR ".join(f"JobID = '{each}'" for each in picked),
    }
    for what, condition in conditions.items():
        # Each has another text, so that no cache answers it.
        taken = sorted(time_query(f"({condition}) AND Priority != {1000 + number}") for number in range(21))
        report(f"{PICKED} jobs by {what}, median of 21", f"{taken[10] * 1e3:.1f} ms", "under 10 ms")
    report("The same with no index", f"{time_query('TimeCompleted IS NOT NULL'):.2f} s")


def measure_abandoned(server, what, parameters):
    server.stop()
    server.start()
    connection, before = RawConnection(*server.address[:3]), server.megabytes()
    for number in range(255):
        connection.ask(
            connection.intrinsic("OpenEnumerateInstances", ClassName=class_name("CIM_BatchJob"), **parameters(number))
        )
    report(f"255 abandoned enumerations, {what}", f"+{server.megabytes() - before:.1f} MB", "under 20 MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    count = parser.parse_args().jobs
    with scratch_server() as server:
        picked = fill(server, count)
        print(f"{count:,} jobs")
        measure_queries(RawConnection(*server.address[:3]), picked)
        measure_abandoned(server, "after 100 jobs", lambda _: {"MaxObjectCount": value(100)})
        measure_abandoned(
            server,
            "each with its own filter",
            lambda number: {
                "MaxObjectCount": value(100),
                "FilterQueryLanguage": value("DMTF:FQL"),
                "FilterQuery": value(f"Priority != {1000 + number}"),
            },
        )


if __name__ == "__main__":
    main()
