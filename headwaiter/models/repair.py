"""JSON taken out of what models and servers wrap it in. Nothing here guesses at a value."""

import re
from typing import Any

import orjson

FENCED = re.compile(r"^```\w*\s*([{\[].*?)(?:```\s*$|\Z)", re.DOTALL | re.MULTILINE)


def whole_object(text: str | bytes) -> dict[str, Any] | None:
    """The object, if the text is exactly one."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None


def bare_json(text: str) -> str:
    """The JSON without a code fence or words around it."""
    text = text.strip()
    if text[:1] in ("{", "[") and text[-1] in "}]":
        return text
    if fenced := FENCED.search(text):
        return fenced[1].rstrip()
    start, end = text.find("{"), text.rfind("}")
    return text[start : end + 1] if 0 <= start < end else text


def bare_arguments(pieces: list[str]) -> str:
    """A call's arguments from the pieces that were streamed. What cannot be read is left as it came."""
    text = "".join(pieces).strip()
    if text in ("", "null"):
        return "{}"
    if whole_object(text) is not None:
        return text
    if len(pieces) > 1 and _says_it_all(pieces):
        return pieces[-1]
    if text.startswith('"{') and (quoted := whole_object(f'{{"inner":{text}}}')):
        return str(quoted["inner"])
    # Gateways in front of Claude send an empty object first, and then the real one.
    return bare_json(text) if text.startswith("```") else text.removeprefix("{}")


def _says_it_all(pieces: list[str]) -> bool:
    """Some servers send all of it so far in each piece, and some end by sending the whole once more."""
    last = whole_object(pieces[-1])
    return last is not None and (
        pieces[-1].startswith(pieces[-2]) or whole_object("".join(pieces[:-1])) == last
    )
