"""Indications."""

import asyncio
import socket
import threading
import time
from contextlib import contextmanager
from functools import partial

import httptools
import pywbem
import uvloop
from backlog import accepting_seconds
from harness import FORK, in_turns, scratch_server, seconds, wait_for
from jobs import run_array
from table import Peer, Row, at_least, under

EVERYTHING = "SELECT * FROM CIM_InstIndication WHERE SourceInstance ISA CIM_BatchJob"
_ACCEPTED = (
    b'<CIM CIMVERSION="2.0" DTDVERSION="2.0"><MESSAGE ID="0" PROTOCOLVERSION="1.0"><SIMPLEEXPRSP>'
    b'<EXPMETHODRESPONSE NAME="ExportIndication"/></SIMPLEEXPRSP></MESSAGE></CIM>'
)


def bare_listener(port, heard):
    """It parses no XML, so that the server is what is measured."""

    class Counting(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport, self.parser = transport, httptools.HttpRequestParser(self)

        def data_received(self, data):
            self.parser.feed_data(data)

        def on_message_complete(self):
            heard.value += 1
            self.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(_ACCEPTED), _ACCEPTED))

    async def serve():
        await (await asyncio.get_running_loop().create_server(Counting, "127.0.0.1", port)).serve_forever()

    uvloop.run(serve())


def pywbem_listener(port, heard):
    def count(indication, host):
        heard.value += 1

    listener = pywbem.WBEMListener("127.0.0.1", http_port=port)
    listener.add_callback(count)
    listener.start()
    threading.Event().wait()


@contextmanager
def subscribed(listen=None):
    """A server that sends every change of a job to a listener, which is dead unless it is given."""
    heard = FORK.RawValue("q")
    with socket.socket() as reservation, scratch_server() as server:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        port = reservation.getsockname()[1]
        wbem = pywbem.WBEMConnection(server.address.url, server.address[1:3])
        manager = pywbem.WBEMSubscriptionManager("bench")
        known = manager.add_server(pywbem.WBEMServer(wbem))
        manager.add_destination(known, f"http://127.0.0.1:{port}", destination_id="d")
        manager.add_subscriptions(known, manager.add_filter(known, "root/cimv2", EVERYTHING, filter_id="f").path)
        listener = FORK.Process(target=listen, args=(port, heard))
        listener.start()
        try:
            yield server, heard, lambda: wbem.EnumerateInstances("JSIM_DeliveryStatus", namespace="interop")[0]
        finally:
            listener.kill()
            listener.join()


def _delivery(name, listen, count, target):
    with subscribed(listen) as (server, heard, _):

        def hear(total):
            server.client.submit(["true"], hold=True, array=f"1-{total - heard.value}")
            wait_for(lambda: heard.value >= total)

        hear(10)
        return Row(f"Delivered to {name}", count / seconds(hear, 10 + count), "/s", target)


def _dead_listener():
    with scratch_server() as plain, subscribed() as (server, _, status):
        runs = {each: partial(run_array, each.client, 500) for each in (plain, server)}
        in_turns(runs, 1)
        rates = in_turns(runs, 3)
        yield Row("Short jobs, with a dead listener", rates[server], "jobs/s", peer=Peer("with none", rates[plain]))
        published = status()["NextSequenceNumber"] + 100_000
        accepted, waits = accepting_seconds(server.client, 100_000), []
        yield Row("An array of 100,000 accepted, with a dead listener", accepted, "s", under(2))
        while not waits or status()["NextSequenceNumber"] < published:
            waits.append(seconds(server.client.submit, ["true"], hold=True))
            time.sleep(0.05)
        yield Row("The slowest submission while that array is published", max(waits) * 1000, "ms")


def rows(options):
    yield _delivery("a listener that parses nothing", bare_listener, 5000, at_least(1000))
    yield _delivery("pywbem's listener, which is the limit", pywbem_listener, 500, at_least(1000))
    yield from _dead_listener()
