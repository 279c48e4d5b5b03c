"""Attaches tracing and metrics to a runtime. Unless asked for, neither listens or imports a library."""

import asyncio
import os
import sys
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, Self

from headwaiter.errors import Unavailable
from headwaiter.protocol.events import Event
from headwaiter.protocol.state import State
from headwaiter.storage import health
from headwaiter.storage.database import Database
from headwaiter.supervisor.loop import Supervisor
from headwaiter.telemetry import instruments
from headwaiter.telemetry.instruments import Reading, Sink
from headwaiter.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from headwaiter.telemetry.prometheus import Prometheus
    from headwaiter.telemetry.pushing import Pushing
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
        posts = supervisor.posts.values()
        tools = {tool.name for post in posts for tool in post.specialist.ready_tools} | {"read_context"}
        self._labels = {"headwaiter.team": team}
        self._metrics = Metrics(self._labels, tools, held)
        self._zeros = list(instruments.zeros(self._labels, tools))
        self._tracing: Tracing | None = None
        self._prometheus: Prometheus | None = None
        self._gauges: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        if _is_wanted("trace", "TRACES") and (tracing := await asyncio.to_thread(self._set_up_tracing)):
            self._tracing, self._supervisor.office.around_tool = tracing, tracing.around_tool
            self._observers.append(tracing.observe)
        if _is_wanted("metrics", "METRICS") and (pushing := await asyncio.to_thread(self._set_up_pushing)):
            self._measure_for(pushing.record)
            self._gauges = asyncio.create_task(self._keep_gauges(pushing))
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
            self._measure_for(self._prometheus.record)

    async def scrape(self, tenant: str | None) -> bytes:
        """What has happened since `count_for_prometheus`, to one tenant's runs or, with None, to all."""
        assert self._prometheus
        also = self._zeros + await self._read_gauges(tenant)
        return await asyncio.to_thread(self._prometheus.page, tenant, also)

    def _measure_for(self, sink: Sink) -> None:
        if not self._metrics.sinks:
            self._observers.append(self._metrics.observe)
        self._metrics.sinks.append(sink)

    def _set_up_prometheus(self) -> "Prometheus":
        from headwaiter.telemetry.prometheus import Prometheus

        return Prometheus()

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

    def _set_up_pushing(self) -> "Pushing | None":
        from headwaiter.telemetry.providers import meter_provider
        from headwaiter.telemetry.pushing import Pushing

        provider = meter_provider(self._team, _exporters("METRICS"))
        return Pushing(provider.get_meter("headwaiter"), self._zeros) if provider else None

    async def _read_gauges(self, tenant: str | None = None) -> list[Reading]:
        try:
            backlog = await self._database.read(partial(health.backlog, team=self._team, tenant=tenant))
        except Unavailable:  # The rest is most wanted when the database is in trouble.
            return []
        return list(instruments.gauges(self._labels, backlog))

    async def _keep_gauges(self, pushing: "Pushing") -> None:
        while True:
            pushing.gauges = await self._read_gauges()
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
