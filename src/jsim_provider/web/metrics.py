"""`/metrics`, in Prometheus's text format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

from jsim_provider import __version__
from jsim_provider.batch.job import FINISHED
from jsim_provider.cim.statistics import LATENCY_BOUNDS
from jsim_provider.engine import DURATION_BOUNDS, Histogram
from jsim_provider.providers.job_columns import SHOWN
from jsim_provider.server.compression import send_whole
from jsim_provider.server.exchange import Exchange
from jsim_provider.server.parts import Parts
from jsim_provider.server.refusals import require_method
from jsim_provider.web.health import backend_health


def _buckets(bounds: Sequence[float], counts: Sequence[int]) -> list[tuple[str, float]]:
    return list(zip([*(str(float(bound)) for bound in bounds), "+Inf"], accumulate(counts), strict=True))


def _gauges(name: str, meaning: str, label: str, values: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class Metrics(Collector):
    """Answers a scrape by anyone who can sign in. Each figure is read from the engine at that moment."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._engine = parts.services.engine

    async def __call__(self, exchange: Exchange) -> None:
        await self._parts.authenticator.caller(exchange)
        require_method(exchange, "GET", "HEAD")
        await self._engine.caught_up()
        headers = (
            (b"content-type", b"text/plain; version=0.0.4; charset=utf-8"),
            (b"x-content-type-options", b"nosniff"),
        )
        await send_whole(exchange, headers, generate_latest(self))

    def collect(self) -> Iterator[Metric]:
        """Every metric family, as prometheus_client's encoder asks for them."""
        yield from self._of_queues()
        yield from self._since_start()
        yield from self._of_server()
        yield self._of_gpus()

    def _of_gpus(self) -> Metric:
        held = GaugeMetricFamily("jsim_gpu_held", "Whether a job holds the GPU.", labels=["gpu", "owner", "job_id"])
        for use in self._engine.maintenance.gpus():
            held.add_metric([use.gpu, use.owner or "", str(use.job_id or "")], int(use.job_id is not None))
        return held

    def _of_queues(self) -> Iterator[Metric]:
        queues = {view.settings.name: view for view in self._engine.queues.all()}
        depths = {name: view.waiting for name, view in queues.items()}
        yield _gauges("jsim_queue_depth", "Unfinished jobs that are not running.", "queue", depths)
        enabled = {name: int(view.settings.enabled) for name, view in queues.items()}
        yield _gauges("jsim_queue_enabled", "Whether the queue starts jobs.", "queue", enabled)
        counts = Counter({(name, shown.state): 0 for name in queues for shown in SHOWN.values()})
        for (state, queue, _), size in self._engine.jobs.counts().items():
            counts[queue, SHOWN[state].state] += size
        jobs = GaugeMetricFamily("jsim_jobs", "Jobs that the server keeps.", labels=["queue", "state"])
        for labels, count in counts.items():
            jobs.add_metric(labels, count)
        yield jobs

    def _since_start(self) -> Iterator[Metric]:
        """Every queue has its series from the start, so that a rate sees the first job too."""
        trends, queues = self._engine.trends, [view.settings.name for view in self._engine.queues.all()]
        finished = CounterMetricFamily("jsim_jobs_finished", "Jobs that have finished.", labels=["queue", "outcome"])
        for queue in queues:
            for state in sorted(FINISHED):
                finished.add_metric([queue, SHOWN[state].state], trends.outcomes[queue, state])
        yield finished
        for name, meaning, histograms in (
            ("jsim_job_wait_seconds", "From a job's submission to its first start.", trends.waits),
            ("jsim_job_run_seconds", "How long each attempt ran, without pauses.", trends.runs),
        ):
            family = HistogramMetricFamily(name, meaning, labels=["queue"])
            for queue in queues:
                histogram = histograms.get(queue) or Histogram()
                family.add_metric([queue], _buckets(DURATION_BOUNDS, histogram.counts), histogram.total)
            yield family
        latency = HistogramMetricFamily(
            "jsim_request_duration_seconds", "How long CIM operations took to answer.", labels=["operation"]
        )
        for operation, totals in self._parts.broker.statistics.operations.items():
            seconds = totals.parsing_seconds + totals.answering_seconds
            latency.add_metric([operation], _buckets(LATENCY_BOUNDS, totals.latencies), seconds)
        yield latency

    def _of_server(self) -> Iterator[Metric]:
        maintenance = self._engine.maintenance
        resources = maintenance.resources
        health = {name: int(is_up) for name, is_up in backend_health(self._engine).items()}
        yield _gauges("jsim_backend_up", "0 while the backend can't be reached for some job.", "backend", health)
        yield _gauges("jsim_build_info", "The server's version.", "version", {__version__: 1})
        for name, meaning, value in (
            (
                "jsim_indications_undelivered",
                "Messages that wait for a listener.",
                self._engine.outbox.undelivered,
            ),
            ("jsim_slots", "Slots of this host.", resources.total[0]),
            ("jsim_slots_used", "Slots that jobs hold.", resources.total[0] - resources.free[0]),
            ("jsim_draining", "Whether the server is draining.", maintenance.draining),
            ("jsim_store_writable", "0 while changes can't be saved.", maintenance.is_writable),
            ("jsim_start_time_seconds", "When the server started, since the epoch.", maintenance.started_at),
        ):
            yield GaugeMetricFamily(name, meaning, float(value))
