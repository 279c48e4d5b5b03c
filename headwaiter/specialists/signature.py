"""A tool's parameters: a JSON Schema for the model, and typed values for the function."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Protocol, get_type_hints

import orjson
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from headwaiter.errors import BadInput
from headwaiter.schemas import Validator
from headwaiter.specialists.context import ToolContext, ToolError


@dataclass(slots=True)
class Arguments:
    values: dict[str, Any]
    """For the function."""
    plain: dict[str, Any]
    """The same as JSON, defaults included: what is approved and stored."""


class Signature(Protocol):
    schema: dict[str, Any]

    def parse(self, text: str) -> Arguments:
        """Raises `ToolError`, in words that a model can act on."""


class Hints:
    """The signature that a function's type hints and docstring spell out."""

    def __init__(self, function: Callable[..., Any], described: dict[str, str]) -> None:
        self._names: list[str] = []
        fields: dict[str, Any] = {}
        for name, hint, default in _parameters(function):
            # Our own field names, because a parameter such as `schema` would shadow part of pydantic.
            about: dict[str, Any] = {"description": described[name]} if name in described else {}
            fields[f"p{len(fields)}"] = (Annotated[hint, Field(alias=name, **about)], default)
            self._names.append(name)
        config = ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=False)
        try:
            self._model = create_model("Arguments", __config__=config, **fields)
            self.schema = self._model.model_json_schema(schema_generator=Untitled)
        except PydanticUserError as error:
            raise BadInput(
                f'Tool "{function.__name__}" has a parameter that JSON cannot express '
                f"({error.message.splitlines()[0].split('. ')[0]}). Use plain types or pydantic models, "
                "and reach connections through ctx.deps."
            ) from None
        self.schema.pop("title", None)

    def parse(self, text: str) -> Arguments:
        read_object(text)
        parsed = read_model(self._model, text.strip() or "{}", "arguments")
        if not _is_finite(typed := parsed.model_dump(warnings=False)):
            raise ToolError(
                "Invalid arguments: NaN and infinity are not allowed.", hint="Give a real number."
            )
        values = dict(zip(self._names, parsed.__dict__.values(), strict=True))
        plain = orjson.loads(parsed.model_dump_json(by_alias=True, warnings=False))
        return Arguments(values, _in_order(typed, plain))


class Untitled(GenerateJsonSchema):
    """Titles repeat the fields' names, at a price in tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def read_object(text: str, valid: Validator | None = None) -> dict[str, Any]:
    try:
        value = orjson.loads(text.strip() or "{}")
    except orjson.JSONDecodeError as error:
        raise ToolError(f"The arguments are not valid JSON: {error}.", hint="Send one JSON object.") from None
    if not isinstance(value, dict):
        raise ToolError("The arguments are not a JSON object.", hint="Give each one by its name.")
    if valid and (problem := valid.problem(value)):
        raise _invalid("arguments", problem)
    return value


def read_model(model: type[BaseModel], text: str, what: str) -> BaseModel:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)[:5]
        said = (f"{'.'.join(map(str, p['loc'])) or 'value'}: {p['msg']}." for p in problems)
        raise _invalid(what, " ".join(said)) from None
    except Exception as error:  # noqa: BLE001 - pydantic passes on whatever else a user's validator raises
        raise ToolError(f"The {what} could not be checked ({type(error).__name__}).") from None


def _invalid(what: str, problem: str) -> ToolError:
    return ToolError(f"Invalid {what}. {problem}", hint="Put that right and call again.")


def context_parameter(function: Callable[..., Any]) -> str | None:
    """The parameter that takes the `ToolContext`: by its type, or a bare `ctx`."""
    for name, parameter in inspect.signature(function).parameters.items():
        hint = parameter.annotation
        if hint is ToolContext or (isinstance(hint, str) and hint.split(".")[-1] == "ToolContext"):
            return name
        if name == "ctx" and hint is parameter.empty:
            return name
    return None


def _parameters(function: Callable[..., Any]) -> list[tuple[str, Any, Any]]:
    tool, context = f'Tool "{function.__name__}"', context_parameter(function)
    try:
        hints = get_type_hints(function, localns={"ToolContext": ToolContext}, include_extras=True)
    except NameError as error:
        raise BadInput(
            f"{tool} has a type hint that cannot be found: {error}. Import it at the top."
        ) from None
    found = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise BadInput(f'{tool} takes "{parameter}". A model passes arguments by name: list each one.')
        if name == context:
            continue
        if name not in hints:
            raise BadInput(f'{tool} has no type hint for "{name}". Add one, such as "{name}: str".')
        found.append((name, hints[name], ... if parameter.default is parameter.empty else parameter.default))
    return found


def read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The description, and that of each parameter, in Google, NumPy or Sphinx style."""
    text = inspect.getdoc(function) or ""
    if "\n" not in text:
        return text, {}
    import griffe

    style: griffe.DocstringStyle = "sphinx" if ":param " in text else "numpy" if "\n---" in text else "google"
    sections = griffe.Docstring(text).parse(style, warnings=False)
    prose = [section.value for section in sections if isinstance(section, griffe.DocstringSectionText)]
    listed = [section for section in sections if isinstance(section, griffe.DocstringSectionParameters)]
    return "\n\n".join(prose), {p.name: p.description for section in listed for p in section.value}


def _in_order(typed: Any, plain: Any) -> Any:
    """Sorts what were sets, so that an approved call is still the same call in the next process."""
    match typed, plain:
        case set() | frozenset(), list():
            return sorted(plain, key=orjson.dumps)
        case dict(), dict() if len(typed) == len(plain):
            return dict(zip(plain, map(_in_order, typed.values(), plain.values()), strict=True))
        case list() | tuple(), list() if len(typed) == len(plain):
            return list(map(_in_order, typed, plain))
    return plain


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_finite, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(_is_finite, value))
    return not isinstance(value, float | Decimal) or math.isfinite(value)
