"""OpenTelemetry's providers: the application's own, or else ours, as the `OTEL_*` variables describe.

Slow, and it imports the SDK, so it is used off the loop and only if `telemetry.py` sees a need.
"""

import atexit
import logging
import os
import threading
from concurrent.futures import Future, wait
from functools import cache
from importlib.metadata import entry_points
from queue import SimpleQueue
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from headwaiter.errors import BadInput, missing_extra

log = logging.getLogger("headwaiter")

PATIENCE_SECONDS = 2
"""How long a collector may hold up a runtime that closes, or a process that exits."""
QUEUE = 32_768
"""The SDK's own 2,048 spans would overflow when a hundred runs end at once."""

_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
Provider = TracerProvider | MeterProvider
_setting_up = threading.Lock()
_ours: list["Flusher"] = []


def tracer_provider(service: str, exporters: list[str]) -> TracerProvider | None:
    """Ours becomes the global one, so that the spans which tools make are exported too."""
    with _setting_up:
        if exporters and isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            ours = TracerProvider(resource=_resource(service), shutdown_on_exit=False)
            queue = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else QUEUE
            for exporter in [_exporter("traces", name) for name in exporters]:
                ours.add_span_processor(BatchSpanProcessor(exporter, queue))
            _ours.append(flusher_of(ours))
            trace.set_tracer_provider(ours)
    provider = trace.get_tracer_provider()
    return provider if isinstance(provider, TracerProvider) else None


def meter_provider(service: str, exporters: list[str]) -> MeterProvider | None:
    with _setting_up:
        if exporters and not isinstance(metrics.get_meter_provider(), MeterProvider):
            made = [_exporter("metrics", name) for name in exporters]
            readers = [e if isinstance(e, MetricReader) else PeriodicExportingMetricReader(e) for e in made]
            # A measurement is made when its event is committed, outside any span, so it has no exemplar.
            ours = MeterProvider(
                readers, _resource(service), AlwaysOffExemplarFilter(), shutdown_on_exit=False
            )
            _ours.append(flusher_of(ours))
            metrics.set_meter_provider(ours)
    provider = metrics.get_meter_provider()
    return provider if isinstance(provider, MeterProvider) else None


def _resource(service: str) -> Resource:
    named = SERVICE_NAME in OTELResourceDetector().detect().attributes
    found = Resource.create({} if named else {SERVICE_NAME: service})
    return _Resource(found.attributes, found.schema_url)


class _Resource(Resource):
    def __hash__(self) -> int:
        """The OTLP encoder hashes it for every span, and the SDK's hash writes it out as JSON first."""
        return hash(self.schema_url)


def _exporter(signal: str, name: str) -> Any:
    variable = f"OTEL_{signal.upper()}_EXPORTER"
    if name == "otlp":
        own, shared = f"OTEL_EXPORTER_OTLP_{signal.upper()}_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"
        protocol = (os.environ.get(own) or os.environ.get(shared) or "http/protobuf").strip()
        if protocol not in _OTLP:
            raise BadInput(f'The OTLP protocol "{protocol}" is not supported. Use {" or ".join(_OTLP)}.')
        name = _OTLP[protocol]
    name = "zipkin_json" if name == "zipkin" else name
    installed = entry_points(group=f"opentelemetry_{signal}_exporter")
    if name in installed.names:
        return installed[name].load()()
    if name == "zipkin_json":
        raise missing_extra("The Zipkin exporter", "zipkin")
    if name == _OTLP["grpc"]:
        raise BadInput(
            "OTLP over gRPC needs a package. Run: pip install opentelemetry-exporter-otlp-proto-grpc"
        )
    raise BadInput(f'{variable} names "{name}", which is not installed. Use otlp, console or none.')


@atexit.register
def _flush_ours() -> None:
    wait([flusher.flush() for flusher in _ours if not flusher.overdue], PATIENCE_SECONDS)


class Flusher:
    """The SDK's flush blocks for as long as a dead collector likes, so a daemon thread does it.

    There is one for each provider, started early, because Python 3.12 may refuse to start one at exit.
    """

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self.overdue = False
        """Someone has already run out of patience with the flush that is under way."""
        self._asked: SimpleQueue[Future[None]] = SimpleQueue()
        threading.Thread(target=self._serve, name="headwaiter-flush", daemon=True).start()

    def flush(self) -> Future[None]:
        flushed: Future[None] = Future()
        self._asked.put(flushed)
        return flushed

    def _serve(self) -> None:
        while True:
            flushed = self._asked.get()
            if flushed.set_running_or_notify_cancel():
                try:
                    self._provider.force_flush()
                except Exception:  # An application's own processor may raise anything.
                    log.exception("Telemetry could not be flushed.")
                self.overdue = False
                flushed.set_result(None)


flusher_of = cache(Flusher)
