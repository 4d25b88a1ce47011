"""Reading jobs over CIM-XML, from a scratch jsim or from any server given by URL."""

import argparse
import itertools
import random
import re
import time

from harness import median_seconds, report, scratch_server, seconds, submit_varied
from raw_http import RawConnection

_THREE = "<VALUE.ARRAY><VALUE>JobID</VALUE><VALUE>Owner</VALUE><VALUE>BatchJobStatus</VALUE></VALUE.ARRAY>"
_CONTEXT = re.compile(rb'"EnumerationContext"[^>]*>\s*(<VALUE>[^<]*</VALUE>)')
_AT_END = re.compile(rb'"EndOfSequence"[^>]*>\s*<VALUE>TRUE', re.IGNORECASE)


def class_name(name):
    return f'<CLASSNAME NAME="{name}"/>'


def instance_names(connection, name):
    listing = connection.ask(connection.intrinsic("EnumerateInstanceNames", ClassName=class_name(name)), True)
    return re.findall(r"<INSTANCENAME.*?</INSTANCENAME>", listing.decode(), re.DOTALL)


def pull_all(connection, name, page=1000):
    size = f"<VALUE>{page}</VALUE>"
    request = connection.intrinsic("OpenEnumerateInstances", ClassName=class_name(name), MaxObjectCount=size)
    while not _AT_END.search(tail := connection.ask(request)[-2000:]):
        context = _CONTEXT.search(tail)[1].decode()
        request = connection.intrinsic("PullInstancesWithPath", EnumerationContext=context, MaxObjectCount=size)


def get_rate(connections, paths, duration=2):
    """With one request in flight on each connection."""
    chosen = random.Random(1).choices(paths, k=2000)
    requests = itertools.cycle([connections[0].intrinsic("GetInstance", InstanceName=path) for path in chosen])
    for connection in connections:
        connection.send(next(requests))
    done, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < duration:
        for connection in connections:
            connection.receive()
            connection.send(next(requests))
        done += len(connections)
    for connection in connections:
        connection.receive()
    return done / elapsed


def measure(connect, job_class):
    connection, jobs = connect(), class_name(job_class)
    everything = connection.intrinsic("EnumerateInstances", ClassName=jobs)
    first = seconds(lambda: connection.ask(everything))
    paths = instance_names(connection, job_class)
    size = len(connection.ask(everything, keep_all=True))
    print(f"{len(paths):,} jobs of {size // len(paths):,} bytes")
    report("EnumerateInstances, first read", f"{len(paths) / first:,.0f}/s")
    requests = {
        "EnumerateInstances": everything,
        "EnumerateInstances, 3 properties": connection.intrinsic(
            "EnumerateInstances", ClassName=jobs, PropertyList=_THREE
        ),
        "EnumerateInstanceNames": connection.intrinsic("EnumerateInstanceNames", ClassName=jobs),
    }
    for queue in instance_names(connection, "CIM_BatchQueue")[:1]:
        owning = class_name("CIM_OwningBatchQueue")
        request = connection.intrinsic("Associators", ObjectName=queue, AssocClass=owning)
        if connection.ask(request, keep_all=True).count(b"<INSTANCE ") == len(paths):
            requests["Associators, queue to jobs"] = request
    for what, request in requests.items():
        report(what, f"{len(paths) / median_seconds(lambda request=request: connection.ask(request)):,.0f}/s")
    report(
        "Open and Pull, 1,000 a page", f"{len(paths) / median_seconds(lambda: pull_all(connection, job_class)):,.0f}/s"
    )
    for count in (1, 16):
        report(f"GetInstance on {count}", f"{get_rate([connect() for _ in range(count)], paths):,.0f}/s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", help="a server that already holds jobs; plain HTTP")
    parser.add_argument("--user")
    parser.add_argument("--password")
    parser.add_argument("--namespace", default="root/cimv2")
    parser.add_argument("--job-class", default="CIM_BatchJob")
    parser.add_argument("--jobs", type=int, default=10_000, help="for the scratch server")
    given = parser.parse_args()
    if given.url:
        return measure(lambda: RawConnection(given.url, given.user, given.password, given.namespace), given.job_class)
    with scratch_server() as server:
        submit_varied(server.client, given.jobs)
        server.stop()
        server.start()
        return measure(lambda: RawConnection(*server.address[:3]), given.job_class)


if __name__ == "__main__":
    main()
