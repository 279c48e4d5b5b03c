"""What users, models and tools said. It reaches a span only when asked for, and only through here."""

import os
from typing import Any

import orjson

from headwaiter.protocol import events as ev
from headwaiter.protocol.markers import clip
from headwaiter.protocol.redaction import Redactor
from headwaiter.protocol.replies import Reply
from headwaiter.telemetry.attributes import Attributes

SWITCH = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
LONGEST = 16_000


def is_wanted() -> bool:
    return os.environ.get(SWITCH, "").strip().lower() in ("true", "span_only", "span_and_event")


def of(redact: Redactor, longest: int, event: ev.Event) -> Attributes:
    # Redacted first: a secret that was cut in two, or escaped as JSON, would not be found.
    return {
        name: clip(value if isinstance(value, str) else orjson.dumps(value).decode(), longest)
        for name, value in redact.json(_said(event)).items()
        if value is not None
    }


def _said(event: ev.Event) -> Attributes:
    match event:
        case ev.RunStarted():
            return _asked(event.goal) | {"user.id": event.user}
        case ev.RunFinished():
            return _answered(Reply(event.answer or "")) | {"error.message": event.error}
        case ev.MessageSent(message=message) if message.type == "dispatch":
            return _asked(message.payload["instruction"])
        case ev.MessageSent(message=message) if message.type == "result":
            return _answered(Reply(message.payload["answer"]))
        case ev.ModelFinished():
            return _answered(event.reply)
        case ev.ModelFailed():
            return {"error.message": event.detail}
        case ev.ToolStarted():
            return {"gen_ai.tool.call.arguments": event.arguments}
        case ev.ToolFinished():
            return {"gen_ai.tool.call.result": event.result}
        case ev.PlanMade():
            return {"headwaiter.plan": [[t.id, t.owner, t.instruction] for t in event.tasks]}
        case ev.AnswerReviewed():
            return {"headwaiter.why": event.problems or None}
        case ev.BrakeFired() | ev.BudgetWarning() | ev.ContextFolded():
            return {"headwaiter.why": event.why}
        case ev.InboxOpened():
            return {"headwaiter.escalation.summary": event.item.summary}
        case ev.InboxResolved():
            return {"headwaiter.inbox.by": event.by, "headwaiter.inbox.text": event.text}
        case ev.FeedbackGiven():
            return {"gen_ai.evaluation.explanation": event.text}
    return {}


def _asked(text: str) -> Attributes:
    return {"gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": text}]}]}


def _answered(reply: Reply) -> Attributes:
    parts: list[dict[str, Any]] = [{"type": "text", "content": reply.text}] if reply.text else []
    parts += [
        {"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in reply.calls
    ]
    reason = "length" if reply.cut_off else "tool_call" if reply.calls else "stop"
    return {"gen_ai.output.messages": [{"role": "assistant", "parts": parts, "finish_reason": reason}]}
