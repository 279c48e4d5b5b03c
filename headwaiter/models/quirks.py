"""How "OpenAI-compatible" servers differ: what is known beforehand, and what their refusals teach."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from headwaiter.models.failures import Cause, Failure
from headwaiter.models.model import Model
from headwaiter.models.repair import whole_object
from headwaiter.models.request import Request
from headwaiter.models.thoughts import Thoughts
from headwaiter.protocol.replies import Reply


@dataclass(frozen=True, slots=True)
class Quirks:
    cap: int
    api: Literal["chat", "responses"] = "chat"
    cap_fields: tuple[str, ...] = ("max_tokens", "max_completion_tokens")
    """Both, until one is refused: many servers silently ignore the one that they do not know."""
    stream: bool = True
    stream_options: bool = True
    native_tools: bool = True
    tool_choice: bool = True
    strict: bool = True
    patterns: bool = True
    """Without them, a schema's patterns and formats are only described, and a list of types is an anyOf."""
    output: Literal["json_schema", "json_object", "text"] = "json_schema"
    ignores_schema: bool = False
    """It takes a schema without a word and does not apply it, so the prompt has it too."""
    carry: bool = True
    """Reasoning and signatures go back with the turns that they came with."""
    needs_reasoning: bool = False
    needs_signature: bool = False
    """A turn that another model wrote has neither, so it gets a stand-in."""
    plain_roles: bool = False
    """The chat template has no system role, and wants user and assistant to alternate."""
    short_ids: bool = False
    """A call's id must be nine letters or digits."""
    no_text: str | None = None
    """The content of a turn that has only calls. Some servers refuse null, and others an empty string."""
    opens_thought: bool = False
    """Its chat template opens a <think> block. Thought and answer then look alike, so neither is streamed."""
    tells_cost: bool = False
    """Its usage has the dollars charged, which depend on where it routed the request."""


Change = dict[str, Any]
Lessons = dict[str, Change | Callable[[Quirks, str], Change]]
NEW_CAP: Change = {"cap_fields": ("max_completion_tokens",)}
OLD_CAP: Change = {"cap_fields": ("max_tokens",)}

# Matched against "NAME URL". Most only save the call that would teach the same.
KNOWN: dict[str, Change] = {
    r"^(gpt-(5\.([4-9]|\d\d)|[6-9])|(gpt-|o\d)\S*-(pro|codex|deep-research)|codex-)": {"api": "responses"},
    r"//(api\.openai\.com|[^/]+\.azure\.com|api\.groq\.com|api\.cerebras\.ai)": NEW_CAP,
    r"//(api\.(mistral\.ai|anthropic\.com|deepseek\.com)|[^/]+\.googleapis\.com)": OLD_CAP,
    r"//api\.deepseek\.com": {"output": "json_object", "tool_choice": False},
    r"//api\.anthropic\.com": {"ignores_schema": True},
    r"//openrouter\.ai": {"tells_cost": True},
}
# By their Server header: these promise to keep a connection open, and close it just after a stream.
HANGS_UP = {"llama.cpp"}


def _smaller_cap(quirks: Quirks, said: str) -> Change:
    limits = [int(number) for number in re.findall(r"\b\d{3,6}\b", said)]
    return {"cap": max((limit for limit in limits if 512 <= limit < quirks.cap), default=quirks.cap)}


