"""Keeps what is remembered about each run from outliving the run's stay in this process."""

from collections.abc import Collection
from typing import Any


def forget_unheld(by_run: dict[str, Any], held: Collection[str]) -> None:
    """Call before adding a run. One that is erased, or taken by another process, has no last event here."""
    if len(by_run) >= len(held):
        for run_id in [run_id for run_id in by_run if run_id not in held]:
            del by_run[run_id]
