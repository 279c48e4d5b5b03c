"""Specialists, their tools, and the loop that takes one task as far as it can go. Start with `loop.py`."""
