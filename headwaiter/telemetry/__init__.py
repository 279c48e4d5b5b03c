"""Spans and metrics, from committed events. Start at `telemetry.py`, which attaches what is asked for.

Spans: `tracing` follows the runs held here, `trail` folds a run's events into spans, and `export` hands
them to OpenTelemetry. Metrics: `metrics` turns events into readings of the `instruments`, for `prometheus`
to show or `pushing` to send.
"""
