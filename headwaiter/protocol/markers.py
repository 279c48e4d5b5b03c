"""Marks text from users, tools and other models as data, inside a prompt."""

import re

_MARKER = re.compile(r"<(?=[\s/]*data\b)", re.IGNORECASE)


def data(source: str, text: str) -> str:
    """The text cannot close its own marker, or open another."""
    if "<" in text:
        text = _MARKER.sub("&lt;", text)
    return f'<data source="{source}">\n{text}\n</data>'


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
