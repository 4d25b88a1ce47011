"""The console."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlencode

import stores
from browser import Browser
from harness import in_turns, median_seconds, scratch_server, seconds
from jobs import run_array
from lxml import html
from table import Peer, Row, ratio_at_least, under

STORED, JOBS, ROUNDS = 100_000, 2000, 5
CONSOLES = 20
REFRESH_SECONDS = 2  # as in web/static/live.js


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
        "Queues, recurring jobs, forms": [
            f"/console/{each}" for each in ("queues", "recurring", "submit", "submit/lines")
        ],
        "Model, each class": classes,
        "Model, an instance of each class": list(itertools.chain(*firsts)),
    }


def _slowest_pages():
    with scratch_server(store=stores.mixed(STORED)) as server:
        browser = Browser(server.address)
        for what, paths in pages(browser, STORED).items():
            slowest = max(median_seconds(partial(browser.get, path), 3) for path in paths)
            yield Row(f"{what}: the slowest page, {STORED:,} jobs", slowest * 1000, "ms", under(100))


def watch(browser, path, delay, closed):
    browser.close()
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


def _run_jobs(server, browsers):
    with watching(browsers):
        return run_array(server.client, JOBS)


def _cost_of_consoles():
    with scratch_server() as server:
        browsers = [Browser(server.address) for _ in range(CONSOLES)]
        run_array(server.client, 100)
        for browser, path in itertools.product(browsers, ("/", "/console/jobs", "/console/jobs/1")):
            browser.get(path)
        rates = in_turns(
            {"alone": partial(_run_jobs, server, []), "watched": partial(_run_jobs, server, browsers)}, ROUNDS
        )
        alone = Peer("with none", rates["alone"])
        yield Row(f"Short jobs, with {CONSOLES} open consoles", rates["watched"], "jobs/s", ratio_at_least(0.9), alone)
        before = server.cpu_seconds()
        with watching(browsers):
            taken = seconds(time.sleep, 2 * REFRESH_SECONDS)
        yield Row(f"CPU, with {CONSOLES} open consoles", (server.cpu_seconds() - before) / taken * 100, "%")


def rows(options):
    yield from _slowest_pages()
    yield from _cost_of_consoles()
