"""Staging a file of 2 GB."""

import os
import statistics
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import expect, scratch_folder, scratch_server, seconds
from table import Peer, Row, ratio_at_least, under

from jsim_provider.client import Client

SIZE = 2 * 10**9
RUNS = 3
FLAT = under(50)  # megabytes, against the thousands that are moved
DOCUMENT = """<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"><JobDescription>
  <DataStaging><FileName>big</FileName><Source><URI>{url}</URI></Source></DataStaging>
</JobDescription></JobDefinition>"""


def serve(path):
    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % SIZE)
            with path.open("rb") as file:
                self.connection.sendfile(file)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/big"


def watched(server, action):
    """The seconds that it took, the server's most memory meanwhile, and the longest that another request waited."""
    waits, peak = [], 0
    with ThreadPoolExecutor(1) as thread:
        work = thread.submit(seconds, action)
        while not waits or not work.done():
            waits.append(seconds(server.client.service))
            peak = max(peak, server.megabytes())
            wait([work], 0.2)
    return work.result(), peak, max(waits)


def _transfer_rows(what, runs, idle, target=None, peer=None):
    times, peaks, waits = zip(*runs, strict=True)
    yield Row(what, SIZE / statistics.median(times) / 1e6, "MB/s", target, peer)
    yield Row(f"{what}: memory added", max(peaks) - idle, "MB", FLAT)
    yield Row(f"{what}: the slowest other request", max(waits) * 1000, "ms")


def rows(options):
    with scratch_folder() as scratch, scratch_server() as server:
        source, copy, block = scratch / "big", scratch / "copy", os.urandom(10**6)
        with source.open("wb") as file:
            for _ in range(SIZE // len(block)):
                file.write(block)
            os.fsync(file.fileno())
        url, client, jobs = serve(source), Client(server.address), []

        def stage():
            jobs.append(client.submit_document(DOCUMENT.format(url=url)).id)
            expect("Failed jobs", client.wait(jobs[-1]).unsuccessful, 0)

        def upload():
            jobs.append(client.submit(["true"], inputs={"big": source}).id)

        def fetch():
            (path,) = client.fetch(jobs[-1], client.files(jobs[-1], "big"), scratch / "fetched")
            expect("Bytes fetched", os.path.getsize(path), SIZE)

        idle, curl, staged = server.megabytes(), [], []
        for _ in range(RUNS):
            curl.append(seconds(subprocess.run, ["curl", "--noproxy", "*", "-sfo", copy, url], check=True))
            copy.unlink()
            staged.append(watched(server, stage))
            expect("Bytes staged", client.files(jobs[-1], "big")[0].size, SIZE)
            client.delete(jobs[-1])
        peer = Peer("curl", SIZE / statistics.median(curl) / 1e6)
        yield from _transfer_rows("Staged in over HTTP", staged, idle, ratio_at_least(0.8), peer)
        for what, action in (("Uploaded", upload), ("Fetched", fetch)):
            yield from _transfer_rows(what, [watched(server, action)], idle)
            client.wait(jobs[-1])
