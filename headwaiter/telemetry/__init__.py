"""Spans and metrics, from committed events."""
