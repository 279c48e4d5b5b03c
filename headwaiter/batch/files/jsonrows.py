"""JSON and JSON Lines, a record at a time."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

from headwaiter.batch.files.blocks import BLOCK_ROWS, pack, unpacked
from headwaiter.batch.files.cells import Row
from headwaiter.batch.files.columns import TEXT_NAMES, listing, plain_name
from headwaiter.batch.files.grid import Grid, check_size
from headwaiter.batch.files.jsonscan import Scanner
from headwaiter.batch.files.source import Text
from headwaiter.errors import BadInput

# So many objects deep, a list may still be the table.
WRAPPER_DEPTH = 4
LOOKS_LIKE_JSON = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*"(\\.|[^"\\])*+"\s*(,|\]\s*$)')
# pandas saves a table by its columns: {"id": {"0": 7, "1": 8}, "text": {"0": "Slow", "1": "Fine"}}.
# Objects under other numbers than those from 0 are more likely things by their ids.
NUMBERED_CELLS = re.compile(r'\{\s*(?:"0"\s*:|"\d+"\s*:\s*+(?!\{))')


def read_json(text: Text, name: str) -> Grid:
    grid = Grid(name)
    places: dict[str, int] = {}

    def checked(records: Iterable[Any]) -> Iterator[dict[str, Any]]:
        for count, record in enumerate(records, 1):
            if isinstance(record, list):
                raise BadInput(f'{name} holds lists. Make each row an object, such as {{"text": "..."}}.')
            record = record if isinstance(record, dict) else {"text": record}
            for key in record:
                places.setdefault(key, len(places))
            check_size(name, count, len(places))
            yield record

    def row(record: dict[str, Any]) -> Row:
        cells: Row = [None] * len(places)
        for key, value in record.items():
            cells[places[key]] = value
        return cells

    # Records with keys of their own are slow to lay out in columns, so all are counted first.
    records = _Items(checked(_unwrapped(Scanner(text, name), grid) or Scanner(text, name).values()), name)
    grid.fill(list(places), map(row, records))
    return grid


class _Items:
    """A list that may be the whole table, so it is held as a table's rows are."""

    def __init__(self, items: Iterator[Any], name: str) -> None:
        self.count = 0
        self._blocks = []
        while block := [[item] for item in islice(items, BLOCK_ROWS)]:
            self.count += len(block)
            check_size(name, rows=self.count)
            self._blocks.append(pack(block))
        self.first = next(iter(self), None)

    def __iter__(self) -> Iterator[Any]:
        return (item for (item,) in unpacked(self._blocks, 1))


class _Column(_Items):
    """The cells of an object whose keys number the rows."""

    def __init__(self, scanner: Scanner) -> None:
        self.numbering = 0
        """The same for columns that have the same numbers in the same order."""
        super().__init__(self._cells(scanner), scanner.name)

    def _cells(self, scanner: Scanner) -> Iterator[Any]:
        for number in scanner.fields():
            self.numbering = hash((self.numbering, number))
            yield scanner.value()


def _unwrapped(scanner: Scanner, grid: Grid) -> Iterable[Any] | None:
    """The records, if one object is around them all, as APIs answer: {"count": 2, "reviews": [...]}."""
    in_list = scanner.take("[")
    if scanner.peek() != "{":
        return None
    fields: dict[str, Any] = {}
    lists: list[tuple[str, _Items]] = []
    for depth, key, value in _walk(scanner):
        if depth == 1:
            fields[key] = value
        if isinstance(value, _Items) and _could_be_records(key, value):
            lists.append((key, value))
        check_size(grid.name, columns=max(len(fields), len(lists)))
    if (in_list and not scanner.take("]")) or scanner.peek():
        return None
    if _are_columns(fields.values(), grid.name):
        return (dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True))
    # A lone record may hold lists of its own, such as tags. They have no text, and it has.
    if not lists or (_has_text(fields) and not any(_has_text(items.first) for _, items in lists)):
        return None
    if len(lists) > 1:
        raise BadInput(f"{grid.name} holds several lists: {listing(key for key, _ in lists)}. Save only one.")
    grid.notes.append(f"The rows are those under {listing([lists[0][0]])}.")
    return lists[0][1]


def _walk(scanner: Scanner, depth: int = 1) -> Iterator[tuple[int, str, Any]]:
    """The depth, key and value of each field of an object. An inner object is None, and its fields follow."""
    for key in scanner.fields():
        if scanner.peek() == "[":
            yield depth, key, _Items(scanner.items(), scanner.name)
        elif depth == 1 and scanner.sees(NUMBERED_CELLS):
            yield depth, key, _Column(scanner)
        elif scanner.peek() == "{" and depth < WRAPPER_DEPTH:
            yield depth, key, None
            yield from _walk(scanner, depth + 1)
        else:
            yield depth, key, scanner.value()


def _could_be_records(key: str, items: _Items) -> bool:
    return items.count > 0 and (isinstance(items.first, dict) or plain_name(key) in TEXT_NAMES)


def _are_columns(values: Collection[Any], name: str) -> bool:
    if len(values) > 1 and all(isinstance(value, _Column) for value in values):
        if len({column.numbering for column in values}) > 1:
            raise BadInput(f"The columns of {name} number their rows differently. Save it as a list of rows.")
        return True
    lengths = {
        value.count if isinstance(value, _Items) and not isinstance(value.first, dict) else 0
        for value in values
    }
    return len(lengths) == 1 and 0 not in lengths


def _has_text(record: Any) -> bool:
    fields = record.items() if isinstance(record, dict) else [("text", record)]
    return any(plain_name(key) in TEXT_NAMES and isinstance(value, str) for key, value in fields)
