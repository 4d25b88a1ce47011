"""Indications: the rate of delivery, and what subscriptions cost jobs."""

import asyncio
import multiprocessing
import socket
import threading
import time
from contextlib import contextmanager

import httptools
import psutil
import pywbem
import uvloop
from harness import report, scratch_server, seconds

from jsim_provider.client import Client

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
    heard = multiprocessing.RawValue("q")
    with socket.socket() as reservation, scratch_server() as server:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        port = reservation.getsockname()[1]
        wbem = pywbem.WBEMConnection(server.address.url, server.address[1:3])
        manager = pywbem.WBEMSubscriptionManager("bench")
        known = manager.add_server(pywbem.WBEMServer(wbem))
        manager.add_destination(known, f"http://127.0.0.1:{port}", destination_id="d")
        manager.add_subscriptions(known, manager.add_filter(known, "root/cimv2", EVERYTHING, filter_id="f").path)
        listener = multiprocessing.Process(target=listen, args=(port, heard))
        listener.start()
        try:
            yield server, heard, lambda: wbem.EnumerateInstances("JSIM_DeliveryStatus", namespace="interop")[0]
        finally:
            listener.kill()
            listener.join()


def cpu_seconds(server):
    return sum(psutil.Process(server.process.pid).cpu_times()[:2])


def delivery(name, listen, count, target):
    with subscribed(listen) as (server, heard, _):

        def hear(total):
            server.client.submit(["true"], hold=True, array=f"1-{total - heard.value}")
            while heard.value < total:
                time.sleep(0.01)

        hear(10)
        cpu_before = cpu_seconds(server)
        report(f"Indications a second, to {name}", f"{count / seconds(lambda: hear(10 + count)):,.0f}", target)
        report("  the server's CPU time for each", f"{(cpu_seconds(server) - cpu_before) / count * 1e6:.0f} µs")


def short_jobs(server, count=1500):
    def run(size):
        server.client.wait(server.client.submit(["true"], array=f"1-{size}").id)

    run(10)
    return f"{count / seconds(lambda: run(count)):,.0f}"


def large_array(server, is_done=lambda: True):
    """The time to accept it, and the longest that a request then takes until all is published."""
    accepted, waits = seconds(lambda: server.client.submit(["true"], hold=True, array="1-100000")), []
    with Client(server.address) as client:
        while not waits or not is_done():
            waits.append(seconds(lambda: client.submit(["true"], hold=True)))
            time.sleep(0.05)
    return f"{accepted:.2f} s", f"{max(waits) * 1000:.0f} ms"


def main():
    delivery("a listener that parses nothing", bare_listener, 10_000, "target 1,000")
    delivery("pywbem.WBEMListener", pywbem_listener, 1000, "the listener's own limit")
    with scratch_server() as server:
        report("Short jobs a second, with no subscription", short_jobs(server))
        report("An array of 100,000 accepted, with no subscription", large_array(server)[0], "target 2 s")
    with subscribed() as (server, _, status):
        report("Short jobs a second, with a dead listener", short_jobs(server), "target: as with none")
        accepted, longest = large_array(server, lambda: status()["NextSequenceNumber"] > 104_000)
        report("An array of 100,000 accepted, with a dead listener", accepted, "target 2 s")
        report("  the slowest submission while it is published", longest)


if __name__ == "__main__":
    main()
