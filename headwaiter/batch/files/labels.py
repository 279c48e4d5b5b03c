"""Label files: one name a line, a table, or YAML with a description and examples for each."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import YAMLError

from headwaiter.batch.files.cells import tidy
from headwaiter.batch.files.columns import LABEL_NAMES, find_column, listing, plain_name
from headwaiter.batch.files.shapes import SEVERITIES, Label, Severity
from headwaiter.batch.files.source import decode
from headwaiter.batch.files.table import ZIP, read_grid
from headwaiter.errors import BadInput

MAX_LABELS = 1_000
MAX_NAME = 200
MAX_DEPTH = 20
MAX_FILE_BYTES = 2 * 2**20
FIELDS = ("name", "description", "examples", "severity")
ALIASES = {"label": "name", "example": "examples"}
LOOKS_LIKE_YAML = re.compile(
    r'\A\s*(\{|\[\s*["{])|^(- |---|\s+(description|examples|severity):)', re.MULTILINE
)
NO_SEVERITY = ("", "~", "null", "none", "n/a", "na", "nan")
PREFACE = """\
# Labels for `headwaiter classify --labels`. Rename, merge, add or delete them as you see fit.
# Each may have a description, examples and a severity (low, medium, high or critical).
"""


def read_labels(data: bytes, name: str) -> list[Label]:
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"{name} is over 2 MB, too large for a label file. Give examples with --examples.")
    labels: dict[str, Label] = {}
    size = 0
    for fields in _entries(_load(data, name), name):
        label = _label(fields, name)
        if labels.setdefault(label.name.casefold(), label) != label:
            raise BadInput(f'{name} has the label "{label.name}" twice. Merge the two, or rename one.')
        check_label_count(len(labels), name)
        if (size := size + len(label.description) + sum(map(len, label.examples))) > MAX_FILE_BYTES:
            raise BadInput(
                f"{name} is over 2 MB once its aliases are written out. Give examples with --examples."
            )
    if not labels:
        raise BadInput(f"{name} has no labels. Write one name a line.")
    return list(labels.values())


def dump_labels(labels: Iterable[Label]) -> str:
    """YAML for the user to edit, which `read_labels` reads back."""
    entries = {}
    for label in labels:
        fields = {
            "description": label.description,
            "severity": label.severity,
            "examples": list(label.examples),
        }
        entries[label.name] = {key: value for key, value in fields.items() if value or key == "description"}
    yaml, stream = YAML(), io.StringIO()
    yaml.width = 4096
    yaml.indent(sequence=4, offset=2)
    yaml.dump(entries, stream)
    return PREFACE + stream.getvalue()


def check_label_count(count: int, name: str) -> None:
    if count > MAX_LABELS:
        raise BadInput(f"{name} is over the limit of {MAX_LABELS:,} labels. Check that it is the right file.")


def label_name(cell: Any, where: str) -> str:
    name = " ".join(tidy(cell).split())
    if len(name) > MAX_NAME:
        raise BadInput(f"{where}: the label {listing([name])} is over {MAX_NAME} characters. Shorten it.")
    return name


def read_severity(cell: Any, where: str) -> Severity | None:
    word = plain_name(cell)
    if word in NO_SEVERITY:
        return None
    if word not in SEVERITIES:
        raise BadInput(
            f"{where}: {listing([tidy(cell)])} is not a severity. Use {', '.join(SEVERITIES)} or nothing."
        )
    return word


def _load(data: bytes, name: str) -> Any:
    suffix = PurePath(name).suffix.lower()
    if data.startswith(ZIP) or suffix in (".csv", ".tsv"):
        return _load_table(data, name)
    text = decode(data, name).open(newline=None).read().replace("\xa0", " ")
    if suffix in (".yaml", ".yml", ".json") or LOOKS_LIKE_YAML.search(text):
        loaded = _load_yaml(text, name)
        if not isinstance(loaded, str):
            return loaded or []
    lines = [line for line in text.split("\n") if line.strip() and not re.match(r"\s*#(\s|$)", line)]
    if len(lines) == 1 and re.search("[,;]", lines[0]):
        raise BadInput(f"{name} has all its labels on one line. Write one name a line.")
    return lines


def _load_table(data: bytes, name: str) -> list[dict[str, Any]]:
    # Only names that no label would have: a list may well begin with "feedback" or "type".
    grid = read_grid(data, name, ("name", "label", "labels", "category", "description"))
    columns = {field: find_column(grid.columns, field) for field in FIELDS}
    columns["name"] = find_column(grid.columns, "name", *LABEL_NAMES)
    if columns["name"] is None and len(grid.columns) > 1:
        raise BadInput(f'{name} needs a header with "name", and if you like "description" and "severity".')
    columns["name"] = columns["name"] or grid.columns[0]
    places = {field: grid.columns.index(column) for field, column in columns.items() if column}
    return [{field: tidy(row[place]) for field, place in places.items()} for row in grid.rows()]


def _load_yaml(text: str, name: str) -> Any:
    # The base loader keeps every value a string, so labels such as "no" and "007" stay as written.
    yaml = YAML(typ="base", pure=True)
    yaml.allow_duplicate_keys = False
    yaml.max_depth = MAX_DEPTH
    try:
        return yaml.load(text)
    except MaxDepthExceededError:
        raise BadInput(
            f"{name} is nested over {MAX_DEPTH} levels deep. Check that it is the right file."
        ) from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = " ".join(str(getattr(error, "problem", None) or error).split())[:120]
        raise BadInput(
            f"{name}{f', line {mark.line + 1}' if mark else ''}: not valid YAML ({problem}). "
            "Indent with spaces, and put quotation marks around a text with a colon."
        ) from error


def _entries(loaded: Any, name: str) -> Iterator[dict[str, Any]]:
    """Each label's fields, from a mapping by name or from a list; either may stand under `labels`."""
    if isinstance(loaded, dict) and [plain_name(key) for key in loaded] == ["labels"]:
        (loaded,) = loaded.values()
    items = [loaded] if isinstance(loaded, dict | str) else loaded
    for item in items:
        if isinstance(item, str):
            yield {"name": item}
        elif not isinstance(item, dict):
            raise BadInput(f"{name} has a list within its list of labels. Give each label a line of its own.")
        elif item is not loaded and any(_field(key) == "name" for key in item):
            yield item
        elif item is not loaded and len(item) > 1:
            raise BadInput(f'{name} has a label with no name, among {listing(map(tidy, item))}. Add "name:".')
        else:
            for key, value in item.items():
                fields = {"examples" if isinstance(value, list) else "description": value}
                yield (value if isinstance(value, dict) else fields) | {"name": key}


