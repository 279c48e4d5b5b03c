"""Readings handed to an OpenTelemetry meter, which pushes them on."""

from collections.abc import Callable, Iterable
from functools import partial

from opentelemetry.metrics import Meter, Observation

from headwaiter.telemetry.instruments import ALL, Instrument, Labels, Reading


class Pushing:
    def __init__(self, meter: Meter, zeros: list[Reading]) -> None:
        self.gauges: list[Reading] = []
        """The latest. The meter asks for them whenever it exports."""
        self._takers: dict[Instrument, Callable[[float, Labels], None]] = {}
        for each in ALL:
            name, unit, description = each.name, each.unit, each.description
            if each.type == "gauge":
                meter.create_observable_gauge(name, [partial(self._observe, each)], unit, description)
            elif each.type == "counter":
                self._takers[each] = meter.create_counter(name, unit, description).add
            else:
                self._takers[each] = meter.create_histogram(
                    name, unit, description, explicit_bucket_boundaries_advisory=each.buckets
                ).record
        self.record("", zeros)

    def record(self, tenant: str, readings: Iterable[Reading]) -> None:
        for instrument, value, labels in readings:
            self._takers[instrument](value, labels)

    def _observe(self, gauge: Instrument, options: object) -> list[Observation]:
        return [Observation(value, labels) for each, value, labels in self.gauges if each is gauge]
