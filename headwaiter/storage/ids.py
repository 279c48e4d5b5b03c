"""Ids that sort by time, and hashes for keys."""

import hashlib
import random
import time

import orjson

_random = random.SystemRandom()
_last = 0


def new_id(prefix: str) -> str:
    """Microseconds, never the same twice in one process, then 48 random bits."""
    global _last
    _last = max(_last + 1, time.time_ns() // 1000)
    return f"{prefix}_{_last:013x}{_random.getrandbits(48):012x}"


def first_id(prefix: str, seconds: float) -> str:
    """Sorts before every id made after that time, and after every id made before it."""
    return f"{prefix}_{max(0, int(seconds * 1e6)):013x}"


def digest(*parts: object) -> str:
    return hashlib.blake2b(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS), digest_size=16).hexdigest()
