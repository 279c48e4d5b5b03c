from collections.abc import Iterator
from pathlib import Path
from typing import Any

MAX_BYTES = 200_000_000


class Table:
    name: str
    columns: tuple[str, ...]
    text_column: str
    date_column: str | None
    notes: tuple[str, ...]  # sentences for the user about how the file was read

    def __len__(self) -> int:
        raise NotImplementedError

    def rows(self) -> Iterator[list[Any]]:
        """Every row, one cell a column. May be called again."""
        raise NotImplementedError

    def texts(self) -> Iterator[str]:
        """The text of every row, stripped; "" where the cell is empty. May be called again."""
        raise NotImplementedError


def read_file(path: Path) -> bytes:
    """A file's bytes, or standard input's for `-`. BadInput if missing or over the limit."""
    raise NotImplementedError


def read_table(data: bytes, name: str, *, column: str | None = None, sheet: str | None = None) -> Table:
    raise NotImplementedError
