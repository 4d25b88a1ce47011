"""Reading 10,000 jobs over CIM-XML."""

import itertools
import random
import re
import shutil
import statistics
import time
from functools import partial

import nginx
import pywbem
import stores
import wrk
from harness import WrongAnswerError, expect, in_turns, meanwhile, scratch_server, timed
from raw_http import INSTANCE, NAME, RawConnection, class_name, values
from table import Peer, Row, ratio_at_least

from jsim_provider.client import Client
from jsim_provider.wire.values import ObjectPath
from jsim_provider.wire.xml_writing import name_xml

JOBS = 10_000
CHANGES_A_SECOND = 100
_SLOW_POLL_SECONDS = 2
_PASSING_JOBS = 10  # that a listing may meet while they run
_KEY_VALUE = re.compile(r"<KEYVALUE[^>]*>([^<]*)<")


def add_options(parser):
    parser.add_argument(
        "--long-listings", nargs="*", type=int, default=[100_000], metavar="JOBS", help="more sizes of store to list"
    )
    peer = parser.add_argument_group("the CIM-XML server to compare reads with, which already holds its jobs")
    peer.add_argument("--url", help="plain HTTP")
    peer.add_argument("--peer-name", default="CIM-XML peer")
    peer.add_argument("--user")
    peer.add_argument("--password")
    peer.add_argument("--namespace", default="root/cimv2")
    peer.add_argument("--job-class", default="CIM_BatchJob")
    peer.add_argument("--association", default="CIM_OwningBatchQueue", help="from a queue to its jobs")
    peer.add_argument("--queue-path", help='as Class.Key="value",...; by default, the first CIM_BatchQueue')
    peer.add_argument("--properties", nargs=3, default=["JobID", "Owner", "BatchJobStatus"], metavar="NAME")


class Reader:
    """The same measures for any server. Each gives a rate, and checks the replies once the clock has stopped."""

    def __init__(self, url, user, password, options):
        self.url, self._options = url, options
        self.connection = connection = RawConnection(url, user, password, options.namespace)
        self._jobs = class_name(options.job_class)
        self.paths = connection.instance_names(options.job_class)
        self.count = len(self.paths)
        for path in random.choices(self.paths, k=100):
            body = self.instance(path).decode()
            if not all(f"<VALUE>{key}</VALUE>" in body for key in _KEY_VALUE.findall(path)):
                raise WrongAnswerError(f"{url} gave another instance than {path}")
        if options.queue_path:
            queue = pywbem.CIMInstanceName.from_wbem_uri(options.queue_path)
            self._queue = name_xml(ObjectPath(queue.classname, dict(queue.keybindings)))
        else:
            self._queue = connection.instance_names("CIM_BatchQueue")[0]

    def _rate(self, taken, replies, marker=INSTANCE):
        found = sum(reply.body().count(marker) for reply in replies)
        expect(f"Jobs listed by {self.url}", found, range(self.count, self.count + _PASSING_JOBS))
        return found / taken

    def _listing(self, name, marker=INSTANCE, **parameters):
        self.connection.reconnect()
        taken, reply = timed(self.connection.exchange, self.connection.intrinsic(name, **parameters))
        return self._rate(taken, [reply], marker)

    def instance(self, path):
        return self.connection.ask(self.connection.intrinsic("GetInstance", InstanceName=path))

    def listing(self):
        return self.connection.ask(self.connection.intrinsic("EnumerateInstances", ClassName=self._jobs))

    def set_properties(self):
        """In the mean job."""
        return len(re.findall(rb"<PROPERTY[^>]*>\s*<VALUE", self.listing())) / self.count

    def instances(self, **parameters):
        return self._listing("EnumerateInstances", ClassName=self._jobs, **parameters)

    def unchunked(self):
        return self.instances(chunked=False)

    def three_properties(self):
        return self.instances(PropertyList=values(*self._options.properties))

    def names(self):
        return self._listing("EnumerateInstanceNames", NAME, ClassName=self._jobs)

    def associators(self):
        return self._listing("Associators", ObjectName=self._queue, AssocClass=class_name(self._options.association))

    def pulled(self):
        self.connection.reconnect()
        return self._rate(*timed(self.connection.pull, "OpenEnumerateInstances", ClassName=self._jobs))

    def get(self, connections):
        """Every job, in a new order and with new message IDs."""
        paths = random.sample(self.paths, self.count)
        requests = [self.connection.intrinsic("GetInstance", InstanceName=path) for path in paths]
        return wrk.requests_a_second(self.url, requests, connections, INSTANCE)


FIRST, POLLED = ratio_at_least(2), ratio_at_least(4)
LISTINGS = {  # each with its target when it is polled
    "EnumerateInstances": (Reader.instances, POLLED),
    "EnumerateInstances, no TE header": (Reader.unchunked, POLLED),
    "Associators, queue to jobs": (Reader.associators, POLLED),
    "Open and Pull, 1,000 a page": (Reader.pulled, POLLED),
    "EnumerateInstances, 3 properties": (Reader.three_properties, FIRST),
    "EnumerateInstanceNames": (Reader.names, FIRST),
}
GETS = {1: "GetInstance, 1 connection", 16: "GetInstance, 16 connections"}


def _changes(address):
    """Waiting jobs get new priorities, and every tenth change is a job that comes, runs and is deleted."""
    client, chance, began = Client(address), random.Random(), time.monotonic()
    for number in itertools.count(1):
        if number % 10:
            client.reprioritize(str(chance.randrange(3, JOBS, 3)), chance.randint(1, 100))
        else:
            job = client.submit(["true", *stores.varied_arguments(chance, number)]).id
            client.wait(job)
            client.delete(job)
        if number >= 20:  # so that a read finds changes since the last
            yield
        time.sleep(max(0, began + number / CHANGES_A_SECOND - time.monotonic()))


