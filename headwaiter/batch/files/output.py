"""The input's rows with their verdicts, as CSV, TSV, XLSX or JSON Lines."""

import csv
import math
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime, time
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from headwaiter.batch.files.cells import Row, as_text, defuse
from headwaiter.batch.files.columns import unique
from headwaiter.batch.files.shapes import ADDED_COLUMNS, Verdict
from headwaiter.batch.files.table import Table
from headwaiter.errors import BadInput, Unavailable

XLSX_CELL_LIMIT = 32_767  # UTF-16 units
XLSX_DIGITS = 15
XLSX_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}


def check_destination(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of `inputs` by any name."""
    try:
        if any(_same_file(path, other) for other in inputs):
            raise BadInput(f"Writing {path} would replace a file that this job uses. Choose another name.")
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} is a folder or a device. Give the name of a file.")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def _same_file(one: Path, other: Path) -> bool:
    return one.resolve() == other.resolve() or (one.exists() and other.exists() and one.samefile(other))


def check_output(path: Path, table: Table, inputs: Iterable[Path] = ()) -> None:
    """Refuse now what would fail once the job is paid for."""
    check_destination(path, inputs)
    if _writer(path) is _write_xlsx:
        for number, row in enumerate(table.rows(), 1):
            for cell in row:
                _whole(as_text(cell), number)


def write_output(path: Path, table: Table, verdicts: Iterable[Verdict]) -> None:
    """There is one verdict a row, in order."""
    write = _writer(path)
    with replacing(path) as scratch:
        write(scratch, table, verdicts)


def records(table: Table, verdicts: Iterable[Verdict]) -> Iterator[dict[str, Any]]:
    """The output's rows as JSON objects."""
    header = _header(table)
    for row in _rows(table, verdicts):
        cells = (as_text(cell) if isinstance(cell, date | time) else cell for cell in row)
        yield dict(zip(header, cells, strict=True))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` once the block has ended well."""
    target = path.resolve()
    scratch = target.with_name(f".headwaiter-{secrets.token_hex(6)}.tmp")
    try:
        scratch.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, scratch)  # a private file stays private
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise Unavailable(
            f"Cannot write {path}: {error.strerror}. Close it if it is open, or choose another place."
        ) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def _header(table: Table) -> tuple[str, ...]:
    kept = [column for column in table.columns if column not in ADDED_COLUMNS]
    clashing = [column for column in table.columns if column in ADDED_COLUMNS]
    names = unique([*kept, *(f"{column}_input" for column in clashing)])
    renamed = dict(zip([*kept, *clashing], names, strict=True))
    return (*(renamed[column] for column in table.columns), *ADDED_COLUMNS)


def _rows(table: Table, verdicts: Iterable[Verdict]) -> Iterator[Row]:
    for row, verdict in zip(table.rows(), verdicts, strict=True):
        confidence = round(float(verdict.confidence), 3)
        yield [
            *row,
            verdict.label,
            confidence,
            verdict.severity,
            verdict.quote,
            verdict.source,
            bool(verdict.needs_review),
        ]


def _write_delimited(path: Path, table: Table, verdicts: Iterable[Verdict], *, delimiter: str) -> None:
    # Excel needs the byte-order mark to read UTF-8, and most programs trip over it, so it follows the input.
    with path.open("w", encoding="utf-8-sig" if table.from_spreadsheet else "utf-8", newline="") as file:
        rows = chain([list(_header(table))], _rows(table, verdicts))
        csv.writer(file, delimiter=delimiter).writerows(
            [defuse(as_text(cell)) for cell in row] for row in rows
        )


def _write_json_lines(path: Path, table: Table, verdicts: Iterable[Verdict]) -> None:
    with path.open("wb") as file:
        file.writelines(orjson.dumps(record) + b"\n" for record in records(table, verdicts))


def _write_xlsx(path: Path, table: Table, verdicts: Iterable[Verdict]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    header = _header(table)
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
                for number, row in enumerate(chain([list(header)], _rows(table, verdicts))):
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


Writer = Callable[[Path, Table, Iterable[Verdict]], None]
WRITERS: dict[str, Writer] = {
    ".csv": partial(_write_delimited, delimiter=","),
    ".tsv": partial(_write_delimited, delimiter="\t"),
    ".xlsx": _write_xlsx,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}


def _writer(path: Path) -> Writer:
    if writer := WRITERS.get(path.suffix.lower()):
        return writer
    raise BadInput(f"Cannot tell the format of {path} from its name. End it in {', '.join(WRITERS)}.")
