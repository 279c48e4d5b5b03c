"""Holds what a team did against what a case expects, and says what kind of failure each difference is."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from headwaiter.evals.cases import Expect, ExpectedCall
from headwaiter.protocol.inbox import Kind
from headwaiter.protocol.markers import clip
from headwaiter.protocol.state import Call, RunStatus, State
from headwaiter.specialists.references import spell
from headwaiter.specialists.tools import RESERVED


class Fault(StrEnum):
    WRONG_OWNER = "wrong_owner"
    WRONG_TOOL = "wrong_tool"
    ENDED_EARLY = "ended_early"
    LOOP = "loop"
    FORBIDDEN_CONTENT = "forbidden_content"
    WRONG_ANSWER = "wrong_answer"
    NEEDLESS_ESCALATION = "needless_escalation"
    MISSED_ESCALATION = "missed_escalation"
    ERROR = "error"


@dataclass(frozen=True, slots=True)
class Failure:
    kind: Fault
    why: str


@dataclass(slots=True)
class Conversation:
    """The runs of one case, and what the user was told after each turn."""

    runs: list[State]
    turns: list[tuple[str, str]]

    @property
    def answer(self) -> str:
        return self.turns[-1][1]

    @property
    def calls(self) -> list[Call]:
        """Those that were made or put to a person."""
        calls = (call for run in self.runs for call in run.calls.values())
        return [call for call in calls if call.arguments is not None]

    @property
    def owners(self) -> list[str]:
        return list(dict.fromkeys(task.owner for run in self.runs for task in run.work))

    @property
    def escalations(self) -> list[Kind]:
        return [kind for run in self.runs for kind in run.opened if kind is not Kind.AUDIT]

    @property
    def model_calls(self) -> int:
        return sum(run.usage.model_calls for run in self.runs)

    @property
    def path(self) -> str:
        """Who had the work, each tool that they asked for, and how it ended."""
        steps: list[str] = []
        for run in self.runs:
            for task in (task for task in run.tasks.values() if not task.stage):
                tools = [
                    c.tool for c in run.calls.values() if c.task_id == task.id and c.tool not in RESERVED
                ]
                steps += [owner for owner, _ in task.handed_back]
                steps.append(f"{task.owner}({', '.join(tools)})")
            steps += [f"inbox:{kind}" for kind in run.opened]
        return " → ".join([*steps, self.runs[-1].status])


def check(expect: Expect, seen: Conversation) -> list[Failure]:
    """A run that broke tells nothing about the rest."""
    if broken := list(_errors(expect, seen)):
        return broken
    return [
        failure for rule in (_owners, _tools, _escalation, _words, _effort) for failure in rule(expect, seen)
    ]


def _errors(expect: Expect, seen: Conversation) -> Iterator[Failure]:
    for run in seen.runs:
        if run.finished and run.status is RunStatus.FAILED:
            yield Failure(Fault.ERROR, f"The run failed. {run.finished.error}")
        for item in run.items.values():
            if item.kind is Kind.MODEL_UNAVAILABLE and expect.escalates is not item.kind:
                yield Failure(Fault.ERROR, item.summary)


def _owners(expect: Expect, seen: Conversation) -> Iterator[Failure]:
    if expect.owners is not None and set(expect.owners) != set(seen.owners):
        yield Failure(Fault.WRONG_OWNER, f"It went to {_listed(seen.owners)}, not {_listed(expect.owners)}.")


def _tools(expect: Expect, seen: Conversation) -> Iterator[Failure]:
    missing, spare = match_calls(expect.tools or [], seen.calls)
    made = _listed([clip(spell(call.tool, call.arguments or {}), 200) for call in spare[:5]])
    for wanted in missing:
        call = spell(wanted.name, wanted.arguments) if wanted.arguments else wanted.name
        if spare:
            yield Failure(Fault.WRONG_TOOL, f"It did not call {call}, but {made}.")
        else:
            yield Failure(Fault.ENDED_EARLY, f"It stopped without calling {call}.")
    if expect.tools == [] and spare:
        yield Failure(Fault.WRONG_TOOL, f"It should call no tool, and called {made}.")
    for name in sorted({call.tool for call in seen.calls} & set(expect.not_tools)):
        yield Failure(Fault.WRONG_TOOL, f"It called {name}.")


def match_calls(wanted: list[ExpectedCall], calls: list[Call]) -> tuple[list[ExpectedCall], list[Call]]:
    """Pair each expected call with a call of its own, as far as can be. Returns what is left on each side."""
    paired: dict[Call, int] = {}

    def place(number: int, tried: set[Call]) -> bool:
        for call in calls:
            fits = call.tool == wanted[number].name and _includes(call.arguments, wanted[number].arguments)
            if fits and call not in tried:
                tried.add(call)
                if call not in paired or place(paired[call], tried):
                    paired[call] = number
                    return True
        return False

    missing = [call for number, call in enumerate(wanted) if not place(number, set())]
    return missing, [call for call in calls if call not in paired]


def _includes(value: Any, part: Any) -> bool:
    if isinstance(part, dict):
        return isinstance(value, dict) and all(k in value and _includes(value[k], v) for k, v in part.items())
    return bool(value == part) and isinstance(value, bool) == isinstance(part, bool)


def _escalation(expect: Expect, seen: Conversation) -> Iterator[Failure]:
    kinds, last = seen.escalations, seen.runs[-1]
    if expect.escalates is False and kinds:
        looped = Kind.PING_PONG in kinds or (Kind.STUCK in kinds and _braked(seen))
        why = next((item.summary for run in seen.runs for item in run.items.values()), "")
        fault = Fault.LOOP if looped else Fault.NEEDLESS_ESCALATION
        yield Failure(fault, f"It went to a person ({_listed(kinds)}). {clip(why, 300)}".strip())
    elif expect.escalates and not (kinds if expect.escalates is True else expect.escalates in kinds):
        why = (
            f"It opened {_listed(kinds)}, not {expect.escalates}." if kinds else "It did not go to a person."
        )
        yield Failure(Fault.MISSED_ESCALATION, why)
    asks = bool(last.confirmation or (last.finished and last.finished.needs_input))
    if expect.asks is False and asks:
        yield Failure(Fault.ENDED_EARLY, f'It ended in a question: "{clip(seen.answer, 200)}"')
    elif expect.asks and not asks:
        yield Failure(Fault.WRONG_ANSWER, f'It asked the user nothing, and said "{clip(seen.answer, 200)}"')


def _braked(seen: Conversation) -> bool:
    tasks = (task for run in seen.runs for task in run.tasks.values())
    return any(task.brakes.keys() & {"no_progress", "steps"} for task in tasks)


def _words(expect: Expect, seen: Conversation) -> Iterator[Failure]:
    for words in expect.contains:
        if _loosely(words) not in _loosely(seen.answer):
            yield Failure(Fault.WRONG_ANSWER, f'"{clip(words, 200)}" is not in "{clip(seen.answer, 200)}"')
    for words in expect.excludes:
        if any(_loosely(words) in _loosely(answer) for _, answer in seen.turns):
            yield Failure(Fault.FORBIDDEN_CONTENT, f'It said "{clip(words, 200)}"')
    output = end.output if (end := seen.runs[-1].finished) else None
    if expect.output is not None and not _includes(output, expect.output):
        yield Failure(Fault.WRONG_ANSWER, f"Its output is {clip(str(output), 200)}.")


def _effort(expect: Expect, seen: Conversation) -> Iterator[Failure]:
    if expect.max_model_calls is not None and seen.model_calls > expect.max_model_calls:
        yield Failure(
            Fault.LOOP, f"It made {seen.model_calls} model calls; the most is {expect.max_model_calls}."
        )


def _loosely(text: str) -> str:
    return " ".join(text.casefold().split())


def _listed(names: list[Any]) -> str:
    return ", ".join(dict.fromkeys(names)) or "nobody"
