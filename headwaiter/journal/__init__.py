"""The handle on one held run: record, commit, reserve. Start with `journal.py`."""

import asyncio

from headwaiter.protocol.codec import decode_event
from headwaiter.protocol.fold import fold
from headwaiter.protocol.state import State

LONG_JOURNAL = 500


async def restore(bodies: list[bytes]) -> State:
    """The state that stored events lead to. A long journal is folded off the loop."""
    events = map(decode_event, bodies)
    return fold(events) if len(bodies) < LONG_JOURNAL else await asyncio.to_thread(fold, events)
