"""CSV, TSV and plain lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from headwaiter.batch.files.cells import Row, is_filled
from headwaiter.batch.files.grid import HEAD_ROWS, Grid, Numbered, is_known, split_header
from headwaiter.batch.files.source import MAX_BYTES, Text
from headwaiter.errors import BadInput

DELIMITERS = "\t,;|"
ONE_COLUMN = "\x1f"  # a delimiter that no text holds
EXCEL_HINT = re.compile(r'"?sep=([^\w"\r\n])"?[\r\n]', re.IGNORECASE)
# Exports that do not quote by the standard escape with a backslash, or do not quote at all.
OTHER_QUOTING: dict[str, dict[str, Any]] = {
    "Quotation marks are escaped with backslashes.": {"escapechar": "\\"},
    "Quotation marks do not pair up, so they were read as part of the text.": {"quoting": csv.QUOTE_NONE},
}

csv.field_size_limit(MAX_BYTES)


def read_delimited(text: Text, name: str, known: Sequence[str], *, declared: bool) -> Grid:
    """`declared` says that the file's name promises a table; otherwise it may as well be a text a line."""
    head = text.head()
    hint = EXCEL_HINT.match(head)
    delimiter = hint[1] if hint else _find_delimiter(head, known, declared)
    if delimiter is None:
        grid = Grid(name)
        grid.fill(["text"], ([line.rstrip("\r\n")] for line in text.open() if line.strip()))
        return grid
    dialect = {"delimiter": delimiter, "skipinitialspace": _is_spaced(_sample(head, delimiter)[:1])}
    try:
        return _read(text, name, known, dialect, exact=False)
    except _BrokenQuoting as broken:
        for note, quoting in OTHER_QUOTING.items():
            try:
                grid = _read(text, name, known, dialect | quoting, exact=True)
            except BadInput:
                continue
            if not any(column.startswith('"') for column in grid.columns):
                grid.notes.append(note)
                return grid
        raise broken from None


class _BrokenQuoting(BadInput):
    pass


def _read(text: Text, name: str, known: Sequence[str], dialect: dict[str, Any], *, exact: bool) -> Grid:
    grid = Grid(name)
    header, rows = split_header(grid, _records(text, name, dialect), known)
    grid.fill(header, _fitting(rows, len(header), name, exact))
    return grid


def _records(text: Text, name: str, dialect: dict[str, Any]) -> Iterator[Numbered]:
    # Strict, or one stray quotation mark would silently swallow the rows after it.
    reader = csv.reader(text.open(), strict=True, **dialect)
    if EXCEL_HINT.match(text.head()):
        next(reader)
    line = reader.line_num + 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise _BrokenQuoting(
            f"{name}, line {line}: a quotation mark is unclosed or out of place. "
            'Put quotation marks around the whole cell, and write "" for one inside.'
        ) from error


def _fitting(rows: Iterable[Numbered], width: int, name: str, exact: bool) -> Iterator[Row]:
    """A row that spills over has its cells under the wrong names. One that ends early just lacks some."""
    for line, row in rows:
        width = width or len(row)
        if len(row) != width and (exact or any(map(is_filled, row[width:]))):
            raise BadInput(
                f"{name}, line {line}: {len(row)} cells in a table of {width} columns. "
                "Put quotation marks around a text that holds the separator."
            )
        yield row


def _sample(head: str, delimiter: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
    return list(islice((row for row in rows if any(map(is_filled, row))), HEAD_ROWS))


def _is_spaced(rows: Sequence[Sequence[str]]) -> bool:
    """Whether a space follows every separator, as in sentences and in tables typed by hand."""
    later = [cell for row in rows for cell in row[1:] if cell]
    return bool(later) and all(cell.startswith(" ") for cell in later)


def _find_delimiter(head: str, known: Sequence[str], declared: bool) -> str | None:
    """csv.Sniffer is misled by prose, titles and decimal commas, so each delimiter is tried on the rows."""
    lines = _sample(head, ONE_COLUMN)
    if not lines:
        return None
    fits = {delimiter: _fit(_sample(head, delimiter), known, declared) for delimiter in DELIMITERS}
    best = max(fits, key=fits.__getitem__)
    named, evenness = fits[best]
    if named:
        return best
    if is_known(lines[0][0], known):
        return ONE_COLUMN
    if evenness >= (0.6 if declared else 0.9):
        return best
    return ONE_COLUMN if declared else None


def _fit(rows: Sequence[Sequence[str]], known: Sequence[str], declared: bool) -> tuple[bool, float]:
    """Whether a header with a known name appears, and the share of rows that have the usual width."""
    if not rows:
        return False, 0
    width, count = Counter(map(len, rows)).most_common(1)[0]
    evenness = count / len(rows) if width > 1 else 0
    headers = [row for row in rows[:15] if len(row) >= max(width, 2)] if evenness >= 0.5 else []
    if declared and len(rows[0]) > 1:
        headers.append(rows[0])
        if len(rows[0]) == max(map(len, rows)) and not _is_spaced(rows):
            evenness = max(evenness, 0.6)
    named = any(is_known(cell.strip(' "'), known) for row in headers for cell in row)
    could_be_prose = (_is_spaced(rows) or len(rows) == 1) and not (declared and evenness == 1)
    return named, 0 if could_be_prose else evenness
