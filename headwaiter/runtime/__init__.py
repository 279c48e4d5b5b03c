"""Holds runs, and answers callers. Start with `runtime.py`, which accepts a run.

`floor.py` decides when this process takes it up, and `holding.py` advances it and lets it go. `records.py`
reads runs and signals to them, with no team. `feeds.py` and `following.py` carry events to their watchers.
"""
