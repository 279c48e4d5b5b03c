"""Rows under a header, whatever file they came from."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from headwaiter.batch.files.blocks import BLOCK_ROWS, pack, unpacked
from headwaiter.batch.files.cells import NUMBER, Row, as_text, is_filled
from headwaiter.batch.files.columns import TEXT_NAMES, mentions, plain_name, unique
from headwaiter.batch.files.dates import read_day
from headwaiter.errors import BadInput

MAX_ROWS = 1_000_000
MAX_COLUMNS = 5_000
# More than the largest CSV can fill. JSON whose records each have other keys would make far more.
MAX_CELLS = 100_000_000
SAMPLE_CELLS = 200
HEAD_ROWS = 60

Numbered = tuple[int, Row]  # with its line or row number in the file


class Grid:
    """A table while it is read, with a sample of each column by which to tell what it holds."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.columns: tuple[str, ...] = ()
        self.samples: dict[str, list[Any]] = {}
        self.notes: list[str] = []
        self.count = 0
        self.from_spreadsheet = False
        self.blocks: list[bytes] = []

    def fill(self, header: Row, rows: Iterable[Row]) -> None:
        rows = iter(rows)
        samples: list[list[Any]] = []
        while block := list(islice(rows, BLOCK_ROWS)):
            self.count += len(block)
            width = max(len(header), *map(len, block))
            check_size(self.name, self.count, width)
            samples += [[] for _ in range(width - len(samples))]
            for sample, cells in zip(samples, zip_longest(*block), strict=False):
                if len(sample) < SAMPLE_CELLS and cells.count(None) < len(cells):
                    filled = (cell for cell in cells if cell is not None and is_filled(cell))
                    sample += islice(filled, SAMPLE_CELLS - len(sample))
            self.blocks.append(pack(block))
        names = [as_text(cell).strip() for cell in header] + [""] * (len(samples) - len(header))
        while samples and not names[-1] and not samples[-1]:
            del names[-1], samples[-1]
        self.columns = unique(name or f"column_{number}" for number, name in enumerate(names, 1))
        self.samples = dict(zip(self.columns, samples, strict=False))

    def rows(self) -> Iterator[Row]:
        return unpacked(self.blocks, len(self.columns))


def check_size(name: str, rows: int = 0, columns: int = 0) -> None:
    if rows > MAX_ROWS:
        raise BadInput(f"{name} is over the limit of {MAX_ROWS:,} rows. Split it into smaller files.")
    if columns > MAX_COLUMNS:
        raise BadInput(f"{name} is over the limit of {MAX_COLUMNS:,} columns. Leave some out.")
    if rows * columns > MAX_CELLS:
        raise BadInput(
            f"{name} is over the limit of {MAX_CELLS:,} cells. Leave some columns out, or split it."
        )


def is_known(cell: Any, known: Sequence[str]) -> bool:
    """Whether this cell is a column name that we expect."""
    return isinstance(cell, str) and len(cell) < 500 and plain_name(cell) in known


def split_header(
    grid: Grid, rows: Iterable[Numbered], known: Sequence[str]
) -> tuple[Row, Iterator[Numbered]]:
    """The header, empty if there is none, and the rows under it. Titles and blank rows are left out."""
    # A lone "" is how a table of one column writes an empty cell.
    rows = (numbered for numbered in rows if any(map(is_filled, numbered[1])) or numbered[1] == [""])
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        return [], rows
    start = _table_start(head, known)
    if start:
        grid.notes.append(f"The table starts on line {head[start][0]}; what stands above it was left out.")
    first, below = head[start][1], [row for _, row in head[start + 1 :]]
    if _names_columns(first, below, known):
        return first, chain(head[start + 1 :], rows)
    grid.notes.append("The first row does not look like a header, so it was read as data.")
    return [], chain(head[start:], rows)


def _table_start(head: Sequence[Numbered], known: Sequence[str]) -> int:
    """The table starts no later than the first full row, unless a gap and a known name start it afresh."""
    filled = [sum(map(is_filled, row)) for _, row in head]
    usual = sorted(filled)[len(filled) * 3 // 4]
    first_full = next(index for index, count in enumerate(filled) if count >= usual)

    def named(index: int) -> bool:
        return filled[index] > usual / 2 and any(is_known(cell, known) for cell in head[index][1])

    def rank(index: int) -> tuple[bool, bool, int]:
        return (
            named(index),
            filled[index] > usual / 2 and not any(map(_is_value, head[index][1])),
            filled[index],
        )

    def afresh(index: int) -> bool:
        after_gap = head[index][0] > head[index - 1][0] + 1
        return after_gap and named(index) and not named(0) and max(filled[:index]) <= 2

    later = filter(afresh, range(first_full + 1, min(len(head), 15)))
    return max([*range(first_full + 1), *later], key=rank)


def _names_columns(first: Row, below: Sequence[Row], known: Sequence[str]) -> bool:
    names = [as_text(cell).strip() for cell in first if is_filled(cell)]
    if any(is_known(name, known) for name in names):
        return True
    if len(names) == 1:
        # In doubt, label a heading rather than lose a comment.
        return mentions(names[0], TEXT_NAMES) and len(names[0].split()) <= 2
    comes_again = any(
        is_filled(a) and a == b for row in below if row != first for a, b in zip(first, row, strict=False)
    )
    return not comes_again and not any(map(_is_value, first))


def _is_value(cell: Any) -> bool:
    return bool(NUMBER.fullmatch(as_text(cell))) or any(read_day(cell))