def _cap_within_window(quirks: Quirks, said: str) -> Change:
    window = re.search(
        r"(?:context length (?:is|of) (?:only )?|max_(?:model_len|total_tokens)=|Limit |<= )(\d{4,})", said
    )
    return {"cap": min(quirks.cap, int(window[1]) // 4)} if window else {}


def _other_cap_field(quirks: Quirks, said: str) -> Change:
    named_first = re.findall(r"max_(?:completion_)?tokens", said.lower())[0]
    return NEW_CAP if named_first == "max_tokens" else OLD_CAP


def _looser_output(quirks: Quirks, said: str) -> Change:
    return {"output": "json_object" if quirks.output == "json_schema" else "text"}


# The words of a refusal, and what to send instead. The first that changes anything is tried.
LESSONS: Lessons = {
    r"v1/responses|responses api|chatCompletion operation does not work": {"api": "responses"},
    r"max_\w*tokens.*(too large|less than|at most|range|maximum|exceed|between|>)|range of max_tokens": (
        _smaller_cap
    ),
    r"^(?!.*(too large|less than|at most|range|maximum|exceed|between)).*max_(completion_)?tokens": (
        _other_cap_field
    ),
    r"stream_options|include_usage": {"stream_options": False},
    r"verified to stream|stream\w*\W+(is |are )?(not |un)supported|not support stream|\"param\":\"stream\"": {
        "stream": False
    },
    r"length (of )?9|(call_id|tool_use\.id|tool_calls\[\d+\]\.id)\W.*(too long|match pattern)": {
        "short_ids": True
    },
    r"tool.choice": {"tool_choice": False},
    r"not support (tools|function.call)|(tools?|tool.calling|tool use|function.calling)\W+(is |are )?not "
    r"(supported|enabled)|support tool use|enable-auto-tool-choice|tools param requires": {
        "native_tools": False
    },
    r"schema conversion failed|parse grammar|regex|\bpattern\b|'format'|too many states"
    r"|proto field is not repeating|unmarshal array into.*\.type": {"patterns": False},
    # Gemini compiles the tools' schemas only when a call is forced.
    r"too many states|too much branching": {"tool_choice": False},
    r"\bstrict\b|invalid (json )?schema|additionalProperties|function_declarations"
    r"|for '\w+' type,": {"strict": False},
    r"response.format|json.(schema|object|mode)|text\.format|structured.output|grammar"
    r"|too many states|for '\w+' type,": _looser_output,
    r"thought.signature": {"needs_signature": True},
    r"reasoning_content.*(missing|passed back|required)|missing.*reasoning_content": {
        "needs_reasoning": True
    },
    r"reasoning_(content|details)|'reasoning'|extra_content|encrypted.content|not persisted|'rs_": {
        "carry": False
    },
    r"content.{0,40}(null|None|string|required)|(null|None).{0,40}content": {"no_text": ""},
    r"roles must alternate|successive user|after role 'tool'": {"plain_roles": True},
    r"system role|support 'system'|developer instruction": {"plain_roles": True},
}
# Failures that tell more by their cause than by their words.
LESSONS_BY_CAUSE: dict[Cause, Lessons] = {
    Cause.BAD_REQUEST: LESSONS,
    # llama.cpp answers 500 to what its chat template cannot take.
    Cause.SERVER: LESSONS,
    Cause.NOT_FOUND: {**LESSONS, r"^(?!.*model)": {"api": "chat"}},
    Cause.BAD_REPLY: {
        # llama.cpp drops a grammar whose pattern it cannot compile, and then cannot read its own model.
        r"failed to parse input": {"patterns": False},
        # Groq does not hold its model to these, but fails the reply that breaks them.
        r"missing properties": {"strict": False},
        r"tool choice is required": {"tool_choice": False},
    },
    # vLLM counts the cap against the window, and Groq against the minute, so it alone may not fit.
    Cause.CONTEXT: {
        r"(in|for) the (completion|output)|max_(new_)?tokens|output tokens"
        r"|request too large": _cap_within_window
    },
}


def known(model: Model) -> Quirks:
    quirks = Quirks(cap=model.max_output_tokens, native_tools=model.tools == "native")
    for pattern, change in KNOWN.items():
        if re.search(pattern, f"{model.name} {model.url}"):
            quirks = replace(quirks, **change)
    return replace(quirks, api=model.api or quirks.api)


def after_reply(quirks: Quirks, request: Request, reply: Reply, thoughts: Thoughts) -> Quirks:
    """What a reply teaches. It stands as it is, and the caller's repair is the first to gain."""
    # Free text with no such end undoes the lesson, since an answer may only have quoted one.
    wrote_freely = reply.text and not (request.output or reply.cut_off)
    if thoughts.unopened != quirks.opens_thought and (thoughts.unopened or wrote_freely):
        quirks = replace(quirks, opens_thought=thoughts.unopened)
    if request.output and not (quirks.ignores_schema or reply.cut_off):
        written = whole_object(reply.text)
        if written is None or not written.keys() >= {*request.output.schema.get("required", ())}:
            return replace(quirks, ignores_schema=True)
    return quirks


def remedies(model: Model, quirks: Quirks, failure: Failure) -> Iterator[Quirks]:
    """Other ways to ask that the failure suggests, best first."""
    for words, lesson in LESSONS_BY_CAUSE.get(failure.cause, {}).items():
        if re.search(words, failure.said, re.IGNORECASE | re.DOTALL):
            remedy = replace(quirks, **(lesson(quirks, failure.said) if callable(lesson) else lesson))
            if model.api in (None, remedy.api):
                yield remedy
