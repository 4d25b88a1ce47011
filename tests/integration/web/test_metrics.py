"""`/metrics`, read by Prometheus's own parser."""

from contextlib import closing

import requests
from prometheus_client.parser import text_string_to_metric_families

from support import eventually
from support.backends import forward
from support.console import Visitor
from support.listeners import Listener, subscribe


def scrape(server):
    """A function from a sample's name and labels to its value."""
    response = requests.get(f"{server.address.url}/metrics", auth=server.address[1:3])
    samples = {
        (sample.name, frozenset(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }
    return lambda name, **labels: samples[f"jsim_{name}", frozenset(labels.items())]


def test_depth_times_outcomes_and_latency(server):
    assert requests.get(f"{server.address.url}/metrics").status_code == 401
    odd = 'a "b" \\ é'
    server.client.create_queue(odd)
    server.shell("true", queue=odd, hold=True, array="1-3")
    server.finished(server.shell("sleep 0.2"))
    server.finished(server.shell("exit 1", retries=1, retry_delay=0))
    server.client.cancel(server.shell("true", hold=True))
    value = scrape(server)
    assert (value("queue_depth", queue=odd), value("queue_depth", queue="default")) == (3, 0)
    assert value("jobs", queue=odd, state="held") == 3
    for outcome in ("succeeded", "failed", "cancelled"):
        assert value("jobs_finished_total", queue="default", outcome=outcome) == 1
        assert value("jobs_finished_total", queue=odd, outcome=outcome) == 0
    assert value("job_wait_seconds_count", queue="default") == 2
    assert value("job_run_seconds_bucket", queue="default", le="+Inf") == 3
    assert value("job_run_seconds_bucket", queue="default", le="0.1") <= 2
    assert value("job_run_seconds_sum", queue="default") >= 0.2
    assert value("request_duration_seconds_count", operation="CreateInstance") == 1
    assert (value("backend_up", backend="local"), value("slots"), value("store_writable")) == (1, 2, 1)


def test_undelivered_indications_are_counted_until_they_arrive(server):
    with closing(Listener()) as listener:
        subscribe(server.wbem(), listener.url, "SELECT * FROM CIM_InstCreation WHERE SourceInstance ISA CIM_BatchJob")
        server.shell("true", hold=True, array="1-2")
        eventually(lambda: scrape(server)("indications_undelivered") == 2)
        assert "Undelivered indications: 2" in Visitor(server).page("/").text_content()
        listener.start()
        eventually(lambda: scrape(server)("indications_undelivered") == 0, timeout=60)


def test_a_backend_is_down_while_it_can_not_be_reached(start_server, tmp_path):
    (folder := tmp_path / "other").mkdir()
    other = forward.System(folder)
    other.start()
    try:
        server = start_server(config=other.config)
        other.create_queue(server, "away")
        job = server.reaches(server.shell("sleep 100", queue="away"), "running").id
        other.interrupt()
        try:
            server.reaches(job, "unknown")
            value = scrape(server)
            assert (value("backend_up", backend="forward"), value("backend_up", backend="local")) == (0, 1)
            assert "The backend forward can't be reached" in Visitor(server).page(f"/console/jobs/{job}").text_content()
        finally:
            other.restore()
        eventually(lambda: scrape(server)("backend_up", backend="forward"), timeout=60)
        server.client.cancel(job)
        server.finished(job)
    finally:
        other.stop()
