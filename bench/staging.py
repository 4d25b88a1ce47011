"""Staging a large file over HTTP, beside curl: speed, memory, and whether other requests are still answered."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
from harness import report, scratch_server, seconds

SIZE = 2 * 10**9
RUNS = 3
DOCUMENT = """<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"><JobDescription>
  <DataStaging><FileName>big</FileName><Source><URI>{url}</URI></Source></DataStaging>
</JobDescription></JobDefinition>"""


def serve(path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % SIZE)
            with path.open("rb") as file:
                self.connection.sendfile(file)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/big"


def watched(server, action):
    """The seconds that it took, the server's most memory meanwhile, and how long each other request waited."""
    waits, peak, took = [], 0, []
    worker = threading.Thread(target=lambda: took.append(seconds(action)))
    worker.start()
    while worker.is_alive():
        waits.append(seconds(server.client.service))
        with suppress(psutil.Error):
            peak = max(peak, server.megabytes())
        worker.join(0.2)
    return took[0], peak, waits


def main():
    with tempfile.TemporaryDirectory(prefix="jsim-bench-") as scratch, scratch_server() as server:
        source, copy, block = Path(scratch, "big"), Path(scratch, "copy"), os.urandom(10**6)
        with source.open("wb") as file:
            for _ in range(SIZE // len(block)):
                file.write(block)
        os.sync()
        url, client, jobs = serve(source), type(server.client)(server.address), []

        def stage():
            jobs.append(client.submit_document(DOCUMENT.format(url=url)).id)
            if client.wait(jobs[-1]).unsuccessful:
                sys.exit(client.job(jobs[-1]).status)

        idle, curl, staged = server.megabytes(), [], []
        for _ in range(RUNS):
            curl.append(seconds(lambda: subprocess.run(["curl", "-sfo", copy, url], check=True)))
            copy.unlink()
            staged.append(watched(server, stage))
            assert client.files(jobs[-1], "big")[0].size == SIZE
            client.delete(jobs[-1])
        ours, theirs = statistics.median(each[0] for each in staged), statistics.median(curl)
        report("curl, 2 GB over loopback HTTP", f"{SIZE / theirs / 1e6:,.0f} MB/s")
        report("Staged in, from submission to the job's end", f"{SIZE / ours / 1e6:,.0f} MB/s")
        report("Share of curl's speed", f"{theirs / ours:.0%}", "80% or more")
        report("Memory above the idle server's", f"{max(each[1] for each in staged) - idle:.0f} MB", "flat")
        report("Slowest other request meanwhile", f"{max(max(each[2]) for each in staged) * 1000:.0f} ms", "answered")

        def upload():
            jobs.append(client.submit(["true"], inputs={"big": source}).id)

        def fetch():
            client.fetch(jobs[-1], client.files(jobs[-1], "big"), Path(scratch, "fetched"))

        for what, action in (("Uploaded", upload), ("Fetched", fetch)):
            took, peak, waits = watched(server, action)
            facts = f"+{peak - idle:.0f} MB, slowest request {max(waits) * 1000:.0f} ms"
            report(f"{what} ({facts})", f"{SIZE / took / 1e6:,.0f} MB/s")
            client.wait(jobs[-1])


if __name__ == "__main__":
    main()
