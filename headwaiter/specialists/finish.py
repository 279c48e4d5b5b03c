"""`finish`: the call with which a specialist hands in its result."""

from dataclasses import replace
from typing import Any

import orjson

from headwaiter.models import Shape
from headwaiter.protocol.messages import Result
from headwaiter.protocol.state import Call
from headwaiter.schemas import Validator
from headwaiter.specialists import evidence, outcomes
from headwaiter.specialists.context import Escalate, ToolError
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.invoke import HOOK_SECONDS, invoke
from headwaiter.specialists.post import Post
from headwaiter.specialists.references import as_json
from headwaiter.specialists.signature import Untitled, read_model, read_object
from headwaiter.specialists.specialist import Specialist

# In this order, so that an answer can stream once the fields before it have passed.
_FIELDS: dict[str, Any] = {
    "status": {"type": "string", "enum": ["done", "not_mine", "need_input", "cannot"]},
    "suggest": {"type": ["string", "null"]},
    "confidence": {"type": "number", "minimum": 0, "maximum": 1},
    "evidence": {"type": "array", "items": {"type": "string"}},
    "answer": {"type": "string"},
}
VALID = Validator({"type": "object", "properties": _FIELDS, "required": ["status", "confidence", "answer"]})
_INTENTS = {"done": "report", "not_mine": "hand_back", "need_input": "ask_user", "cannot": "ask_person"}
UNSUPPORTED = 0.3
"""The most confidence that an answer can have when its evidence does not bear it out."""


def finish_shape(specialist: Specialist) -> Shape:
    schema: dict[str, Any] = {"type": "object", "properties": dict(_FIELDS), "required": list(_FIELDS)}
    if specialist.output:
        output = specialist.output.model_json_schema(schema_generator=Untitled)
        if "$defs" in output:
            schema["$defs"] = output.pop("$defs")
        schema["properties"]["output"] = {"anyOf": [output, {"type": "null"}]}
        schema["required"].append("output")
    return Shape("finish", "Hand in your result. Call it by itself, last.", schema)


async def hand_in(post: Post, desk: Desk, call: Call) -> None:
    """Send the result to the supervisor, or raise what the model must put right."""
    if len(desk.task.steps[-1].calls) > 1:
        raise ToolError(
            "finish came with other calls.", hint="Read their results, then call finish by itself."
        )
    given = read_object(call.asked.arguments, VALID)
    result = Result(
        status=given["status"],
        answer=given["answer"],
        confidence=given["confidence"],
        suggest=given.get("suggest"),
    )
    if result.status in ("done", "need_input") and not result.answer.strip() and given.get("output") is None:
        raise ToolError("The answer is empty.", hint="Write it for the user.")
    if result.status == "done":
        _weigh(post, desk, result, given.get("evidence", []))
        await _check(post.specialist, desk, call, result, given.get("output"))
    desk.send("result", _INTENTS[result.status], result)


def _weigh(post: Post, desk: Desk, result: Result, quotes: list[str]) -> None:
    """Confidence has two sources: what the specialist states, and what its evidence bears out."""
    verdict = desk.weighed.get(tuple(quotes)) or evidence.weigh(post, desk, quotes)
    if verdict.repair and "evidence" not in desk.task.brakes and result.confidence >= desk.threshold:
        desk.brake("evidence", verdict.repair)
        raise ToolError(verdict.repair, hint="Call finish again, with short quotes copied exactly.")
    result.evidence, result.doubt = verdict.found, verdict.doubt
    if verdict.doubt:
        result.confidence = min(result.confidence, UNSUPPORTED)


async def _check(specialist: Specialist, desk: Desk, call: Call, result: Result, output: Any) -> None:
    typed = None
    if specialist.output:
        typed = read_model(specialist.output, as_json(output), "output")
        result.output = orjson.loads(typed.model_dump_json(by_alias=True))
    if specialist.check:
        try:
            await invoke(specialist.check, HOOK_SECONDS, replace(result, output=typed))
        except (ToolError, Escalate):
            raise
        except Exception as error:  # noqa: BLE001 - a result that could not be checked does not pass
            cause = outcomes.describe(desk, call, error)
            raise ToolError(f'The check of "{specialist.name}" failed: {cause}', kind="fatal") from None
