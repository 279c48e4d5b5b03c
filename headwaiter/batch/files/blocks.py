"""Rows as they are held and stored: compressed, since as Python objects they take twenty times the room."""

import zlib
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time

import orjson

from headwaiter.batch.files.cells import Row

BLOCK_ROWS = 500
# JSON has no such types, so a block lists the cells that have them.
_TIMES = (date, datetime, time)


def pack(rows: list[Row]) -> bytes:
    times = [
        (number, place, _TIMES.index(type(cell)))
        for number, row in enumerate(rows)
        if not set(_TIMES).isdisjoint(map(type, row))
        for place, cell in enumerate(row)
        if type(cell) in _TIMES
    ]
    return zlib.compress(orjson.dumps([rows, times]), 1)


def unpack(block: bytes) -> list[Row]:
    held: tuple[list[Row], list[tuple[int, int, int]]] = orjson.loads(zlib.decompress(block))
    rows, times = held
    for number, place, kind in times:
        rows[number][place] = _TIMES[kind].fromisoformat(rows[number][place])
    return rows


def unpacked(blocks: Iterable[bytes], width: int) -> Iterator[Row]:
    """Each row, with just so many cells."""
    for block in blocks:
        for row in unpack(block):
            yield row if len(row) == width else row[:width] + [None] * (width - len(row))
