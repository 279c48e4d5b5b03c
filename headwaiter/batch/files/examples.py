"""Tables of labelled texts, among them the output of an earlier job that a person has corrected."""

from typing import Any

from headwaiter.batch.files.cells import as_text, restore, tidy
from headwaiter.batch.files.columns import (
    LABEL_NAMES,
    TEXT_NAMES,
    find_column,
    listing,
    pick_text_column,
    plain_name,
)
from headwaiter.batch.files.grid import Grid
from headwaiter.batch.files.labels import check_label_count, label_name, read_severity
from headwaiter.batch.files.shapes import ADDED_COLUMNS, SOURCES, Example
from headwaiter.batch.files.table import is_output, read_grid
from headwaiter.errors import BadInput


def read_examples(data: bytes, name: str, *, column: str | None = None) -> list[Example]:
    """`column` is the text column to prefer, if the file has it. Rows with no text or label are left out."""
    grid = read_grid(data, name, (*TEXT_NAMES, "label", "category", plain_name(column or "text")))
    ours = is_output(grid)
    text_column, label_column = _pick_columns(grid, column)
    severity_column = find_column(grid.columns, "severity") or ""
    spellings: dict[str, str] = {}
    examples = []
    for number, row in enumerate(grid.rows(), 1):
        cells: dict[str, Any] = dict(zip(grid.columns, row, strict=True))
        if ours:
            cells = {key: restore(as_text(cell)) for key, cell in cells.items()}
        where = f"{name}, example {number}"
        text, label = tidy(cells[text_column]), label_name(cells[label_column], where)
        if not text or not label:
            continue
        label = spellings.setdefault(label.casefold(), label)
        check_label_count(len(spellings), name)
        severity = read_severity(cells.get(severity_column), where)
        source = next((source for source in SOURCES if ours and source == plain_name(cells["source"])), None)
        doubtful = ours and plain_name(cells["needs_review"]) == "true"
        confidence = _number(cells.get("confidence", "")) if ours else None
        examples.append(Example(text, label, severity, source, doubtful, confidence))
    if not examples:
        raise BadInput(f'{name} has no row with both "{text_column}" and "{label_column}". Fill them in.')
    return examples


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def _pick_columns(grid: Grid, preferred: str | None) -> tuple[str, str]:
    # Data sets that number their labels often spell them out in a second column.
    spelled_out = () if is_output(grid) else ("label text", "label name")
    label = find_column(grid.columns, *spelled_out, "label")
    likely = [column for column in grid.columns if plain_name(column) in LABEL_NAMES]
    label = label or (likely[0] if len(likely) == 1 else None)
    taken = ADDED_COLUMNS if is_output(grid) else (label, find_column(grid.columns, "severity"))
    rest = {column: cells for column, cells in grid.samples.items() if column not in taken}
    advice = f'Name its columns "text" and "label"; they are {listing(grid.columns)}.'
    try:
        text = find_column(list(rest), f"{preferred}_input", preferred) if preferred else None
        text = text or pick_text_column(rest, grid.name, None)
    except BadInput:
        raise BadInput(f"Cannot tell which column of {grid.name} holds the text. {advice}") from None
    others = [column for column in rest if column != text]
    # Beside the text, a lone column is the label if its values repeat; ids and dates do not.
    if label is None and len(others) == 1 and len(set(map(tidy, rest[others[0]]))) < len(rest[others[0]]):
        label = others[0]
    if label is None:
        raise BadInput(f"Cannot tell which column of {grid.name} holds the label. {advice}")
    return text, label
