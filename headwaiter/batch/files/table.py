"""A file of any supported kind as a table with a text column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from headwaiter.batch.files.blocks import unpacked
from headwaiter.batch.files.cells import Row, tidy
from headwaiter.batch.files.columns import TEXT_NAMES, pick_date_column, pick_text_column, plain_name
from headwaiter.batch.files.dates import Readings, read_day
from headwaiter.batch.files.delimited import read_delimited
from headwaiter.batch.files.grid import Grid
from headwaiter.batch.files.jsonrows import LOOKS_LIKE_JSON, read_json
from headwaiter.batch.files.shapes import ADDED_COLUMNS
from headwaiter.batch.files.source import decode, within_limit
from headwaiter.batch.files.workbook import read_workbook
from headwaiter.errors import BadInput

ZIP = b"PK\x03\x04"
OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old XLS workbook, or one with a password",
    b"\x1f\x8b": "compressed with gzip",
    b"%PDF": "a PDF",
    b"PAR1": "a Parquet file",
    b"{\\rtf": "rich text",
}


@dataclass(frozen=True, slots=True)
class Table:
    """Rows that can be gone through again and again, from any thread. A job stores it as it is."""

    name: str
    count: int
    columns: tuple[str, ...]
    text_column: str
    date_column: str | None
    from_spreadsheet: bool
    notes: tuple[str, ...]
    """Sentences for the user on how the file was read."""
    blocks: tuple[bytes, ...] = field(repr=False)

    def __len__(self) -> int:
        return self.count

    def rows(self) -> Iterator[Row]:
        """Every row as it was read, with one cell a column."""
        return unpacked(self.blocks, len(self.columns))

    def text(self, row: Row) -> str:
        """Stripped, and "" where the row has none."""
        return tidy(row[self.columns.index(self.text_column)])

    def texts(self) -> Iterator[str]:
        return map(self.text, self.rows())

    def days(self) -> Iterator[Readings]:
        """What every row's date could mean; no day at all without a date column."""
        if self.date_column is None:
            return (Readings() for _ in range(len(self)))
        index = self.columns.index(self.date_column)
        return (read_day(row[index], numbers=True) for row in self.rows())


def read_table(data: bytes, name: str, *, column: str | None = None, sheet: str | None = None) -> Table:
    """`name` is for messages, and its extension is a hint at the format."""
    grid = read_grid(data, name, (*TEXT_NAMES, plain_name(column)) if column else TEXT_NAMES, sheet)
    added = ADDED_COLUMNS if column is None and is_output(grid) else ()
    text_column = pick_text_column(
        {key: cells for key, cells in grid.samples.items() if key not in added}, name, column
    )
    if not grid.samples[text_column]:
        raise BadInput(f'The column "{text_column}" of {name} is empty. Name another with --column.')
    table = Table(
        name=name,
        count=grid.count,
        columns=grid.columns,
        text_column=text_column,
        date_column=pick_date_column(grid.samples),
        from_spreadsheet=grid.from_spreadsheet,
        notes=tuple(grid.notes),
        blocks=tuple(grid.blocks),
    )
    if blank := sum(not text for text in table.texts()):
        return replace(table, notes=(*table.notes, f'Rows with nothing in "{text_column}": {blank:,}.'))
    return table


def is_output(grid: Grid) -> bool:
    """Whether a job wrote this table. A person may since have deleted some of its columns."""
    return {"label", "source", "needs_review"} < set(grid.columns)


def read_grid(data: bytes, name: str, known: Sequence[str], sheet: str | None = None) -> Grid:
    """`known` are the column names that would mark a row as the header."""
    within_limit(data, name)
    for signature, kind in OTHER_FORMATS.items():
        if data.startswith(signature):
            raise BadInput(f"{name} is {kind}. Save it as CSV, or as XLSX with no password.")
    if data.startswith(ZIP):
        grid = read_workbook(data, name, known, sheet)
        grid.from_spreadsheet = True
    elif sheet is not None:
        raise BadInput(f"{name} is not a workbook, so it has no sheets. Leave out --sheet.")
    else:
        grid = _read_text(data, name, known)
    if not grid.count or not grid.columns:
        raise BadInput(f"{name} has no rows. Check the export.")
    return grid


def _read_text(data: bytes, name: str, known: Sequence[str]) -> Grid:
    text = decode(data, name)
    suffix = PurePath(name).suffix.lower()
    declared = suffix in (".csv", ".tsv", ".tab")
    if suffix in (".xlsx", ".xls") and text.head().lstrip().startswith("<"):
        raise BadInput(f"{name} is a web page or XML under a workbook's name. Open it and save it as XLSX.")
    if suffix in (".json", ".jsonl", ".ndjson") or LOOKS_LIKE_JSON.match(text.head()):
        grid = read_json(text, name)
    else:
        grid = read_delimited(text, name, known, declared=declared)
    grid.from_spreadsheet = text.encoding not in ("utf-8", "ascii")
    if not text.encoding.startswith(("utf", "ascii")):
        grid.notes.append(
            f"The file is not UTF-8 and was read as {text.encoding}. If letters look wrong, save it as UTF-8."
        )
    return grid
