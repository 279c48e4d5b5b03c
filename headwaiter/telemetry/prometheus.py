"""The instruments' values as a page for Prometheus."""

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from prometheus_client import CollectorRegistry, generate_latest

from headwaiter.telemetry.providers import new_meter_provider


class Prometheus:
    def __init__(self, service: str) -> None:
        # A registry of its own, so that two servers in one process keep their figures apart.
        self._registry = CollectorRegistry()
        reader = PrometheusMetricReader(scope_info_enabled=False, registry=self._registry)
        self.meter = new_meter_provider(service, [reader]).get_meter("headwaiter")

    def page(self) -> bytes:
        return generate_latest(self._registry)
