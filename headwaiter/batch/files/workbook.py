"""XLSX workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import IO, Any
from xml.etree.ElementTree import ParseError

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from headwaiter.batch.files.columns import find_column, listing
from headwaiter.batch.files.grid import Grid, Numbered, is_known, split_header
from headwaiter.batch.files.padding import pad, padded_cells
from headwaiter.errors import BadInput

MAX_UNPACKED_BYTES = 2**30
MAX_CELLS = 50_000_000
# Past so many cells, at least one in a hundred must be filled.
MAX_SPARSE_CELLS = 2_000_000
FILLED_CELL = re.compile(rb"""[<:]c\s[^<>]*?\br=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]*+(?<!/)>""")


def read_workbook(data: bytes, name: str, known: Sequence[str], sheet: str | None) -> Grid:
    try:
        _check_size(data, name)
        with (
            CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook,
            zipfile.ZipFile(io.BytesIO(data)) as archive,
        ):
            grid = Grid(name)
            chosen = sheet if sheet is not None else _choose_sheet(workbook, grid, known)
            title = find_column(workbook.sheet_names, chosen)
            if title is None:
                raise BadInput(f'{name} has no sheet "{sheet}". It has {listing(workbook.sheet_names)}.')
            shown = _as_shown(_open(workbook, title), padded_cells(archive, title))
            header, rows = split_header(grid, shown, known)
            grid.fill(header, (row for _, row in rows))
            return grid
    # zipfile raises RuntimeError for a password and for compression that it does not know.
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ParseError) as error:
        raise BadInput(
            f"{name} is damaged or not a workbook ({error}). Save it again as XLSX or CSV."
        ) from error


def _open(workbook: CalamineWorkbook, title: str) -> CalamineSheet:
    return workbook.get_sheet_by_name(title, load_merged_cells=False)


def _choose_sheet(workbook: CalamineWorkbook, grid: Grid, known: Sequence[str]) -> str:
    """The only visible sheet with anything on it, or else the only one with a column that we expect."""
    titles = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(titles) == 1:
        return titles[0]
    filled, named = [], []
    for title in titles:
        header, rows = split_header(Grid(title), _rows(_open(workbook, title)), known)
        if next(rows, None):
            filled.append(title)
            named += [title] if any(is_known(cell, known) for cell in header) else []
    if not filled:
        raise BadInput(f"{grid.name} has no rows on any visible sheet. Check the export.")
    if len(named or filled) > 1:
        raise BadInput(f"{grid.name} has several sheets. Name one with --sheet: {listing(filled)}.")
    if len(filled) > 1:
        grid.notes.append(f"Of the sheets {listing(filled)}, only {listing(named)} was read.")
    return (named or filled)[0]


def _rows(sheet: CalamineSheet) -> Iterator[Numbered]:
    if sheet.start is not None:
        for number, row in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
            yield number, list(map(_cell, row))


def _as_shown(sheet: CalamineSheet, padded: Iterator[tuple[int, bytes, str]]) -> Iterator[Numbered]:
    cell = next(padded, None)
    for number, row in _rows(sheet):
        while cell and cell[0] <= number:
            # Rows are counted from the sheet's top, but columns from the first that has anything in it.
            column = _column_number(cell[1]) - 1 - (sheet.start or (0, 0))[1]
            if cell[0] == number and 0 <= column < len(row) and type(row[column]) is int:
                row[column] = pad(row[column], cell[2])
            cell = next(padded, None)
        yield number, row


def _cell(value: Any) -> Any:
    match value:
        case float() if value.is_integer() and abs(value) < 2**53:
            return int(value)  # a workbook has only floats, and id 7 must not come out as 7.0
        case CellError():
            return value.value
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return value


def _check_size(data: bytes, name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(part.lower().endswith("workbook.xml") for part in archive.namelist()):
            raise BadInput(f"{name} is not an XLSX workbook. Unpack it, or save it as XLSX or CSV.")
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise BadInput(
                f"{name} unpacks to over {MAX_UNPACKED_BYTES // 2**20:,} MB. "
                "Delete the sheets and columns that you do not need, or split it into smaller files."
            )
        for part in archive.infolist():
            with archive.open(part) as xml:
                _check_extent(xml, name)


def _check_extent(xml: IO[bytes], name: str) -> None:
    """calamine lays out the whole rectangle, so one stray cell far away would take all memory."""
    width = height = filled = 0
    rest = b""
    while width * height <= MAX_CELLS and (chunk := xml.read(2**18)):
        whole, end, rest = (rest[-1000:] + chunk).rpartition(b">")
        if cells := FILLED_CELL.findall(whole + end):
            letters, numbers = zip(*cells, strict=True)
            width = max(width, *map(_column_number, set(letters)))
            height = max(height, *map(int, set(numbers)))
            filled += len(cells)
    if width * height > min(MAX_CELLS, max(MAX_SPARSE_CELLS, 100 * filled)):
        raise BadInput(
            f"{name} has a sheet that spans {height:,} rows by {width:,} columns; the limit is {MAX_CELLS:,} "
            f"cells, or {MAX_SPARSE_CELLS:,} if nearly all are blank. "
            "Delete stray cells outside the table, or save it as CSV."
        )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters.upper())))
