"""How long the console's pages take with 100,000 jobs, and what 20 open consoles cost in job throughput."""

import argparse
import asyncio
import http.client
import itertools
import json
import random
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

import psutil
from harness import median_seconds, report, scratch_server, seconds
from lxml import html
from msgspec.structs import replace

from jsim_provider.batch.job import Job, Outcome, State, Submission
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import Config
from jsim_provider.engine.access import Caller
from jsim_provider.engine.engine import open_engine

CONSOLES = 20
REFRESH_SECONDS = 2  # as in web/static/live.js
QUEUES = ("default", "gpu", "nightly", "short")


class Browser:
    def __init__(self, address):
        self._http = http.client.HTTPConnection(urlsplit(address.url).netloc)
        self._http.request("POST", "/console/sign-in", urlencode({"name": address.user, "password": address.password}))
        response = self._http.getresponse()
        assert "key" in json.load(response)
        self.headers = {"Cookie": response.headers["set-cookie"].partition(";")[0]}

    def get(self, path):
        self._http.request("GET", path, headers=self.headers)
        response = self._http.getresponse()
        assert response.status == 200, path
        return response.read()


async def store_jobs(folder, count):
    """Straight into the store, which is quicker than running them. Each is a submission of its own."""
    chance = random.Random(1)
    async with open_engine(folder, Config()) as engine:
        await engine.start()
        for queue in QUEUES[1:]:
            await engine.queues.create(Caller("bench", "administrator"), queue, {})
        for number in range(1, count + 1):
            name = f"{chance.choice(['align', 'render', 'índice', 'R&D fit'])}-{number}"
            spec, began = JobSpec(executable=b"true", name=name, hold=True), engine.core.started_at - count + number
            submission = Submission(number, f"user{chance.randrange(10)}", began, spec)
            job = Job(number, submission, chance.choice(QUEUES), 50, State.HELD, began, held=True)
            if number % 3:
                code, ended = int(chance.random() < 0.1), began + chance.random() * 600
                job = replace(
                    job,
                    state=(State.SUCCEEDED, State.FAILED)[code],
                    changed_at=ended,
                    outcomes=(Outcome(began, ended, code),),
                )
            engine.core.journal.transaction.submissions[number] = submission
            engine.core.system.roster.changes.append((None, job))
        await engine.core.journal.saved()


def pages(browser, count):
    lists = [
        f"/console/jobs?{urlencode({'sort': sort, 'rising': rising} | wanted)}"
        for sort, rising, wanted in itertools.product(
            ("id", "name", "state", "queue", "owner", "changed"),
            ("", 1),
            ({}, {"state": "failed"}, {"queue": "gpu", "owner": "user3"}),
        )
    ]
    searches = [
        f"/console/jobs?{urlencode({'sort': sort, 'search': text})}"
        for sort, text in itertools.product(("id", "name", "changed"), ("render", "r-77", "absent"))
    ]
    classes = html.fromstring(browser.get("/console/model")).xpath("//main//li/a/@href")
    firsts = [html.fromstring(browser.get(each)).xpath("//main//li/a/@href")[:1] for each in classes]
    return {
        "Overview": ["/", "/?span=604800"],
        "Jobs, each order and filter": lists,
        "Jobs, from the middle": [f"/console/jobs?after={count // 2}", f"/console/jobs?sort=name&at=r&after={count}"],
        "Jobs, searched by name": searches,
        "A job": [f"/console/jobs/{number}" for number in (1, 3, count)],
        "Queues, recurring jobs, forms": [f"/console/{each}" for each in ("queues", "recurring", "submit")],
        "Model, each class": classes,
        "Model, an instance of each class": list(itertools.chain(*firsts)),
    }


def time_pages(count):
    with scratch_server() as server:
        server.stop()
        asyncio.run(store_jobs(server.folder, count))
        server.start()
        browser = Browser(server.address)
        for what, paths in pages(browser, count).items():
            slowest, path = max((median_seconds(lambda path=path: browser.get(path), 3), path) for path in paths)
            verdict = f"; missed by {path[:70]}" if slowest > 0.1 else ""
            report(f"{what}: the slowest, {count:,} jobs", f"{slowest * 1000:.1f} ms", f"target: under 100 ms{verdict}")


def watch(browser, path, delay, closed):
    browser.headers["X-Console-Refresh"] = "1"
    while not closed.wait(delay):
        browser.get(path)
        delay = REFRESH_SECONDS


@contextmanager
def watching(browsers):
    """Each asks for what an open page does, as often."""
    paths = itertools.cycle(["/", "/console/jobs", "/console/jobs?sort=changed", "/console/jobs/1"])
    closed = threading.Event()
    with ThreadPoolExecutor(CONSOLES) as threads:
        watchers = [
            threads.submit(watch, browser, next(paths), REFRESH_SECONDS * number / CONSOLES, closed)
            for number, browser in enumerate(browsers)
        ]
        try:
            yield
        finally:
            closed.set()
    for watcher in watchers:
        watcher.result()


def run_jobs(server, jobs, browsers):
    """Jobs a second."""
    with watching(browsers):
        return jobs / seconds(lambda: server.client.wait(server.client.submit(["/bin/true"], array=f"1-{jobs}").id))


def time_throughput(jobs, rounds):
    with scratch_server() as server:
        browsers = [Browser(server.address) for _ in range(CONSOLES)]
        run_jobs(server, 100, [])
        for browser, path in itertools.product(browsers, ("/", "/console/jobs", "/console/jobs/1")):
            browser.get(path)
        runs = [(run_jobs(server, jobs, []), run_jobs(server, jobs, browsers)) for _ in range(rounds)]
        alone, watched = map(statistics.median, zip(*runs, strict=True))
        losses = sorted(1 - after / before for before, after in runs)
        report("Jobs with no console", f"{alone:,.0f}/s")
        report(f"Jobs with {CONSOLES} open consoles", f"{watched:,.0f}/s")
        spread = f"rounds from {losses[0]:.0%} to {losses[-1]:.0%}"
        report("Throughput lost", f"{statistics.median(losses):.1%}", f"target: under 10%; {spread}")
        process = psutil.Process(server.process.pid)
        before = sum(process.cpu_times()[:2])
        with watching(browsers):
            taken = seconds(lambda: time.sleep(3 * REFRESH_SECONDS))
        report("Share of one core that the consoles take", f"{(sum(process.cpu_times()[:2]) - before) / taken:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stored", type=int, default=100_000, help="jobs in the store while pages are timed")
    parser.add_argument("--jobs", type=int, default=2000, help="jobs in each round of the throughput test")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if options.stored:
        time_pages(options.stored)
    if options.rounds:
        time_throughput(options.jobs, options.rounds)


if __name__ == "__main__":
    main()
