"""A case: what to say to a team, and what to expect of it. Files of them are YAML or JSON Lines."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import orjson
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from headwaiter.errors import BadInput
from headwaiter.protocol.inbox import Action, Kind
from headwaiter.protocol.markers import clip
from headwaiter.runtime import requests

MOST_BYTES = 20 * 2**20
MOST_YAML_BYTES = 2 * 2**20
"""YAML is read far more slowly than JSON Lines."""
MOST_DEPTH = 50
MOST_VALUES = 100_000
"""In one case, with YAML's aliases spelled out."""

_CODE_AS_COMMENT = re.compile(r" +(#[\w-]{0,40}\d)")
_NO_QUANTITY = re.compile(r"[+0]\d|\d{4}-\d")
"""A code, a telephone number or a date."""
_YAML_ADVICE = "Indent with spaces, and put quotation marks around a text with a colon"
_TEXTS = ("turns", "contains", "excludes")

T = TypeVar("T")
Some = Annotated[list[T], BeforeValidator(lambda given: given if isinstance(given, list) else [given])]
Words = Annotated[str, AfterValidator(lambda given: requests.text("text", given))]
Json = Annotated[dict[str, Any], AfterValidator(lambda given: requests.json_object("value", given))]
Name = Annotated[str, AfterValidator(lambda given: requests.name("name", given))]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        keys = list(cls.model_fields)
        if not isinstance(given, dict):
            raise ValueError(f"It must be a mapping, with some of these keys: {', '.join(keys)}.")
        for key, value in given.items():
            if key not in keys:
                raise ValueError(f'There is no key "{key}". Use: {", ".join(keys)}.')
            if value is None:
                raise ValueError(f'"{key}" has no value. Give one, in quotes if it begins with #.')
        return given


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda given: {key: given} if isinstance(given, str) else given)


def _escalation(given: Any) -> Any:
    if not isinstance(given, bool) and given not in tuple(Kind):
        raise ValueError(f"Use true, false or a kind of inbox item: {', '.join(Kind)}.")
    return given


class ExpectedCall(_Strict):
    name: Words
    arguments: Json = {}
    """Only those given are compared."""


class Decision(_Strict):
    action: Action
    text: Words | None = None
    owner: str | None = None
    arguments: Json | None = None


class Expect(_Strict):
    owners: Some[Words] | None = None
    tools: Some[Annotated[ExpectedCall, _short_for("name")]] | None = None
    not_tools: Some[Words] = []
    contains: Some[Words] = []
    excludes: Some[Words] = []
    output: Json | None = None
    escalates: Annotated[bool | Kind | None, BeforeValidator(_escalation)] = None
    asks: bool | None = None
    max_model_calls: int | None = Field(default=None, ge=0)
    judge: Words | None = None


class Case(_Strict):
    name: str = ""
    goal: Words | None = None
    turns: Some[Words] = []
    user: Name | None = None
    tenant: Name = "default"
    context: Json = {}
    results: Json = {}
    """What a tool returns, by its name, in place of being called."""
    errors: dict[str, Words] = {}
    decisions: Some[Annotated[Decision, _short_for("action")]] = []
    expect: Expect = Expect()

    @model_validator(mode="after")
    def _has_turns(self) -> Self:
        if bool(self.goal) == bool(self.turns):
            raise ValueError('It needs a "goal" or a list of "turns", and not both.')
        self.turns = [self.goal] if self.goal else self.turns
        self.name = self.name or clip(" / ".join(" ".join(turn.split()) for turn in self.turns), 200)
        return self


def read_cases(path: Path) -> list[Case]:
    """It blocks. Names are made distinct, since a baseline is compared by them."""
    entries = _entries(path)
    if not entries or not isinstance(entries, list):
        raise BadInput(f'{path} has no list of cases. Begin each one with "- goal:".')
    cases = [_case(entry, f"{path}, case {number}") for number, entry in enumerate(entries, 1)]
    seen: Counter[str] = Counter()
    for case in cases:
        name = case.name
        while seen[case.name]:
            seen[name] += 1
            case.name = f"{name} ({seen[name]})"
        seen[case.name] += 1
    return cases


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MOST_BYTES:
        raise BadInput(f"{path} is over the limit of {MOST_BYTES // 2**20} MB. Split it.")
    return data


def _entries(path: Path) -> Any:
    data = read_file(path)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        lines = re.split(r"\r\n?|\n", text)
        return [_json(line, f"{path}, line {number}") for number, line in enumerate(lines, 1) if line.strip()]
    if len(data) > MOST_YAML_BYTES:
        limit = f"the limit of {MOST_YAML_BYTES // 2**20} MB for YAML"
        raise BadInput(f"{path} is over {limit}. Use JSON Lines (.jsonl), or split it.")
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.max_depth = _AsWritten, MOST_DEPTH
    yaml.constructor.text, yaml.constructor.path = text, path
    try:
        return yaml.load(text)
    except MaxDepthExceededError:
        raise BadInput(f"{path} is nested over {MOST_DEPTH} deep, which is the limit. Flatten it.") from None
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = clip(" ".join(str(getattr(error, "problem", None) or error).split()), 160)
        where = f"{path}, line {mark.line + 1}" if mark else path
        advice = "JSON Lines needs a .jsonl file" if text.lstrip().startswith("{") else _YAML_ADVICE
        raise BadInput(f"{where} is not valid YAML: {problem}. {advice}.") from None


class _AsWritten(SafeConstructor):
    """YAML would make 2134 of the zip code 02134, and "Where is" of "Where is #W123?"."""

    text: str
    path: Path

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if isinstance(node, ScalarNode) and not node.style:
            if cut := _CODE_AS_COMMENT.match(self.text, node.end_mark.index):
                raise BadInput(
                    f'{self.path}, line {node.end_mark.line + 1}: "{cut[1]}" would be read as a comment. '
                    "Put the text in quotes, or a space after the #."
                )
            if _NO_QUANTITY.match(node.value):
                return node.value
        for key, value in node.value if isinstance(node, MappingNode) else ():
            for each in value.value if isinstance(value, SequenceNode) else [value]:
                if key.value in _TEXTS and each.tag.endswith(":float"):  # Or 12.50 would be "12.5".
                    each.tag = "tag:yaml.org,2002:str"
        return super().construct_object(node, deep)


def _json(line: str, where: str) -> Any:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise BadInput(f"{where} is not JSON: {error.msg}. Write one case a line.") from None


def _case(entry: Any, where: str) -> Case:
    values = [entry]
    for value in values:
        values += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if len(values) > MOST_VALUES:
            raise BadInput(f"{where} has over {MOST_VALUES:,} values, which is the limit. Make it smaller.")
    try:
        return Case.model_validate(entry)
    except ValidationError as error:
        first = error.errors()[0]
        place = ", ".join(
            [where, *(str(step + 1 if isinstance(step, int) else step) for step in first["loc"])]
        )
        raise BadInput(f"{place}: {first['msg'].removeprefix('Value error, ').rstrip('.')}.") from None
