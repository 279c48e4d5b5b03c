from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from headwaiter.batch.files.shapes import Verdict
from headwaiter.batch.files.table import Table


def check_destination(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of `inputs`."""
    raise NotImplementedError


def check_output(path: Path, table: Table, inputs: Iterable[Path] = ()) -> None:
    """`check_destination`, and that the extension's format can hold the table. Call before spending."""
    raise NotImplementedError


def write_output(path: Path, table: Table, verdicts: Iterable[Verdict]) -> None:
    """One verdict a row, in order."""
    raise NotImplementedError


def records(table: Table, verdicts: Iterable[Verdict]) -> Iterator[dict[str, Any]]:
    """The output's rows as JSON objects."""
    raise NotImplementedError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` once the block has ended well."""
    yield path
