"""Serve the latest `status` to Prometheus."""

import logging
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from eccrine.core.errors import InputError
from eccrine.stream.messages import Message, Status

log = logging.getLogger(__name__)


class MetricsExporter(Collector):
    """Listens on loopback. No metric names a wearer, since any local program can read them."""

    def __init__(self, port: int) -> None:
        self._status: Status | None = None
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        try:
            self._server, _ = start_http_server(port, "127.0.0.1", registry)
        except OSError as error:
            cause = f"cannot serve metrics on port {port} ({error.strerror})"
            raise InputError(f"{cause}; choose another `metrics`") from error
        log.info("metrics are at http://127.0.0.1:%d/metrics", self._server.server_port)

    def add(self, message: Message) -> None:
        """Store `message` if it is a `status`."""
        if isinstance(message, Status):
            self._status = message

    def collect(self) -> Iterator[Metric]:
        """Yield the current metrics. prometheus_client calls it for stream scrape."""
        if (status := self._status) is None:
            return
        faulty_streams = [
            stream for stream in status.streams if stream.problem or stream.silent or stream.remarks
        ]
        for name, description, value in (
            ("uptime_seconds", "As of the last heartbeat", status.elapsed_s),
            ("wearers", "With an open stream", len({stream.wearer for stream in status.streams})),
            ("streams", "Signals that are open", len(status.streams)),
            ("troubled_streams", "Silent, unusable or with a warning", len(faulty_streams)),
            ("recording", "1 while a recording is open", status.is_recording),
            ("recording_failing", "1 while it cannot be written", bool(status.recording_problem)),
            ("state_seconds", "Median time to compute a state", (status.state_ms or 0) / 1000),
            ("phi_seconds", "Median time to compute phi", (status.phi_ms or 0) / 1000),
        ):
            yield GaugeMetricFamily(f"eccrine_{name}", description, value)
        for name, description, count in (
            ("phi_dropped", "Under overload", status.phi_dropped),
            ("hops_shed", "Under overload", status.hops_shed),
            ("errors", "Failures that the daemon has logged", status.errors),
        ):
            yield CounterMetricFamily(f"eccrine_{name}", description, count)

    def close(self) -> None:
        """Stop the HTTP server."""
        self._server.shutdown()
        self._server.server_close()
