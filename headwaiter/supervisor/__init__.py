"""Routing, planning, dispatch, collection, the write-up and review. Start with `loop.py`."""
