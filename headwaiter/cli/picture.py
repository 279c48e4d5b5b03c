"""A run drawn as a tree of its tasks and their calls, and an inbox item drawn as a card."""

import shlex
from collections.abc import Callable, Container, Iterator
from typing import Any

import orjson
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from headwaiter.cli.screen import clipped, count, dollars, hint, line, text, when
from headwaiter.models import whole_object
from headwaiter.protocol.events import Outcome, Stage
from headwaiter.protocol.inbox import Action, Item
from headwaiter.protocol.state import SUCCEEDED, TASK_ENDED, Call, CallStatus, State, Task, TaskStatus
from headwaiter.protocol.views import Run
from headwaiter.specialists.references import as_text, spell

ROUTES = {
    "rule": "routed by a rule",
    "shortcut": "clearly for one specialist, so not planned",
    "model": "planned by the model",
    "local": "split and routed with no language model",
    "fixed": "the team's fixed plan",
    "thread": "answers the last question",
}
STYLES = {"done": "green", "waiting": "yellow", "failed": "red", "cancelled": "dim"}
_STAGES = {
    Stage.GUARD: "checking the request",
    Stage.PLAN: "planning",
    Stage.WRITE_UP: "writing the answer",
    Stage.REVIEW: "reviewing the answer",
    Stage.JOB: "working through the rows",
}
# A mark, its style, and words where the mark does not say enough. Whatever is not here is under way.
_MARKS: dict[str | None, tuple[str, str, str]] = {
    TaskStatus.PENDING: ("·", "dim", ""),
    TaskStatus.WAITING: ("!", "yellow", "waits for a person"),
    TaskStatus.NEEDS_INPUT: ("?", "yellow", "asks the user"),
    TaskStatus.DONE: ("✓", "green", ""),
    TaskStatus.CANCELLED: ("✗", "dim", "cancelled"),
    CallStatus.NEW: ("·", "dim", ""),
    Outcome.OK: ("✓", "green", ""),
    Outcome.EMPTY: ("○", "dim", "found nothing"),
    Outcome.ERROR: ("✗", "red", ""),
    Outcome.REJECTED: ("✗", "yellow", "rejected"),
    Outcome.SKIPPED: ("·", "dim", "not run"),
    Outcome.UNKNOWN: ("?", "red", "may or may not have happened"),
}
_SPINNER = Spinner("dots", style="cyan")
# The rest of an item's details are for programs.
_DETAILS = ("tool", "earlier", "answer", "output", "evidence", "problems", "reasons", "messages", "owners")
_WORDED: dict[str, Callable[[Any], str]] = {
    "owners": ", ".join,
    "earlier": lambda write: f"{spell(write['tool'], write['arguments'])} in {write['run_id']}",
}


def picture(state: State, seen: Container[Task | Call] = (), *, moving: bool = False) -> Tree:
    """It leaves out the tasks and calls that were `seen` finished in an earlier picture."""
    root = Text.assemble(("supervisor", "bold"), (f"  {ROUTES[state.route]}" if state.route else "", "dim"))
    tree = Tree(root, guide_style="dim")
    for task in state.tasks.values():
        if task.stage and task.status not in TASK_ENDED:
            tree.add(_row(task.status, Text(_STAGES[task.stage]), "", moving))
        elif not task.stage and task not in seen:
            branch = tree.add(_task(state, task, moving))
            for call in _calls(state, task):
                if call not in seen:
                    branch.add(_call(call, moving))
    return tree


def finished(state: State) -> set[Task | Call]:
    calls = [call for call in state.calls.values() if call.status is CallStatus.DONE]
    return {*state.having(TaskStatus.DONE), *calls}


def _task(state: State, task: Task, moving: bool) -> RenderableType:
    label = Text.assemble((line(task.owner), "bold cyan"), f"  {line(task.instruction[:400])}")
    note = ""
    if task.status is TaskStatus.DONE and task.result:
        note = "settled by a person" if task.by_person else f"confidence {task.result.confidence:.2f}"
    elif task.status is TaskStatus.PENDING and task.after:
        note = f"after {', '.join(dict.fromkeys(state.tasks[id].owner for id in task.after))}"
    elif task.status is TaskStatus.WAITING and task.open_calls:
        note = "waits"  # Its call says for what.
    return _row(task.status, label, note, moving)


def _calls(state: State, task: Task) -> Iterator[Call]:
    return (call for call in state.calls.values() if call.task_id == task.id and call.tool != "finish")