def _field(key: Any) -> str:
    return ALIASES.get(plain_name(key), plain_name(key))


def _label(entry: dict[str, Any], file: str) -> Label:
    fields = {_field(key): value for key, value in entry.items()}
    name = label_name(_sentence(fields["name"], file), file)
    where = f'{file}, label "{name}"'
    if not name:
        raise BadInput(f"{file} has a label with no name. Name it or delete it.")
    if name in FIELDS[1:3]:
        raise BadInput(f'{file} has "{name}" where a label should be. Indent it under its label.')
    if unknown := [key for key in fields if key not in FIELDS]:
        raise BadInput(f"{where}: {listing(unknown)} is not known. A label has {', '.join(FIELDS[1:])}.")
    listed = fields.get("examples") or []
    listed = (
        listed.splitlines() if isinstance(listed, str) else listed if isinstance(listed, list) else [listed]
    )
    return Label(
        name,
        _sentence(fields.get("description"), where),
        tuple(filter(None, (_sentence(example, where) for example in listed))),
        read_severity(_sentence(fields.get("severity"), where), where),
    )


def _sentence(value: Any, where: str) -> str:
    if isinstance(value, dict) and len(value) == 1 and isinstance(rest := next(iter(value.values())), str):
        value = f"{next(iter(value))}: {rest}"  # YAML takes `- Error: no card` for a mapping
    if isinstance(value, dict | list):
        raise BadInput(
            f"{where}: a list or mapping stands where a text should. Put quotation marks around it."
        )
    return "" if value in ("~", "null") else tidy(value)
