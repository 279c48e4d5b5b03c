"""A stored run as a case. What went well is expected again; what a person put right is expected put right."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ruamel.yaml import YAML

from headwaiter.errors import Conflict
from headwaiter.evals.scoring import Conversation
from headwaiter.protocol import events as ev
from headwaiter.protocol.fold import fold
from headwaiter.protocol.inbox import SYSTEM, Action, Item, Kind
from headwaiter.protocol.markers import clip
from headwaiter.protocol.messages import SUPERVISOR
from headwaiter.protocol.state import SUCCEEDED, State
from headwaiter.runtime.forks import Past

Decided = list[tuple[Item, ev.InboxResolved]]

#: The team was right to bring in a person for these. For any other kind, it should have managed alone.
RIGHTLY_ASKED = (Kind.APPROVAL, Kind.CONFLICT, Kind.REQUESTED, Kind.FLAGGED)
#: A case does not meet these again: they come of the day's faults, or after the run.
PASSING = (Kind.UNKNOWN_OUTCOME, Kind.TIMEOUT, Kind.MODEL_UNAVAILABLE, Kind.BUDGET, Kind.AUDIT)


def case_from(past: Past) -> dict[str, Any]:
    """Its thread's earlier runs become its earlier turns."""
    journals = [*past.earlier, past.events + past.pending]
    runs, started = [*map(fold, past.earlier), past.state], past.state.started
    if not (past.state.finished or past.state.opened or past.state.items):
        raise Conflict("This run is still under way. Make a case of it once it has ended or waits.")
    turns = [turn.goal for turn in runs[0].started.history] + [turn for j in journals for turn in _turns(j)]
    decided = _decided(journals[-1])
    repeated = [
        pair for journal in journals[:-1] for pair in _decided(journal) if pair[0].kind not in PASSING
    ]
    # The last run's calls are now expected as the reviewer left them, so a plain approval will do.
    approved = [(item, d) for item, d in decided if item.call_id and d.action is Action.APPROVE]
    repeated += [(item, replace(decision, arguments=None)) for item, decision in approved]
    writes = [call for run in runs for call in run.writes.values() if call.outcome in SUCCEEDED]
    case = {
        "name": f"{clip(' '.join(started.goal.split()), 60)} ({started.run_id})",
        **({"goal": turns[0]} if len(turns) == 1 else {"turns": turns}),
        "user": started.user,
        "tenant": started.tenant != "default" and started.tenant,
        "context": started.context,
        "results": {call.tool: call.result for call in writes},
        "decisions": [_decision(decision) for item, decision in repeated if item.approver == "reviewer"],
        "expect": _expect(runs, journals[-1], decided),
    }
    return {key: value for key, value in case.items() if value}


def as_yaml(case: dict[str, Any]) -> str:
    """A list of one, so that it can be appended to a file of cases."""
    yaml, stream = YAML(), io.StringIO()
    yaml.width = 4096
    yaml.dump([case], stream)
    return stream.getvalue()


def _turns(journal: Sequence[ev.Event]) -> Iterator[str]:
    confirmations = {item.id for item in _items(journal) if item.approver == "user"}
    for event in journal:
        match event:
            case ev.RunStarted(goal=text) | ev.UserSent(text=text):
                yield text
            case ev.InboxResolved(item_id=id, action=action) if id in confirmations:
                yield "yes" if action is Action.APPROVE else event.text or "no"


def _items(journal: Sequence[ev.Event]) -> list[Item]:
    return [event.item for event in journal if isinstance(event, ev.InboxOpened)]


def _decided(journal: Sequence[ev.Event]) -> Decided:
    """In the order in which the items opened, which is the order in which a case meets them."""
    made = {e.item_id: e for e in journal if isinstance(e, ev.InboxResolved) and e.by != SYSTEM}
    return [(item, made[item.id]) for item in _items(journal) if item.id in made]


def _decision(decision: ev.InboxResolved) -> Any:
    given = {"text": decision.text, "owner": decision.owner, "arguments": decision.arguments}
    given = {key: value for key, value in given.items() if value is not None}
    return {"action": decision.action.value, **given} if given else decision.action.value


def _expect(runs: list[State], journal: Sequence[ev.Event], decided: Decided) -> dict[str, Any]:
    last, seen = runs[-1], Conversation(runs, [])
    refused = [item for item, decision in decided if item.call_id and decision.action is Action.REJECT]
    refused = [item for item in refused if item.approver == "reviewer"]
    calls = [c for c in seen.calls if not any(c is last.calls[item.call_id or ""] for item in refused)]
    expect = _answer(last, journal, decided)
    # Whatever led to a bad answer is not worth keeping.
    if not expect:
        expect["owners"] = [owner for owner in seen.owners if owner != SUPERVISOR]
        expect["tools"] = [{"name": c.tool, "arguments": c.arguments} if c.write else c.tool for c in calls]
    if unwanted := sorted({item.details["tool"] for item in refused} - {call.tool for call in calls}):
        expect["not_tools"] = unwanted
    # After a thumbs-down, going to a person may be just what was wanted.
    elif not any(run.opened for run in runs[:-1]) and not _complaint(journal, decided):
        expect["escalates"] = _needs_a_person(journal, decided)
    return expect


def _needs_a_person(journal: Sequence[ev.Event], decided: Decided) -> bool:
    reassigned = {item.id for item, decision in decided if decision.action is Action.REASSIGN}
    items = [item for item in _items(journal) if item.approver == "reviewer" and item.id not in reassigned]
    return any(item.kind in (*RIGHTLY_ASKED, Kind.UNROUTABLE) for item in items)


def _complaint(journal: Sequence[ev.Event], decided: Decided) -> ev.FeedbackGiven | None:
    """The user's thumbs-down, unless a reviewer found that the answer was right."""
    feedback = next((event for event in reversed(journal) if isinstance(event, ev.FeedbackGiven)), None)
    upheld = any(
        item.details.get("reason") == "feedback" and d.action is Action.APPROVE for item, d in decided
    )
    return feedback if feedback and not feedback.good and not upheld else None


def _answer(run: State, journal: Sequence[ev.Event], decided: Decided) -> dict[str, Any]:
    """What is known of the right answer, if a person found fault with the team's."""
    bad: list[str | None] = []
    criteria: list[str | None] = []
    if feedback := _complaint(journal, decided):
        bad.append(run.finished.answer if run.finished else None)
        criteria.append(
            feedback.text and f'It meets this complaint about an earlier answer: "{feedback.text}"'
        )
    for item, decision in decided:
        if item.kind in (Kind.LOW_CONFIDENCE, Kind.AUDIT, Kind.STUCK) and decision.action in _CRITERIA:
            bad.append(item.details.get("answer"))
            criteria.append(decision.text and f'{_CRITERIA[decision.action]}: "{decision.text}"')
    right = [decision.text or "" for _, decision in decided if decision.action is Action.ANSWER]
    expect: dict[str, Any] = {}
    # An answer that was only incomplete is part of the right one.
    if excludes := [text for text in dict.fromkeys(bad) if text and not any(text in each for each in right)]:
        expect["excludes"] = excludes
    # A team with no model has no judge.
    if run.usage.model_calls and any(criteria):
        expect["judge"] = " ".join(filter(None, criteria))
    return expect


_CRITERIA = {
    Action.ANSWER: "It agrees in substance with this answer by a reviewer",
    Action.REJECT: "It meets this objection to an earlier answer",
}
