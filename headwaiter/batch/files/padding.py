"""Numbers that a workbook shows with leading zeros, such as postcodes. calamine does not read formats."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

_MASK = re.compile(r"0[0\- ]*0")
_CELL = re.compile(rb"""<(?:\w+:)?c\s(?=[^<>]*?\br="([A-Z]+)(\d+)")[^<>]*?\bs="(\d+)""")


def padded_cells(archive: ZipFile, title: str) -> Iterator[tuple[int, bytes, str]]:
    """The row, column letters and mask of each cell whose format is like `00000`, in the sheet's order."""
    if not (masks := _masks(archive)) or not (part := _part(archive, title)):
        return
    with archive.open(part) as xml:
        rest = b""
        while chunk := xml.read(2**18):
            whole, _, rest = (rest[-1000:] + chunk).rpartition(b">")
            for letters, row, style in _CELL.findall(whole):
                if style in masks:
                    yield int(row), letters, masks[style]


def pad(number: int, mask: str) -> int | str:
    places = mask.count("0")
    if not 0 <= number < 10**places:
        return number
    digits = iter(f"{number:0{places}}")
    return "".join(next(digits) if mark == "0" else mark for mark in mask)


def _find(archive: ZipFile, part: str, path: str) -> list[ElementTree.Element]:
    return ElementTree.fromstring(archive.read(part)).findall(path) if part in archive.namelist() else []


def _masks(archive: ZipFile) -> dict[bytes, str]:
    """By the number of the style that has them."""
    codes = {
        known.get("numFmtId"): re.sub(r'[\\"]', "", known.get("formatCode", ""))
        for known in _find(archive, "xl/styles.xml", "{*}numFmts/*")
    }
    styles = [
        codes.get(style.get("numFmtId"), "") for style in _find(archive, "xl/styles.xml", "{*}cellXfs/*")
    ]
    return {b"%d" % number: code for number, code in enumerate(styles) if _MASK.fullmatch(code)}


def _part(archive: ZipFile, title: str) -> str | None:
    sheets = [s for s in _find(archive, "xl/workbook.xml", "{*}sheets/*") if s.get("name") == title]
    ids = [value for sheet in sheets for name, value in sheet.items() if name.endswith("}id")]
    for link in _find(archive, "xl/_rels/workbook.xml.rels", "*"):
        part = f"xl/{link.get('Target', '').removeprefix('/xl/')}"
        if link.get("Id") in ids and part in archive.namelist():
            return part
    return None
