"""The input's rows with their verdicts, as CSV, TSV, XLSX or JSON Lines."""

import csv
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

import orjson

from headwaiter.batch.destinations import File, format_of, replacing
from headwaiter.batch.files.cells import Row, as_text, defuse
from headwaiter.batch.files.columns import unique
from headwaiter.batch.files.shapes import ADDED_COLUMNS, Verdict
from headwaiter.batch.files.table import Table
from headwaiter.errors import BadInput

XLSX_CELL_LIMIT = 32_767  # UTF-16 units
XLSX_DIGITS = 15
XLSX_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}


def check_output(path: File, table: Table) -> None:
    """Refuse now a cell that the format cannot hold, or it would fail once the job is paid for."""
    if format_of(path) == "xlsx":
        for number, row in enumerate(table.rows(), 1):
            for cell in row:
                _whole(as_text(cell), number)


def write_output(path: Path, table: Table, verdicts: Iterable[Verdict]) -> None:
    """There is one verdict a row, in order."""
    write = WRITERS[format_of(path)]
    with replacing(path) as scratch:
        write(scratch, table, verdicts)


def as_record(header: Iterable[str], row: Row, verdict: Verdict) -> dict[str, Any]:
    """A row of the output as a JSON object."""
    cells = (as_text(cell) if isinstance(cell, date | time) else cell for cell in _labelled(row, verdict))
    return dict(zip(header, cells, strict=True))


def output_header(table: Table) -> tuple[str, ...]:
    kept = [column for column in table.columns if column not in ADDED_COLUMNS]
    clashing = [column for column in table.columns if column in ADDED_COLUMNS]
    names = unique([*kept, *(f"{column}_input" for column in clashing)])
    renamed = dict(zip([*kept, *clashing], names, strict=True))
    return (*(renamed[column] for column in table.columns), *ADDED_COLUMNS)


def _labelled(row: Row, verdict: Verdict) -> Row:
    confidence, doubtful = round(float(verdict.confidence), 3), bool(verdict.needs_review)
    return [*row, verdict.label, confidence, verdict.severity, verdict.quote, verdict.source, doubtful]


def _sheet(table: Table, verdicts: Iterable[Verdict]) -> Iterator[Row]:
    yield list(output_header(table))
    yield from starmap(_labelled, zip(table.rows(), verdicts, strict=True))


def _write_delimited(path: Path, table: Table, verdicts: Iterable[Verdict], *, delimiter: str) -> None:
    # Excel needs the byte-order mark to read UTF-8, and most programs trip over it, so it follows the input.
    with path.open("w", encoding="utf-8-sig" if table.from_spreadsheet else "utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [defuse(as_text(cell)) for cell in row] for row in _sheet(table, verdicts)
        )


def _write_json_lines(path: Path, table: Table, verdicts: Iterable[Verdict]) -> None:
    header = output_header(table)
    with path.open("wb") as file:
        for row, verdict in zip(table.rows(), verdicts, strict=True):
            file.write(orjson.dumps(as_record(header, row, verdict)) + b"\n")


def _write_xlsx(path: Path, table: Table, verdicts: Iterable[Verdict]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    header = output_header(table)
    with tempfile.TemporaryDirectory() as folder:
        workbook = Workbook(path, {"constant_memory": True, "use_zip64": True, "tmpdir": folder})
        formats = {kind: workbook.add_format({"num_format": code}) for kind, code in XLSX_FORMATS.items()}
        sheet = workbook.add_worksheet("Labelled")
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(table), len(header) - 1)
        sheet.set_row(0, None, workbook.add_format({"bold": True}))
        wide = (table.columns.index(table.text_column), header.index("quote"))
        for index in range(len(header)):
            sheet.set_column(index, index, 60 if index in wide else 19)
        try:
            with workbook:
                for number, row in enumerate(_sheet(table, verdicts)):
                    for index, cell in enumerate(row):
                        _write_cell(sheet, number, index, cell, formats)
        except FileCreateError as error:
            raise error.args[0] from error  # the OSError within


def _write_cell(sheet: Any, row: int, column: int, cell: Any, formats: dict[Any, Any]) -> None:
    if type(cell) in formats:
        sheet.write_datetime(row, column, cell, formats[type(cell)])
    elif type(cell) in (int, float) and math.isfinite(cell) and abs(cell) < 10**XLSX_DIGITS:
        sheet.write_number(row, column, cell)
    elif (text := _whole(as_text(cell), row)).startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for its own markup. As fragments, it is escaped.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    elif text:
        sheet.write_string(row, column, text)


def _whole(text: str, row: int) -> str:
    if len(text) > XLSX_CELL_LIMIT // 2 and len(text.encode("utf-16-le")) // 2 > XLSX_CELL_LIMIT:
        raise BadInput(
            f"Row {row:,} has a cell of {len(text):,} characters, and XLSX holds {XLSX_CELL_LIMIT:,}. "
            "Write .csv or .jsonl, which keep it whole."
        )
    return text


WRITERS: dict[str, Callable[[Path, Table, Iterable[Verdict]], None]] = {
    "csv": partial(_write_delimited, delimiter=","),
    "tsv": partial(_write_delimited, delimiter="\t"),
    "jsonl": _write_json_lines,
    "xlsx": _write_xlsx,
}
