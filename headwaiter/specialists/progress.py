"""The brakes on a task that is getting nowhere. The loop applies them before each step."""

import re

from headwaiter.protocol.events import Outcome
from headwaiter.protocol.inbox import Halt, Kind
from headwaiter.protocol.markers import clip
from headwaiter.protocol.state import Call, Step, Task
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.references import result_text

# A barren step scores 1, or 2 if it only repeats one of the two before it. Anything new wipes the score.
WARN_AT = 4
STOP_AT = 6
_LOOK_BACK = 16
_STEPS_LEFT_NOTICE = 3
_WORD = re.compile(r"\w+")


def check(desk: Desk) -> None:
    task = desk.task
    if not task.steps_taken:
        return
    last, left = task.steps[-1], desk.office.limits.steps - task.steps_taken
    if left <= 0:
        summary = (
            f"{task.owner} used all {task.steps_taken} of its steps without finishing: {task.instruction}"
        )
        raise Halt(Kind.STUCK, summary, reason="steps")
    if (score := _barren_score(task)) >= WARN_AT:
        _change_course(desk, last, score)
    if not last.calls and not last.notes:
        desk.brake(
            "no_call", "The model called no tool.", "Reply by calling a tool. If you are done, call finish."
        )
    if left == _STEPS_LEFT_NOTICE and task.steps_taken >= left and "steps" not in task.brakes:
        note = f"You have {left} steps left. Do you have enough to answer? If so, call finish now."
        desk.brake("steps", f"{left} steps are left.", note)


def _change_course(desk: Desk, last: Step, score: int) -> None:
    task = desk.task
    path = ", ".join(sorted({call.tool for call in last.calls})) or "replying without a tool"
    if "no_progress" not in task.brakes:
        note = (
            f"Stop: {path} is giving you nothing new, so that path is dead. Try another way, or call finish."
        )
        desk.brake("no_progress", f"{path} keeps giving nothing new.", note)
    elif task.brakes["no_progress"] < len(task.steps) and score >= STOP_AT:
        lately = f" Last result: {clip(result_text(last.calls[-1]), 200)}" if last.calls else ""
        raise Halt(
            Kind.STUCK, f"{task.owner} is making no progress with {path}.{lately}", reason="no_progress"
        )


def _barren_score(task: Task) -> int:
    steps = task.steps[max(task.counted_from, len(task.steps) - _LOOK_BACK) :]
    score = 0
    while steps and score < STOP_AT:
        step = steps.pop()
        if any(call.write and call.outcome is Outcome.OK for call in step.calls):
            break
        if any(call.outcome is Outcome.OK and not _repeats(call, steps) for call in step.calls):
            break
        score += 2 if all(_repeats(call, steps[-2:]) for call in step.calls) else 1
    return score


def _repeats(call: Call, earlier: list[Step]) -> bool:
    """Nearly the same call gave the same result. Another id, page or result is progress."""
    for other in (other for step in earlier for other in step.calls):
        if other.tool == call.tool and other.outcome is call.outcome and other.result == call.result:
            mine, theirs = _words(call), _words(other)
            differences = mine ^ theirs
            if len(differences) <= len(mine & theirs) - 2 or not differences:
                return not any(character.isdigit() for word in differences for character in word)
    return False


def _words(call: Call) -> set[str]:
    return set(_WORD.findall(call.asked.arguments.casefold()))