def _call(call: Call, moving: bool) -> RenderableType:
    given = call.asked.arguments
    if (arguments := call.arguments or whole_object(given)) is not None:
        given = ", ".join(as_text(value) for value in arguments.values() if value is not None)
    label = Text.assemble(line(call.tool), (f"({line(given[:300])})", "dim"))
    if call.outcome is Outcome.ERROR:
        return Group(
            _row(call.outcome, label, "", moving),
            clipped(Text(f"  {line(call.result).partition(' Hint: ')[0]}", "red")),
        )
    status = call.outcome if call.status is CallStatus.DONE else call.status
    return _row(status, label, "written" if call.write and status in SUCCEEDED else "", moving)


def _row(status: str | None, label: Text, note: str, moving: bool) -> Table:
    """One line: a long label is cut short, and the note never is."""
    mark, style, words = _MARKS.get(status, ("›", "cyan", ""))
    row = Table.grid(padding=(0, 1))
    row.add_column(width=1, no_wrap=True)
    row.add_column()
    row.add_column(no_wrap=True)
    row.add_row(
        _SPINNER if moving and status not in _MARKS else Text(mark, style),
        clipped(label),
        Text(f" {note or words}" if note or words else "", style),
    )
    return row


def totals(state: State) -> Text:
    """The run's status, and what it has cost."""
    usage, parts = state.usage, []
    if state.finished and state.finished.confidence is not None:
        parts.append(f"confidence {state.finished.confidence:.2f}")
    if usage.model_calls:
        tokens = usage.input_tokens + usage.output_tokens
        parts += [count(usage.model_calls, "model call"), count(tokens, "token"), dollars(usage.cost_usd)]
    elif state.route == "local" or (state.calls and not state.forked):
        parts.append("no language model")
    return Text.assemble((state.status, STYLES.get(state.status, "cyan")), (" · ".join(["", *parts]), "dim"))


def whole(run: Run, state: State) -> list[RenderableType]:
    """A run that is not being followed."""
    facts = {"team": run.team, "user": run.user, "thread": run.thread, "version": run.version}
    about = " · ".join([when(run.started_at), *(f"{name} {value}" for name, value in facts.items() if value)])
    return [text(run.goal, "bold"), text(about, "dim"), "", picture(state), totals(state), *outcome(run)]


def outcome(run: Run) -> Iterator[Text]:
    """The answer, and what is left to do about the run."""
    if run.answer:
        yield text(f"\n{run.answer}")
    if run.error:
        yield text(run.error, "red")
    if run.needs_input and run.thread:
        yield text(f"\nThat is a question. Answer it with --thread {shlex.quote(run.thread)}.", "dim")
    elif run.needs_input:
        yield text("\nThat is a question. Answer it in a thread: use `chat` or --thread.", "dim")
    for item in run.inbox:
        yield Text()
        if item.summary != run.answer:
            yield text(f"{item.kind}: {item.summary}", "yellow")
        yield how_to_decide(item)


def spoken(by: str, words: str) -> Text:
    return Text.assemble(text(f"{by}> ", "bold magenta"), text(words))


def how_to_decide(item: Item) -> Text:
    action = item.actions[0]
    more = {Action.ANSWER: " TEXT", Action.REASSIGN: " OWNER"}.get(action, "")
    return hint(f"inbox {action} {item.id}{more}", f"or {', '.join(item.actions[1:])}")


def card(item: Item) -> Panel:
    """Nothing is cut short here: this is what a person approves."""
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim", no_wrap=True)
    facts.add_column(overflow="fold")
    for name in _DETAILS:
        if value := item.details.get(name):
            facts.add_row(name, text(_WORDED.get(name, as_text)(value)))
        if name == "tool":
            for argument, value in (item.details.get("arguments") or {}).items():
                facts.add_row(f"  {line(argument)}", text(_spelt(value)))
    body = Table.grid()
    body.add_column(min_width=len(item.id) + 2, overflow="fold")  # Or a narrow card would cut its id short.
    body.add_row(Group(text(item.summary), facts) if facts.rows else text(item.summary))
    title = f"{item.kind}, for the {item.approver}"
    return Panel.fit(
        body, title=title, title_align="left", subtitle=item.id, subtitle_align="right", border_style="yellow"
    )


def _spelt(value: object) -> str:
    """Code or a letter is read line by line. The bar keeps a line of it from passing for another argument."""
    if isinstance(value, str) and "\n" in value:
        return "\n".join(f"| {each}" for each in value.split("\n"))
    return orjson.dumps(value).decode()
