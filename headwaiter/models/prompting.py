"""What every package that words a request needs: its prompt files, and schemas for the reply."""

from importlib.resources import files
from typing import Any


def prompt(package: str | None, name: str) -> str:
    """The text of `prompts/NAME.txt` in a package. It reads a file, so call it when the module loads."""
    return (files(str(package)) / "prompts" / f"{name}.txt").read_text("utf-8").strip()


def record(**properties: Any) -> dict[str, Any]:
    """The schema of an object that has all of these properties, and no other."""
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
