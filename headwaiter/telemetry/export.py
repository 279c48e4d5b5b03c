"""Hands spans to the SDK. They are built whole, since a tracer would choose their ids itself."""

from contextlib import AbstractContextManager
from datetime import datetime
from hashlib import blake2b

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Event, ReadableSpan, Tracer
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from headwaiter.protocol.events import RunStarted
from headwaiter.telemetry import attributes
from headwaiter.telemetry.trail import Span

SCOPE = InstrumentationScope("headwaiter")
_SAMPLED, _UNSAMPLED = TraceFlags(TraceFlags.SAMPLED), TraceFlags(TraceFlags.DEFAULT)
_FINE = Status(StatusCode.UNSET)


class Export:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    def is_sampled(self, started: RunStarted) -> bool:
        """The standard samplers go by the trace id and the caller's flag, so every process agrees."""
        caller = _caller(started)
        within = trace.set_span_in_context(NonRecordingSpan(caller), Context()) if caller else Context()
        name = f"invoke_workflow {started.team}"
        result = self._tracer.sampler.should_sample(within, int(started.trace_id, 16), name)
        return bool(result.decision.is_sampled())  # type: ignore[no-untyped-call]

    def inside(self, started: RunStarted, seq: int) -> AbstractContextManager[object]:
        """Make this span of the run the parent of those that the code inside starts."""
        flags = _SAMPLED if self.is_sampled(started) else _UNSAMPLED
        return trace.use_span(NonRecordingSpan(_context(started, seq, flags)))

    def send(self, started: RunStarted, spans: list[Span]) -> None:
        contexts: dict[Span, SpanContext] = {}
        for span in spans:
            assert span.end
            parent = span.parent
            above = (contexts.get(parent) or _context(started, parent.seq)) if parent else _caller(started)
            contexts[span] = _context(started, span.seq)
            error = span.attributes.get("error.type")
            self._tracer.span_processor.on_end(
                ReadableSpan(
                    span.name,
                    contexts[span],
                    above,
                    self._tracer.resource,
                    span.attributes | attributes.usage(span.spent) if span.spent else span.attributes,
                    [Event(name, given, _nanoseconds(at)) for name, at, given in span.notes],
                    kind=SpanKind.CLIENT if span.name.startswith("chat ") else SpanKind.INTERNAL,
                    status=Status(StatusCode.ERROR, error) if error else _FINE,
                    start_time=_nanoseconds(span.start),
                    # Two machines' clocks may disagree about a wait.
                    end_time=_nanoseconds(max(span.start, span.end)),
                    instrumentation_scope=SCOPE,
                )
            )


def _context(started: RunStarted, seq: int, flags: TraceFlags = _SAMPLED) -> SpanContext:
    span_id = blake2b(f"{started.run_id}:{seq}".encode(), digest_size=8).digest()
    return SpanContext(int(started.trace_id, 16), int.from_bytes(span_id), False, flags)


def _caller(started: RunStarted) -> SpanContext | None:
    if not started.traceparent:
        return None
    _, trace_id, span_id, flags = (int(part, 16) for part in started.traceparent.split("-"))
    return SpanContext(trace_id, span_id, True, TraceFlags(flags))


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000
