"""Reading 10,000 jobs over CIM-XML."""

import itertools
import random
import re
import shutil
import time
from contextlib import ExitStack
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
_THROUGH_PYWBEM = 500  # the first so many, for it is slow
_PASSING_JOBS = 10  # that a listing may meet while they run
_KEY_VALUE = re.compile(r"<KEYVALUE[^>]*>([^<]*)<")


def add_options(parser):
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
        self.url, self._login, self._options = url, (user, password), options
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

    def through_pywbem(self):
        login = self._login if all(self._login) else None
        with pywbem.WBEMConnection(self.url, login, self._options.namespace) as wbem:
            wbem.session.trust_env = False
            began = time.perf_counter()
            page = wbem.OpenEnumerateInstances(self._options.job_class, MaxObjectCount=_THROUGH_PYWBEM)
            found = len(page.instances)
            while found < _THROUGH_PYWBEM and not page.eos:
                page = wbem.PullInstancesWithPath(page.context, _THROUGH_PYWBEM - found)
                found += len(page.instances)
            taken = time.perf_counter() - began
            if not page.eos:
                wbem.CloseEnumeration(page.context)
        expect("Jobs listed through pywbem", found, _THROUGH_PYWBEM)
        return found / taken


LISTINGS = {
    "EnumerateInstances": (Reader.instances, 2),
    "EnumerateInstances, no TE header": (Reader.unchunked, 2),
    "Associators, queue to jobs": (Reader.associators, 2),
    "Open and Pull, 1,000 a page": (Reader.pulled, 2),
    "EnumerateInstances, 3 properties": (Reader.three_properties, 2),
    "EnumerateInstanceNames": (Reader.names, 1),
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


class Comparison:
    def __init__(self, server, ours, theirs, options):
        self.server, self.ours, self.theirs, self._name = server, ours, theirs, options.peer_name

    def rounds(self, measure, count, **others):
        """`others` take turns too, and may replace `ours`."""
        peer = {"peer": partial(measure, self.theirs)} if self.theirs else {}
        return in_turns({"ours": partial(measure, self.ours), **peer, **others}, count)

    def peer(self, medians):
        return Peer(self._name, medians.get("peer", "no --url"))

    def rows(self, what, unit, measure, bound, rounds, limit=None):
        """At rest, beside nginx, and while our jobs change; the peer's never do."""
        target = ratio_at_least(bound)
        medians = self.rounds(measure, rounds, **({"nginx": limit} if callable(limit) else {}))
        yield Row(what, medians["ours"], unit, target, self.peer(medians))
        if limit:
            yield Row(
                f"{what}, against the limit", medians["ours"], unit, peer=Peer("nginx", medians.get("nginx", limit))
            )
        medians = self.rounds(measure, rounds, ours=partial(_while_changing, self.server, partial(measure, self.ours)))
        yield Row(f"{what}, jobs changing", medians["ours"], unit, target, self.peer(medians))


def _listing_from_file(connection):
    connection.reconnect()
    taken, reply = timed(connection.exchange, nginx.get("all"))
    return reply.body().count(INSTANCE) / taken


def _seldom_polled(both):
    def after_a_pause(reader):
        reader.instances()
        time.sleep(_SLOW_POLL_SECONDS)
        return reader.instances()

    with meanwhile(_changes(both.server.address)):
        medians = both.rounds(after_a_pause, 3)
    what = f"EnumerateInstances, jobs changing, after {_SLOW_POLL_SECONDS} s without a poll"
    return Row(what, medians["ours"], "jobs/s", ratio_at_least(2), both.peer(medians))


def _limits(stack, ours):
    """How nginx is measured for a row, or why it is not."""
    if not shutil.which("nginx"):
        return dict.fromkeys(["EnumerateInstances", *GETS.values()], "not installed")
    url = stack.enter_context(nginx.serving({"all": ours.listing(), "one": ours.instance(ours.paths[0])}))
    gets = {
        what: partial(wrk.requests_a_second, url, [nginx.get("one")], count, INSTANCE) for count, what in GETS.items()
    }
    return {"EnumerateInstances": partial(_listing_from_file, RawConnection(url)), **gets}


def _through_our_client(client):
    taken, jobs = timed(client.jobs)
    expect("Jobs listed by our client", len(jobs), JOBS)
    return JOBS / taken


def _after_restart(server, ours):
    server.restart()
    ours.connection.reconnect(server.address.url)
    return ours.instances()


def _first_gets(server, ours, connections):
    """Were it to get round all the jobs in its second, it would measure repeats."""
    server.restart()
    ours.connection.reconnect(server.address.url)
    ours.url = server.address.url
    rate = ours.get(connections)
    expect("First readings in a second", round(rate), range(JOBS))
    return rate


def rows(options):
    with scratch_server(store=stores.mixed(JOBS, ("default",))) as server, ExitStack() as stack:
        ours = Reader(*server.address[:3], options.defaults)
        expect("Jobs in our server", ours.count, JOBS)
        theirs = options.url and Reader(options.url, options.user, options.password, options)
        both = Comparison(server, ours, theirs, options)
        medians = both.rounds(Reader.set_properties, 1)
        yield Row("Properties set in a job", medians["ours"], peer=both.peer(medians))
        limits = _limits(stack, ours)
        for what, (measure, bound) in LISTINGS.items():
            both.rounds(measure, 2)  # a console that polls has asked before, more than once
            yield from both.rows(what, "jobs/s", measure, bound, 5, limits.get(what))
        yield _seldom_polled(both)
        yield Row("Memory, with all these listings cached", server.megabytes(), "MB")
        for count, what in GETS.items():
            if shutil.which("wrk"):
                measure = partial(Reader.get, connections=count)
                medians = both.rounds(measure, 3, ours=partial(_first_gets, server, ours, count))
                yield Row(f"{what}, first time for each job", medians["ours"], "/s", peer=both.peer(medians))
                for path in ours.paths:  # a console that polls has asked before
                    ours.instance(path)
                yield from both.rows(what, "/s", measure, 2, 3, limits[what])
            else:
                yield Row(what, "wrk is not installed", target=ratio_at_least(2))
        medians = both.rounds(Reader.through_pywbem, 3, client=partial(_through_our_client, server.client))
        yield Row("Enumerating through pywbem", medians["ours"], "jobs/s", ratio_at_least(1.5), both.peer(medians))
        what = "Enumerating through our client, against pywbem"
        yield Row(what, medians["client"], "jobs/s", ratio_at_least(20), both.peer(medians))
        medians = both.rounds(Reader.instances, 3, ours=partial(_after_restart, server, ours))
        what = "EnumerateInstances, first read after a restart"
        yield Row(what, medians["ours"], "jobs/s", ratio_at_least(0.5), both.peer(medians))
