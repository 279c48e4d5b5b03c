"""JSON and JSON Lines, a record at a time."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from headwaiter.batch.files.cells import Row
from headwaiter.batch.files.columns import TEXT_NAMES, listing, plain
from headwaiter.batch.files.grid import Grid
from headwaiter.batch.files.source import Text
from headwaiter.errors import BadInput

MAX_DEPTH = 100
CHUNK = 2**16
LOOKS_LIKE_JSON = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*"(\\.|[^"\\])*+"\s*(,|\]\s*$)')
GAP = re.compile(r"(?:[\s,]+|//[^\r\n]*[\r\n])*+")
# Left where an export cut a text in the middle of an emoji. No encoding can write one.
HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")

# orjson cannot stop at the end of a value, and would round a twenty-digit id.
DECODER = json.JSONDecoder(
    strict=False,
    parse_int=lambda digits: int(digits) if len(digits) < 20 and abs(int(digits)) < 2**63 else digits,
    parse_constant=lambda _: None,
)


def read_json(text: Text, name: str) -> Grid:
    header: Row = []
    known: set[str] = set()

    def row(record: Any) -> Row:
        if isinstance(record, list):
            raise BadInput(f'{name} holds lists. Make each row an object, such as {{"text": "..."}}.')
        record = _checked(record if isinstance(record, dict) else {"text": record}, name)
        header.extend(key for key in record if key not in known)
        known.update(record)
        return [record.get(key) for key in header]

    grid = Grid(name)
    grid.fill(header, map(row, _unwrapped(_values(text.open(newline=None), name), grid)))
    return grid


def _unwrapped(values: Iterator[Any], grid: Grid) -> Iterator[Any]:
    """APIs answer with one object around their records: {"count": 2, "reviews": [...]}."""
    first = list(islice(values, 2))
    if len(first) != 1 or not isinstance(first[0], dict):
        return chain(first, values)
    whole = first[0]
    if records := _from_columns(whole):
        return records
    lists = _record_lists(whole)
    # A lone record may hold lists of its own, such as tags. They have no text, and it has.
    if not lists or (_has_text(whole) and not any(_has_text(items[0]) for _, items in lists)):
        return iter(first)
    if len(lists) > 1:
        raise BadInput(f"{grid.name} holds several lists: {listing(key for key, _ in lists)}. Save only one.")
    grid.notes.append(f"The rows are those under {listing([lists[0][0]])}.")
    return iter(lists[0][1])


def _has_text(record: Any) -> bool:
    fields = record.items() if isinstance(record, dict) else [("text", record)]
    return any(plain(key) in TEXT_NAMES and isinstance(value, str) for key, value in fields)


def _from_columns(whole: dict[str, Any]) -> Iterator[dict[str, Any]] | None:
    """pandas saves a table by its columns: {"id": {"0": 7, "1": 8}, "text": {"0": "Slow", "1": "Fine"}}."""
    columns = [
        list(cells.values()) if isinstance(cells, dict) and all(map(str.isdecimal, cells)) else cells
        for cells in whole.values()
    ]
    if not all(isinstance(cells, list) and cells and not isinstance(cells[0], dict) for cells in columns):
        return None
    if len({len(cells) for cells in columns}) != 1:
        return None
    return (dict(zip(whole, row, strict=True)) for row in zip(*columns, strict=True))


def _record_lists(wrapper: dict[str, Any], depth: int = 3) -> list[tuple[str, list[Any]]]:
    found = []
    for key, value in wrapper.items():
        if isinstance(value, dict) and depth:
            found += _record_lists(value, depth - 1)
        elif isinstance(value, list) and value and (isinstance(value[0], dict) or plain(key) in TEXT_NAMES):
            found.append((key, value))
    return found


def _checked(value: Any, name: str, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise _too_deep(name)
    match value:
        case str() if not value.isascii():
            return HALF_CHARACTER.sub("\ufffd", value)
        case dict():
            return {_checked(key, name): _checked(item, name, depth + 1) for key, item in value.items()}
        case list():
            return [_checked(item, name, depth + 1) for item in value]
    return value


def _too_deep(name: str) -> BadInput:
    return BadInput(f"{name} is nested over {MAX_DEPTH} levels deep. Flatten its records.")


def _values(stream: IO[str], name: str) -> Iterator[Any]:
    """The items of a top-level array, or else the top-level values."""
    scanner = _Scanner(stream, name)
    in_array = scanner.take("[")
    while scanner.peek() not in ("", "]"):
        yield scanner.value()
    if in_array and not scanner.take("]"):
        raise scanner.error("the file ends before its list does")
    if scanner.peek():
        raise scanner.error("there is more after the end of the list")


class _Scanner:
    """A window on a stream of JSON, which grows until the next value fits in."""

    def __init__(self, stream: IO[str], name: str) -> None:
        self.stream, self.name = stream, name
        self.window, self.at, self.lines_behind = "", 0, 0

    def _read_more(self) -> bool:
        if more := self.stream.read(max(CHUNK, 3 * (len(self.window) - self.at))):
            self.lines_behind += self.window.count("\n", 0, self.at)
            self.window, self.at = self.window[self.at :] + more, 0
        return bool(more)

    def peek(self) -> str:
        while True:
            if gap := GAP.match(self.window, self.at):
                self.at = gap.end()
            if self.at < len(self.window) or not self._read_more():
                return self.window[self.at : self.at + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self.at += found
        return found

    def value(self) -> Any:
        while True:
            try:
                value, end = DECODER.raw_decode(self.window, self.at)
            except RecursionError:
                raise _too_deep(self.name) from None
            except json.JSONDecodeError as error:
                if not self._read_more():
                    self.at = error.pos
                    raise self.error(error.msg.removesuffix(" at").lower()) from error
            else:
                # A number at the window's edge may go on beyond it.
                if end + 2 < len(self.window) or not self._read_more():
                    self.at = end
                    return value

    def error(self, problem: str) -> BadInput:
        line = self.lines_behind + self.window.count("\n", 0, self.at) + 1
        return BadInput(
            f"{self.name}, line {line}: not valid JSON ({problem}). Correct it, or export it again."
        )
