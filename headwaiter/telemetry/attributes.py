"""What each span says, in the GenAI conventions' names where they have one. None of it is content."""

from typing import Any

from headwaiter.protocol import events as ev
from headwaiter.protocol.inbox import Item
from headwaiter.protocol.messages import SUPERVISOR, Message
from headwaiter.protocol.replies import Charge

Attributes = dict[str, Any]

FAILURES = {ev.Outcome.ERROR: "tool_error", ev.Outcome.UNKNOWN: "unknown_outcome"}


def _known(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}


def run(started: ev.RunStarted) -> Attributes:
    return _known(
        {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.workflow.name": started.team,
            "gen_ai.conversation.id": started.thread,
            "headwaiter.run.id": started.run_id,
            "headwaiter.tenant": started.tenant,
        }
    )


def ending(event: ev.RunFinished) -> Attributes:
    failed = "run_failed" if event.status == "failed" else None
    return _known({"headwaiter.confidence": event.confidence, "error.type": failed})


def feedback(event: ev.FeedbackGiven) -> Attributes:
    return {
        "gen_ai.evaluation.name": "feedback",
        "gen_ai.evaluation.score.label": "good" if event.good else "bad",
    }


def stage(event: ev.StageStarted) -> Attributes:
    deadline = event.deadline and event.deadline.isoformat()
    return _known({"headwaiter.owner": SUPERVISOR, "headwaiter.deadline": deadline})


def stage_outcome(event: ev.Event) -> Attributes:
    if isinstance(event, ev.PlanMade):
        return {"headwaiter.route": event.route}
    return {"headwaiter.review.problems": len(event.problems)} if isinstance(event, ev.AnswerReviewed) else {}


def agent(dispatch: Message) -> Attributes:
    return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": dispatch.owner,
        "headwaiter.task.id": dispatch.task_id,
        "headwaiter.owner": dispatch.owner,
        "headwaiter.deadline": dispatch.deadline.isoformat(),
    }


def agent_outcome(message: Message) -> Attributes:
    payload = message.payload
    if message.type == "result":
        return {"headwaiter.status": payload["status"], "headwaiter.confidence": payload["confidence"]}
    return _known({"headwaiter.status": "waiting", "error.type": payload.get("kind")})


def note(event: ev.Event) -> Attributes:
    return _known({f"headwaiter.{name}": getattr(event, name, None) for name in ("brake", "budget", "owner")})


def chat(event: ev.ModelStarted) -> Attributes:
    # The conventions name a provider by its API, and every model here is called through OpenAI's.
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": event.model,
    }


def chat_outcome(event: ev.ModelFinished) -> Attributes:
    unusual = {
        "gen_ai.response.finish_reasons": event.reply.cut_off and ("length",),
        "gen_ai.usage.cache_read.input_tokens": event.charge.cached_tokens,
        "gen_ai.usage.reasoning.output_tokens": event.charge.reasoning_tokens,
        "headwaiter.usage.estimated": event.charge.estimated,
    }
    return {name: value for name, value in unusual.items() if value}


def usage(spent: Charge) -> Attributes:
    tokens = {
        "gen_ai.usage.input_tokens": spent.input_tokens,
        "gen_ai.usage.output_tokens": spent.output_tokens,
    }
    return tokens if spent.cost_usd is None else {**tokens, "headwaiter.cost_usd": spent.cost_usd}


def tool(event: ev.ToolStarted | ev.ToolFinished) -> Attributes:
    named: Attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": event.tool[:64],
        "gen_ai.tool.call.id": event.call_id,
    }
    if isinstance(event, ev.ToolStarted) and event.write:
        named["headwaiter.tool.write"] = True
    return named


def tool_outcome(event: ev.ToolFinished) -> Attributes:
    return _known({"headwaiter.status": event.outcome.value, "error.type": FAILURES.get(event.outcome)})


def escalation(item: Item) -> Attributes:
    return _known(
        {
            "headwaiter.escalation.kind": item.kind.value,
            "headwaiter.escalation.reason": item.details.get("reason") or item.details.get("budget"),
        }
    )


def wait(item: Item) -> Attributes:
    return escalation(item) | _known(
        {
            "headwaiter.inbox.id": item.id,
            "headwaiter.owner": item.approver,
            "headwaiter.deadline": item.expires_at and item.expires_at.isoformat(),
            "gen_ai.tool.name": item.details.get("tool"),
        }
    )