def _while_changing(server, measure):
    with meanwhile(_changes(server.address)):
        return measure()


def _after_restart(server, reader, measure):
    """It is the new server's first request."""
    server.restart()
    reader.url = server.address.url
    reader.connection.reconnect(reader.url)
    return measure(reader)


class Comparison:
    def __init__(self, server, ours, theirs, options):
        self.server, self.ours, self.theirs, self._name = server, ours, theirs, options.peer_name

    def row(self, what, unit, target, measure, ours, rounds=5):
        """`ours` takes turns with the same `measure` of the peer, whose jobs never change."""
        measures = {"ours": ours}
        if self.theirs:
            measures["peer"] = partial(measure, self.theirs)
        medians = in_turns(measures, rounds)
        return Row(what, medians["ours"], unit, target, Peer(self._name, medians.get("peer", "no --url")))

    def first(self, what, measure, reader, unit="jobs/s"):
        return self.row(what, unit, FIRST, measure, partial(_after_restart, self.server, reader, measure))

    def polled(self, what, measure, target):
        for _ in range(2):  # a console that polls has asked before, more than once
            measure(self.ours)
        ours = partial(_while_changing, self.server, partial(measure, self.ours))
        return self.row(f"{what}, polled, jobs changing", "jobs/s", target, measure, ours)


def _listing_from_file(connection):
    connection.reconnect()
    taken, reply = timed(connection.exchange, nginx.get("all"))
    return reply.body().count(INSTANCE) / taken


def _seldom_polled(both):
    def after_a_pause(reader):
        reader.instances()
        time.sleep(_SLOW_POLL_SECONDS)
        return reader.instances()

    what = f"EnumerateInstances, jobs changing, after {_SLOW_POLL_SECONDS} s without a poll"
    with meanwhile(_changes(both.server.address)):
        return both.row(what, "jobs/s", FIRST, after_a_pause, partial(after_a_pause, both.ours), rounds=3)


def _limits(ours):
    """The same replies from files, to scale by where the peer is not at hand."""
    if not shutil.which("nginx"):
        yield Row("nginx, serving our replies from files", "nginx is not installed")
        return
    ours.connection.reconnect()
    with nginx.serving({"all": ours.listing(), "one": ours.instance(ours.paths[0])}) as url:
        listing = partial(_listing_from_file, RawConnection(url))
        yield Row("nginx, serving our listing from a file", statistics.median(listing() for _ in range(5)), "jobs/s")
        for count, what in GETS.items():
            if shutil.which("wrk"):
                yield Row(
                    f"nginx, serving our {what}", wrk.requests_a_second(url, [nginx.get("one")], count, INSTANCE), "/s"
                )


def _long_listing(server, count):
    """Its rate. It is too long to keep, so only its size and its end are checked."""
    connection = server.connect()
    request = connection.intrinsic("EnumerateInstances", ClassName=class_name("CIM_BatchJob"))
    taken, (size, tail) = timed(connection.skim, request)
    expect("Bytes a job", size // count, range(3500, 6000))
    expect("The last job, at the end", tail.count(f"<VALUE>jsim:Job:{count}</VALUE>".encode()), 1)
    return count / taken


def _long_listings(both, count):
    with scratch_server(store=stores.backlog(100, count - 100)) as server:
        what = f"EnumerateInstances of {count:,}"
        yield Row(f"{what}, with nothing rendered ahead, as after an upgrade", _long_listing(server, count), "jobs/s")

        def after_restart():
            server.restart()
            return _long_listing(server, count)

        yield both.row(
            f"{what}, first request; the peer lists 10,000", "jobs/s", FIRST, Reader.instances, after_restart, 3
        )
        yield Row(f"{what}: memory afterwards", server.megabytes(), "MB")
        on_disk = sum(each.stat().st_size for each in server.folder.renderings.iterdir())
        yield Row(f"{what}: rendered ahead, on disk", on_disk / count, "B/job")


def rows(options):
    with scratch_server(store=stores.mixed(JOBS, ("default",))) as server:
        viewer = Reader(server.address.url, "viewer", server.client.add_account("viewer"), options.defaults)
        ours = Reader(*server.address[:3], options.defaults)
        expect("Jobs in our server", ours.count, JOBS)
        theirs = options.url and Reader(options.url, options.user, options.password, options)
        both = Comparison(server, ours, theirs, options)
        yield both.row("Properties set in a job", "", None, Reader.set_properties, ours.set_properties, rounds=1)
        yield both.first("EnumerateInstances, first request, masked for a viewer", Reader.instances, viewer)
        for what, (measure, _) in LISTINGS.items():
            yield both.first(f"{what}, first request", measure, ours)
        for count, what in GETS.items():
            if shutil.which("wrk"):
                yield both.first(f"{what}, first requests", partial(Reader.get, connections=count), ours, "/s")
            else:
                yield Row(what, "wrk is not installed", target=FIRST)
        for what, (measure, target) in LISTINGS.items():
            yield both.polled(what, measure, target)
        yield _seldom_polled(both)
        yield Row("Memory, with all these listings cached", server.megabytes(), "MB")
        yield from _limits(ours)
        taken, jobs = timed(server.client.jobs)
        expect("Jobs listed by our client", len(jobs), JOBS)
        yield Row("Enumerating through our client", JOBS / taken, "jobs/s")
    for count in options.long_listings:
        yield from _long_listings(both, count)
