"""Readings summed into a page for Prometheus. They are kept by tenant, so that each sees its own."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

from prometheus_client import Metric, generate_latest
from prometheus_client.utils import floatToGoString

from headwaiter.telemetry.instruments import ALL, Instrument, Reading

Series = dict[tuple[Instrument, tuple[tuple[str, str], ...]], list[float]]
"""By instrument and labels: the count in each bucket, the count past the last, and the sum."""


class Prometheus:
    def __init__(self) -> None:
        self._tenants: dict[str, Series] = {}

    def record(self, tenant: str, readings: list[Reading]) -> None:
        _add(self._tenants.setdefault(tenant, {}), readings)

    def page(self, tenant: str | None, also: Iterable[Reading]) -> bytes:
        """None is all tenants together. It may run in a thread while `record` goes on."""
        shown: Series = {}
        _add(shown, also)
        for series in [self._tenants.get(tenant, {})] if tenant else list(self._tenants.values()):
            for key, cells in series.copy().items():
                shown[key] = [a + b for a, b in zip(cells, shown.get(key) or [0] * len(cells), strict=True)]
        families = {each: Metric(_name(each), each.description, each.type) for each in ALL}
        for (instrument, labels), cells in shown.items():
            named = {name.replace(".", "_"): text for name, text in labels}
            _show(families[instrument], instrument, named, cells)
        return generate_latest(_Page(families.values()))


def _add(series: Series, readings: Iterable[Reading]) -> None:
    for instrument, value, labels in readings:
        key = instrument, tuple(labels.items())
        cells = series.get(key) or series.setdefault(key, [0] * (len(instrument.buckets) + 2))
        cells[bisect_left(instrument.buckets, value)] += 1
        cells[-1] += value


def _name(instrument: Instrument) -> str:
    return instrument.name.replace(".", "_") + ("_seconds" if instrument.unit == "s" else "")


def _show(family: Metric, instrument: Instrument, labels: dict[str, str], cells: list[float]) -> None:
    *counts, total = cells
    if instrument.type == "histogram":
        for bound, count in zip([*instrument.buckets, float("inf")], accumulate(counts), strict=True):
            le = floatToGoString(bound)  # type: ignore[no-untyped-call]
            family.add_sample(f"{family.name}_bucket", labels | {"le": le}, count)
        family.add_sample(f"{family.name}_count", labels, sum(counts))
    suffix = {"histogram": "_sum", "counter": "_total", "gauge": ""}[instrument.type]
    family.add_sample(family.name + suffix, labels, total)


class _Page(list[Metric]):
    def collect(self) -> Iterable[Metric]:
        return self
