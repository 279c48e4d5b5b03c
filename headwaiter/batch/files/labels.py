from collections.abc import Iterable

from headwaiter.batch.files.shapes import Example, Label


def read_labels(data: bytes, name: str) -> list[Label]:
    raise NotImplementedError


def dump_labels(labels: Iterable[Label]) -> str:
    """YAML for the user to edit, which `read_labels` reads back."""
    raise NotImplementedError


def read_examples(data: bytes, name: str, *, column: str | None = None) -> list[Example]:
    """`column` is the text column to prefer if the file has it. Rows with no text or label are left out."""
    raise NotImplementedError
