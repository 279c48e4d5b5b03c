"""Finding a tool's arguments in the user's words, by what its schema says of them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from headwaiter.text.search import rank


class Form(IntEnum):
    """What a value looks like. Each form is looked for in what the earlier ones left of the text."""

    EMAIL = 1
    PATTERN = 2
    DATE = 3
    CODE = 4
    CHOICE = 5
    NUMBER = 6
    REQUEST = 7  # the request itself, as for a search
    YES_OR_NO = 8
    WORDS = 9  # nothing sets it apart, so the user is asked
    STRUCTURE = 10  # out of reach


#: These name a thing, so one that was mentioned earlier in the conversation still holds.
IDENTIFIERS = (Form.EMAIL, Form.PATTERN)

EMAIL = re.compile(r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+", re.ASCII)
_SHAPES = {
    Form.EMAIL: EMAIL,
    Form.DATE: re.compile(r"\b\d{4}-\d\d-\d\d\b", re.ASCII),
    Form.CODE: re.compile(r"(?<![\w$€£¥.@-])#?(?=[\w-]*\d)\w[\w-]{2,}(?![\w@]|[.,]\d)", re.ASCII),
    Form.NUMBER: re.compile(r"(?<![\w#.,:/-])-?\d{1,15}(?:,\d{3})*(?:\.\d+)?(?![\w@]|[.,:/-]\d)", re.ASCII),
}
# The form of a plain string, by the last word of its name.
_NAMED = (
    dict.fromkeys(["email", "emails"], Form.EMAIL)
    | dict.fromkeys(["id", "ids", "code", "number", "sku", "ref", "reference", "zip"], Form.CODE)
    | dict.fromkeys(["query", "q", "question", "request", "text", "keywords", "search"], Form.REQUEST)
    | dict.fromkeys(["summary", "description", "subject", "title", "details", "topic"], Form.REQUEST)
    | dict.fromkeys(["issue", "problem", "message", "body", "utterance"], Form.REQUEST)
)
_TYPES = {"integer": Form.NUMBER, "number": Form.NUMBER, "boolean": Form.YES_OR_NO}
_FORMATS = {"email": Form.EMAIL, "date": Form.DATE}
_UNIT = re.compile(r" ?(%|(?:minute|hour|day|week|month|year|time)(?=s?\b)|[ap]m\b)", re.IGNORECASE)
_DENIED = re.compile(r"(?:\bnot|n't|\bexcept|\binstead of)(?: order| for)? $", re.IGNORECASE)
_YES = re.compile(r"\W*(?:(yes|yeah|yep|true|y|是|好)|no|nope|false|n|不|不是)\W*", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    form: Form
    required: bool
    many: bool
    schema: dict[str, Any]
    shape: re.Pattern[str] | None

    @property
    def label(self) -> str:
        return spaced(self.name)

    @property
    def choices(self) -> list[Any]:
        return list(self.schema.get("enum", ()))

    def mentions(self, text: str) -> Iterator[tuple[re.Match[str], Any]]:
        """Each place where the text seems to give a value, and that value."""
        for choice in self.choices:
            # "Ordered by mistake" is found in "I ordered it by mistake".
            words = r"\W+(?:\w+\W+)?".join(map(re.escape, spaced(str(choice)).split())) or "(?!)"
            for found in re.finditer(rf"(?<![\w']){words}(?![\w'])", text, re.IGNORECASE | re.ASCII):
                yield found, choice
        for found in self.shape.finditer(text) if self.shape else ():
            if (value := self._value(found)) is not None:
                yield found, value

    def answered(self, text: str) -> list[Any]:
        """The values in a reply to a question about this parameter, which may be put more loosely."""
        if self.form in (Form.WORDS, Form.REQUEST):
            return [text.strip()]
        if self.form is Form.YES_OR_NO:
            return [bool(said[1])] if (said := _YES.fullmatch(text)) else []
        values = [value for found, value in self.mentions(text) if not _denied(found)]
        if self.form is Form.CODE and not values and len(text.split()) == 1:
            return [text.strip(" .!")]
        if self.form is Form.CHOICE and not values and not any(self.mentions(text)):
            near = rank(text, [spaced(str(choice)) for choice in self.choices], 2)
            return [self.choices[near[0]]] if len(near) == 1 else []
        return list(dict.fromkeys(values))

    def _value(self, found: re.Match[str]) -> Any:
        text = found[0]
        if self.form is Form.NUMBER:
            unit = _UNIT.match(found.string, found.end())
            if unit and unit[1].lower().replace("%", "percent") not in self.label:
                return None  # "3 days ago" is no amount
            return float(text.replace(",", "")) if "." in text else int(text.replace(",", ""))
        if self.form is Form.PATTERN:
            # People type "w123" for "#W123". Without a digit, that would make a code of any word.
            spellings = [text, text.upper(), f"#{text.upper()}"] if re.search(r"\d", text) else [text]
            return next((s for s in spellings if s and re.search(self.schema["pattern"], s)), None)
        return text


def parameters_of(schema: dict[str, Any]) -> list[Parameter]:
    def resolved(node: Any) -> dict[str, Any]:
        """Through a reference, or to the first type of a union."""
        if not isinstance(node, dict):
            return {}
        inner = schema.get("$defs", {}).get(node.get("$ref", "").split("/")[-1], {})
        own = {key: value for key, value in node.items() if key not in ("$ref", "anyOf")}
        merged: dict[str, Any] = inner | resolved(node.get("anyOf", [None])[0]) | own
        return merged | {"enum": [merged["const"]]} if "const" in merged else merged

    parameters = []
    for name, node in schema.get("properties", {}).items():
        node = resolved(node)
        many = node.get("type") == "array"
        item = resolved(node.get("items")) if many else node
        form, shape = _form(name, item)
        parameters.append(Parameter(name, form, name in schema.get("required", ()), many, item, shape))
    return parameters


def find(parameters: list[Parameter], text: str) -> dict[str, list[Any]]:
    """The values that the text gives for each parameter. One that could be for two is for neither."""
    values: dict[str, list[Any]] = {}
    for form in sorted({parameter.form for parameter in parameters}):
        places: dict[tuple[int, int], list[tuple[Parameter, Any, re.Match[str]]]] = {}
        for parameter in (parameter for parameter in parameters if parameter.form is form):
            for found, value in parameter.mentions(text):
                places.setdefault(found.span(), []).append((parameter, value, found))
        for (start, end), takers in sorted(places.items()):
            inside = any(s <= start and end <= e and (s, e) != (start, end) for s, e in places)
            if (taker := _taker(takers)) and not inside:
                values.setdefault(taker[0].name, []).append(taker[1])
            text = text[:start] + "\0" * (end - start) + text[end:]
    return {name: list(dict.fromkeys(found)) for name, found in values.items()}


def spaced(name: str) -> str:
    """`order_id` and `orderId` are both "order id"."""
    return re.sub(r"[_\s-]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()


def _taker(takers: list[tuple[Parameter, Any, re.Match[str]]]) -> tuple[Parameter, Any] | None:
    """The one parameter that a value is for: the only one that it suits, or the one named beside it."""
    found = takers[0][2]
    before, after = found.string[: found.start()][-40:], found.string[found.end() :][:40]
    beside = {*re.findall(r"[a-z]+", before.lower())[-1:], *re.findall(r"^ ([a-z]+)", after.lower())}
    named = [taker for taker in takers if beside & set(taker[0].label.split())]
    if len(named) > 1:  # "from account 1 to account 2"
        named = [t for t in named if before.lower().rstrip().endswith((t[0].label, t[0].label.split()[0]))]
    # A stray number or code must not override a default.
    likely = named or [t for t in takers if t[0].required or t[0].form not in (Form.NUMBER, Form.CODE)]
    return likely[0][:2] if len(likely) == 1 and not _denied(found) else None


def _denied(found: re.Match[str]) -> bool:
    return _DENIED.search(found.string[: found.start()][-30:]) is not None


def _form(name: str, schema: dict[str, Any]) -> tuple[Form, re.Pattern[str] | None]:
    kind = str(schema.get("type"))
    if "enum" in schema:
        return Form.CHOICE, None
    if kind == "string" and "pattern" in schema:
        body = re.sub(r"^\^|(?<!\\)\$$", "", schema["pattern"])
        body = f"#?{body[1:].removeprefix('?')}" if body.startswith("#") else body
        with suppress(re.error):  # JSON Schema allows patterns that Python does not.
            return Form.PATTERN, re.compile(rf"(?<!\w)(?:{body})(?!\w)", re.IGNORECASE | re.ASCII)
    if kind == "string":
        by_name = _NAMED.get(spaced(name).split(" ")[-1], Form.WORDS)
        form = _FORMATS.get(schema.get("format", ""), by_name)
    else:
        form = _TYPES.get(kind, Form.STRUCTURE)
    return form, _SHAPES.get(form)
