"""What the user reads: a tool's result, through its `reply` template, and questions about its arguments."""

import re
from collections.abc import Mapping, Sequence
from string import Formatter
from typing import Any

from headwaiter.local.parameters import Form, Parameter, spaced
from headwaiter.protocol.markers import clip

MOST_ITEMS = 20
LONGEST = 4_000


class _Template(Formatter):
    """`{address.city}` and `{address[city]}` both look into JSON, and never into a Python object."""

    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, str]:
        value: Any = kwargs
        for key in re.findall(r"[^.\[\]]+", field_name) or ["result"]:
            value = value[int(key) if isinstance(value, list) else key]
        return value, field_name

    def format_field(self, value: Any, format_spec: str) -> str:
        return format(value, format_spec) if format_spec else _plain(value)


def worded(template: str | None, arguments: dict[str, Any], result: Any) -> str:
    """Raises LookupError, TypeError or ValueError if the template does not suit the result."""
    if template is None:
        return clip(_plain(result, "\n"), LONGEST) if result not in (None, "") else "Done."
    if isinstance(result, list) and not re.search(r"\{result\b", template):
        return _listed([worded(template, arguments, item) for item in result], "\n")
    fields = arguments | {"result": result} | (result if isinstance(result, dict) else {})
    return _Template().vformat(template, (), fields)


def question(parameter: Parameter, candidates: list[Any]) -> str:
    if options := candidates or [spaced(str(choice)) for choice in parameter.choices]:
        return f"Which {parameter.label}: {_listed([str(option) for option in options], ' or ')}?"
    if parameter.form is Form.YES_OR_NO:
        return f"{parameter.label.capitalize()}: yes or no?"
    if parameter.form is Form.EMAIL and parameter.label == "email":
        return "What is the e-mail address?"
    spelling = ", as YYYY-MM-DD" if parameter.form is Form.DATE else ""
    return f"What {'are' if parameter.many else 'is'} the {parameter.label}{spelling}?"


def _plain(value: Any, between: str = ", ") -> str:
    if isinstance(value, dict):
        return between.join(f"{spaced(key)}: {_plain(item)}" for key, item in value.items())
    if isinstance(value, list):
        return _listed([_plain(item) for item in value], between) or "none"
    return "none" if value is None else "yes" if value is True else "no" if value is False else str(value)


def _listed(items: list[str], between: str) -> str:
    more = [f"{len(items) - MOST_ITEMS} more"] if len(items) > MOST_ITEMS else []
    return between.join(items[:MOST_ITEMS] + more)
