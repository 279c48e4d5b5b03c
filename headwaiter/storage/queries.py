"""Reads the named queries and the numbered migrations from their `.sql` files."""

import re
from collections.abc import Collection, Mapping
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

from headwaiter.errors import BadInput

_HERE = files(__package__)
_OPTIONAL = re.compile(r"^(.*) -- if (\w+)$", re.MULTILINE)


def _read(folder: Traversable) -> dict[str, str]:
    return {file.name: file.read_text("utf-8") for file in folder.iterdir() if file.name.endswith(".sql")}


MIGRATIONS = {int(name[:4]): text for name, text in sorted(_read(_HERE / "migrations").items())}


class Query:
    """A line that ends in `-- if name` is kept only when the parameter `name` is not None."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._optional = [name for _, name in _OPTIONAL.findall(text)]
        self._variants: dict[tuple[str, ...], str] = {}

    def text(self, parameters: Mapping[str, Any]) -> str:
        given = tuple([name for name in self._optional if parameters.get(name) is not None])
        if given not in self._variants:
            kept = _OPTIONAL.sub(lambda line: line[1] if line[2] in given else "", self._text)
            self._variants[given] = re.sub(r"--.*", "", kept).strip()
        return self._variants[given]


_SHARED = _read(_HERE / "sql")


def load(dialect: str) -> dict[str, Query]:
    """The shared queries, with those of the dialect's own folder on top."""
    queries = {}
    for text in [*_SHARED.values(), *_read(_HERE / "sql" / dialect).values()]:
        for block in text.split("-- name: ")[1:]:
            name, _, body = block.partition("\n")
            queries[name.strip()] = Query(body)
    return queries


def pending_migrations(applied: Collection[int], place: str) -> dict[int, str]:
    if set(applied) - MIGRATIONS.keys():
        raise BadInput(f"{place} was written by a newer Headwaiter. Upgrade, or use another database.")
    return {number: text for number, text in MIGRATIONS.items() if number not in applied}
