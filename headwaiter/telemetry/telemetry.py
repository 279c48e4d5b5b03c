"""Attaches tracing and metrics to a runtime. If nothing asks for them, it attaches and imports nothing."""

import asyncio
import os
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Self

from headwaiter.errors import Unavailable
from headwaiter.protocol.events import Event
from headwaiter.protocol.state import State
from headwaiter.storage import health
from headwaiter.storage.database import Database
from headwaiter.supervisor.loop import Supervisor

if TYPE_CHECKING:
    from opentelemetry.metrics import Meter

    from headwaiter.telemetry.metrics import Metrics
    from headwaiter.telemetry.prometheus import Prometheus
    from headwaiter.telemetry.tracing import Tracing

GAUGE_SECONDS = 15


class Telemetry:
    """`observers` hear each commit, and `held` has the ids of the runs that this process holds."""

    def __init__(
        self,
        team: str,
        supervisor: Supervisor,
        database: Database,
        observers: list[Callable[[State, list[Event]], None]],
        held: Collection[str],
    ) -> None:
        self._team, self._supervisor, self._database = team, supervisor, database
        self._observers, self._held = observers, held
        self._tracing: Tracing | None = None
        self._prometheus: Prometheus | None = None
        self._gauges: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        if _is_wanted("trace", "TRACES") and (tracing := await asyncio.to_thread(self._set_up_tracing)):
            self._tracing, self._supervisor.office.around_tool = tracing, tracing.around_tool
            self._observers.append(tracing.observe)
        if _is_wanted("metrics", "METRICS") and (metrics := await asyncio.to_thread(self._set_up_metrics)):
            self._observers.append(metrics.observe)
            self._gauges = asyncio.create_task(self._keep_gauges(metrics))
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._gauges:
            self._gauges.cancel()
            await asyncio.wait([self._gauges])
        if self._tracing:
            await self._tracing.close()

    def traceparent(self) -> str | None:
        """That of the span which the calling code is in."""
        return self._tracing.traceparent() if self._tracing else None

    async def count_for_prometheus(self) -> None:
        if not self._prometheus:
            self._prometheus = await asyncio.to_thread(self._set_up_prometheus)
            self._observers.append(self._prometheus.observe)

    async def scrape(self, tenant: str | None) -> bytes:
        """What has happened since `count_for_prometheus`, to one tenant's runs or, with None, to all."""
        assert self._prometheus
        await self._read_gauges(partial(self._prometheus.show, tenant), tenant)
        return await asyncio.to_thread(self._prometheus.page, tenant)

    def _set_up_prometheus(self) -> "Prometheus":
        from headwaiter.telemetry.prometheus import Prometheus

        return Prometheus(self._metrics)

    def _set_up_tracing(self) -> "Tracing | None":
        from opentelemetry.sdk.trace import Tracer

        from headwaiter.telemetry.providers import flusher_of, tracer_provider
        from headwaiter.telemetry.tracing import Tracing

        provider = tracer_provider(self._team, _exporters("TRACES"))
        if not provider or not isinstance(tracer := provider.get_tracer("headwaiter"), Tracer):
            return None
        return Tracing(
            tracer, flusher_of(provider), self._database, self._held, self._supervisor.office.redact
        )

    def _set_up_metrics(self) -> "Metrics | None":
        from headwaiter.telemetry.providers import meter_provider

        provider = meter_provider(self._team, _exporters("METRICS"))
        return self._metrics(provider.get_meter("headwaiter")) if provider else None

    def _metrics(self, meter: "Meter") -> "Metrics":
        from headwaiter.telemetry.metrics import Metrics

        posts = self._supervisor.posts.values()
        tools = {tool.name for post in posts for tool in post.specialist.ready_tools} | {"read_context"}
        return Metrics(meter, self._team, tools, self._held)

    async def _read_gauges(self, show: Callable[[health.Backlog], None], tenant: str | None = None) -> None:
        with suppress(Unavailable):  # The rest is most wanted when the database is in trouble.
            show(await self._database.read(partial(health.backlog, team=self._team, tenant=tenant)))

    async def _keep_gauges(self, metrics: "Metrics") -> None:
        while True:
            await self._read_gauges(metrics.show)
            await asyncio.sleep(GAUGE_SECONDS)


def _is_wanted(module: str, signal: str) -> bool:
    """An application that has a provider of its own has imported the SDK."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return False
    return bool(_exporters(signal)) or f"opentelemetry.sdk.{module}" in sys.modules


def _exporters(signal: str) -> list[str]:
    """An OTLP endpoint turns its signal on. The shared one is often Jaeger's, which takes no metrics."""
    variables = [f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT"]
    variables += ["OTEL_EXPORTER_OTLP_ENDPOINT"] if signal == "TRACES" else []
    named = os.environ.get(f"OTEL_{signal}_EXPORTER") or ("otlp" if any(map(os.getenv, variables)) else "")
    return [name for name in named.lower().replace(",", " ").split() if name != "none"]
