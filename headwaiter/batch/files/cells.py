"""A cell is a string, unless a workbook or JSON gave it a type, which it keeps."""

import re
import unicodedata
from datetime import date, datetime, time
from typing import Any

import orjson

Row = list[Any]

NUMBER = re.compile(r"\s*[-+]?(?:\d+(?:[.,]\d+)*|[.,]\d+)(?:[eE][-+]?\d+)?%?\s*")
FORMULA = re.compile(r"[\t\r]|\s*[-+=@＝＋－＠].", re.DOTALL)


def as_text(cell: Any) -> str:
    match cell:
        case str():
            return cell
        case None:
            return ""
        case datetime():
            return cell.isoformat(" ")
        case date() | time():
            return cell.isoformat()
        case _:
            return orjson.dumps(cell).decode()


def tidy(cell: Any) -> str:
    """A cell's text in one spelling, so that texts that look equal are equal."""
    return unicodedata.normalize("NFC", as_text(cell)).strip()


def is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def defuse(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def restore(text: str) -> str:
    """Undo `defuse`."""
    return text[1:] if text.startswith("'") and defuse(text[1:]) == text else text
