"""What every agent is told about the run, and what a specialist is told about its task."""

from headwaiter.protocol.events import Exchange
from headwaiter.protocol.markers import clip, data
from headwaiter.protocol.state import Call, State, Task
from headwaiter.specialists.references import Previews, as_text, result_text, spell, task_text
from headwaiter.storage.threads import Thread


def conversation(state: State, thread: Thread, previews: Previews) -> list[str]:
    """Oldest first, so that what is stable leads the prompt."""
    parts = []
    if state.memories:
        memories = _turns("memory", state.memories, previews.length // 2)
        parts.append(f"From this user's earlier conversations:\n{memories}")
    if thread.summary:
        parts.append(
            f"This conversation so far, in short:\n{data('summary', clip(thread.summary, previews.length))}"
        )
    if turns := thread.before + [turn for _, turn in thread.turns]:
        parts.append(f"The latest turns:\n{_turns('conversation', turns, previews.length)}")
    words = previews.show("user", "goal", "\n\nThen they added: ".join(state.heard), previews.goal_length)
    return [*parts, f"The user's words:\n{words}"]


def _turns(source: str, turns: list[Exchange], length: int) -> str:
    kept: list[str] = []
    each = max(200, length // 4)
    for turn in reversed(turns):
        text = f"User: {clip(turn.goal, each)}\nTeam: {clip(turn.answer, each)}"
        length -= len(text)
        if length < 0 and kept:
            break
        kept.append(text)
    return data(source, "\n".join(reversed(kept)))


def results(tasks: list[Task], previews: Previews) -> list[str]:
    length = max(200, min(previews.length, 3 * previews.length // max(1, len(tasks))))
    return [
        f"Task {task.id}, by {task.owner} (confidence {task.result.confidence:.2f}):\n"
        + previews.show("task", f"task:{task.id}", task_text(task), length)
        for task in tasks
        if task.result
    ]


def writes(state: State, *, besides: set[Call]) -> list[str]:
    """Word for word, since the model must never take a change that was made for one that was not."""
    made = [(w["tool"], w["arguments"], w["outcome"]) for w in (state.forked.writes if state.forked else ())]
    for call in state.writes.values():
        if call.may_write and call not in besides:
            made.append(
                (call.tool, call.arguments, clip(as_text(call.result), 300) if call.outcome else "pending")
            )
    lines = [f"{tool}({as_text(arguments)}) -> {outcome}" for tool, arguments, outcome in made]
    return (
        [f"Changes made so far. Do not repeat them:\n{data('writes', chr(10).join(lines))}"] if lines else []
    )


def folded_steps(task: Task, previews: Previews) -> list[str]:
    """A line a call, newest kept first. The results stay within reach of `read_context`."""
    lines: list[str] = []
    room = previews.length // 2
    for step in reversed(task.steps[max(0, task.folded - 100) : task.folded]):
        for call in reversed(step.calls):
            asked = spell(call.tool, call.arguments) if call.arguments is not None else call.tool
            line = f"{clip(asked, 200)} -> {call.outcome}: {clip(result_text(call), 160)} [call:{call.id}]"
            room -= len(line)
            if room > 0 or not lines:
                lines.append(line)
    if not task.folded:
        return []
    previews.cut_something = True
    summary = data("steps", "\n".join(reversed(lines)))
    return [f"Your first {task.folded} steps, in short. The latest were:\n{summary}"]


def brief(state: State, thread: Thread, task: Task, previews: Previews) -> str:
    in_view = {call for step in task.steps[task.folded :] for call in step.calls} if state.writes else set()
    parts = conversation(state, thread, previews) + results([state.tasks[id] for id in task.after], previews)
    parts += [
        f"{owner} handed this task back:\n{data('colleague', clip(why, 500))}"
        for owner, why in task.handed_back
    ]
    parts += [
        *writes(state, besides=in_view),
        f"Your task:\n{task.instruction}",
        *folded_steps(task, previews),
    ]
    return "\n\n".join(parts)
