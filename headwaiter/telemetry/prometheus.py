"""The instruments' values as a page for Prometheus. They are kept by tenant, so that each sees its own."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from opentelemetry.metrics import Meter, NoOpHistogram, NoOpMeter
from prometheus_client import Metric, generate_latest
from prometheus_client.utils import floatToGoString

from headwaiter.protocol.events import Event
from headwaiter.protocol.state import State
from headwaiter.storage.health import Backlog
from headwaiter.telemetry.metrics import Metrics

Labels = tuple[tuple[str, str], ...]
Samples = Iterator[tuple[str, Labels, float]]
"""What each adds to its family's name, its labels and its value."""


class _Family(NamedTuple):
    name: str
    description: str
    type: str


class _Histogram(NoOpHistogram):
    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = [*bounds, float("inf")]
        self._counts: defaultdict[Labels, list[int]] = defaultdict(lambda: [0] * len(self._bounds))
        self._sums: defaultdict[Labels, float] = defaultdict(float)

    def record(self, amount: float, attributes: Any = None, context: object = None) -> None:
        labels = tuple(attributes.items())
        self._counts[labels][bisect_left(self._bounds, amount)] += 1
        self._sums[labels] += amount

    def samples(self) -> Samples:
        for labels, total in list(self._sums.items()):
            counts = list(accumulate(self._counts[labels]))
            for bound, count in zip(self._bounds, counts, strict=True):
                yield "_bucket", (*labels, ("le", floatToGoString(bound))), count  # type: ignore[no-untyped-call]
            yield "_count", labels, counts[-1]
            yield "_sum", labels, total


class _Tally(NoOpMeter):
    """One tenant's meter, with the three kinds of instrument that `Metrics` uses."""

    def __init__(self) -> None:
        super().__init__("headwaiter")
        self.families: dict[_Family, Callable[[], Samples]] = {}

    def create_histogram(self, name: str, unit: str = "", description: str = "", **advice: Any) -> _Histogram:
        histogram = _Histogram(advice["explicit_bucket_boundaries_advisory"])
        self.families[_family(name, unit, description, "histogram")] = histogram.samples
        return histogram

    def create_observable_counter(
        self, name: str, callbacks: Any = (), unit: str = "", description: str = "", **_: Any
    ) -> Any:
        self.families[_family(name, unit, description, "counter")] = lambda: _observed(callbacks, "_total")

    def create_observable_gauge(
        self, name: str, callbacks: Any = (), unit: str = "", description: str = "", **_: Any
    ) -> Any:
        self.families[_family(name, unit, description, "gauge")] = lambda: _observed(callbacks, "")


def _family(name: str, unit: str, description: str, type: str) -> _Family:
    return _Family(name.replace(".", "_") + ("_seconds" if unit == "s" else ""), description, type)


def _observed(callbacks: Any, suffix: str) -> Samples:
    return ((suffix, tuple(seen.attributes.items()), seen.value) for read in callbacks for seen in read(None))


class Prometheus:
    def __init__(self, instruments: Callable[[Meter], Metrics]) -> None:
        self._instruments = instruments
        self._tenants: dict[str | None, tuple[Metrics, _Tally]] = {}

    def observe(self, state: State, events: list[Event]) -> None:
        self._of(state.started.tenant)[0].observe(state, events)

    def show(self, tenant: str | None, backlog: Backlog) -> None:
        self._of(tenant)[0].show(backlog)

    def page(self, tenant: str | None) -> bytes:
        """None is all tenants together."""
        own = self._of(tenant)[1]
        tallies = [own] if tenant else [tally for _, tally in list(self._tenants.values())]
        # A gauge was read from the database for this very page, so it is not a sum.
        return generate_latest(
            _Page(_summed(family, [own] if family.type == "gauge" else tallies) for family in own.families)
        )

    def _of(self, tenant: str | None) -> tuple[Metrics, _Tally]:
        if tenant not in self._tenants:
            tally = _Tally()
            self._tenants.setdefault(tenant, (self._instruments(tally), tally))
        return self._tenants[tenant]


class _Page(list[Metric]):
    def collect(self) -> Iterable[Metric]:
        return self


def _summed(family: _Family, tallies: list[_Tally]) -> Metric:
    sums: defaultdict[tuple[str, Labels], float] = defaultdict(float)
    for tally in tallies:
        for suffix, labels, value in tally.families[family]():
            sums[suffix, labels] += value
    metric = Metric(*family)
    for (suffix, labels), value in sums.items():
        metric.add_sample(
            family.name + suffix, {name.replace(".", "_"): text for name, text in labels}, value
        )
    return metric
