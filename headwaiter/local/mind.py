"""A specialist with no language model: it picks one tool, fills in its arguments, and words the result."""

import asyncio
import re
from dataclasses import dataclass
from typing import Any

import orjson

from headwaiter.local import wording
from headwaiter.local.intent import Intent
from headwaiter.local.parameters import IDENTIFIERS, Form, Parameter, find, spaced
from headwaiter.local.reader import MAX_GOAL, Choice, Reader
from headwaiter.models import Model
from headwaiter.protocol.events import LocalDecided, Outcome
from headwaiter.protocol.markers import clip
from headwaiter.protocol.messages import WHOLE_GOAL
from headwaiter.protocol.replies import Reply, ToolCall
from headwaiter.protocol.state import SUCCEEDED, Call, Task
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.post import Post
from headwaiter.specialists.references import result_text
from headwaiter.specialists.tools import Tool
from headwaiter.text.requests import asks

MOST_CALLS = 5
#: After this many answers or calls that led nowhere, a person takes over.
MOST_MISSES = 2

_ANOTHER = re.compile(r"\b(?:other|another|different)\b", re.IGNORECASE)
_NEVER_MIND = re.compile(
    r"\W*(?:no\W+)?(?:never ?mind|forget (?:about )?it|no thanks|stop|算了)\W*", re.IGNORECASE
)
_FIRST = re.compile(r"\b(?:first|before)\b|\b(?:sign|log)(?:ged|ed)? in\b|请先", re.IGNORECASE)


class LocalMind:
    model: Model | None = None

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    async def take_step(self, post: Post, desk: Desk) -> None:
        thread, state = desk.journal.thread, desk.state
        turns = thread.before + [turn for _, turn in thread.turns]
        said = [*(text for turn in turns for text in (turn.answer, turn.goal)), *state.heard]
        is_general = state.route == "fixed" or desk.task.instruction == WHOLE_GOAL
        step = _Step(
            reader=self._reader,
            own=list(post.tools.values()),
            tools={tool.name: tool for tool in await post.offered(desk)},
            task=desk.task,
            request=state.heard[-1] if is_general else desk.task.instruction,
            answer=state.heard[0],
            said=[text[:MAX_GOAL] for text in reversed(said)],
            whole=desk.task.instruction == WHOLE_GOAL,
        )
        desk.journal.record(LocalDecided(task_id=desk.task.id, reply=await asyncio.to_thread(step.decide)))


@dataclass(slots=True, kw_only=True)
class _Step:
    """Works out one step from the last. It changes nothing."""

    reader: Reader
    own: list[Tool]
    tools: dict[str, Tool]
    """Those of its own that this user may use."""
    task: Task
    request: str
    answer: str
    """The user's answer, if the last step was a question."""
    said: list[str]
    """The conversation, latest first."""
    whole: bool
    """No planner has split the request."""

    def decide(self) -> Reply:
        intent = Intent.of(self.task)
        if intent is None or intent.tool not in self.tools:
            return self._begin()
        calls = self.task.steps[-1].calls
        if calls[0].tool != "finish":
            return self._conclude(intent, calls)
        if orjson.loads(calls[0].asked.arguments)["status"] == "need_input":
            return self._hear(intent)
        return _give_up(f"Its answer was sent back, and it has no other. {result_text(calls[0])}")

    # Choosing a tool and its arguments

    def _begin(self) -> Reply:
        if self.whole and len(self.reader.requests(self.request)) > 1:
            return _give_up(f'"{clip(self.request, 300)}" makes several requests.')
        choice = self.reader.choose(self.request, self.own)
        # A rule, a plan or a person has chosen the owner, so a lone tool needs no further choice.
        if choice is None and len(self.own) == 1:
            choice = Choice(self.own[0], confidence=1)
        if choice is None:
            return _give_up(f'None of its tools clearly serves "{clip(self.request, 300)}"')
        if choice.tool.name not in self.tools:
            return _give_up(f'This user may not use {choice.tool.name}, for "{clip(self.request, 300)}"')
        return self._proceed(self._intent(choice, self.request))

    def _intent(self, choice: Choice, request: str) -> Intent:
        parameters = self.reader.parameters[choice.tool]
        values = find(parameters, request[:MAX_GOAL])
        for parameter in (p for p in parameters if p.required and p.name not in values):
            if parameter.form is Form.REQUEST:
                values[parameter.name] = [request]
            elif parameter.form in IDENTIFIERS and not _ANOTHER.search(request):
                taken = [value for found in values.values() for value in found]
                earlier = (find(parameters, text).get(parameter.name) for text in self.said)
                # Only the latest mention counts, and only if it names one thing.
                if len(latest := next(filter(None, earlier), [])) == 1 and latest[0] not in taken:
                    values[parameter.name] = latest
        return Intent(choice.tool.name, request, choice.confidence, values)

    def _proceed(self, intent: Intent, preface: str = "") -> Reply:
        """Call the tool, or ask for the first thing that it lacks."""
        parameters = self.reader.parameters[self.tools[intent.tool]]
        if self.tools[intent.tool].needs_model:
            return _give_up(f'Only a language model can use {intent.tool}, for "{clip(intent.request, 300)}"')
        if intent.misses >= MOST_MISSES:
            return _give_up(f'{intent.tool} got nowhere with "{clip(intent.request, 300)}". {preface}')
        if hard := [p.name for p in parameters if p.required and p.form is Form.STRUCTURE]:
            return _give_up(f"{intent.tool} needs {hard[0]}, which only a language model could fill in.")
        calls: list[dict[str, Any]] = [{}]
        for parameter in parameters:
            values = intent.values.get(parameter.name, [])
            if parameter.many and values:
                values = [values]
            # Two orders mean a call for each. Two amounts mean a question.
            each = parameter.form in IDENTIFIERS and len(calls) == 1 and 1 < len(values) <= MOST_CALLS
            if len(values) == 1 or (each and all(re.search(r"[\d@]", value) for value in values)):
                calls = [call | {parameter.name: value} for call in calls for value in values]
            elif values or parameter.required:
                intent.asked = parameter.name
                return _finish("need_input", f"{preface} {wording.question(parameter, values)}", intent)
        return _reply(intent, [(intent.tool, arguments) for arguments in calls])

    def _hear(self, intent: Intent) -> Reply:
        """Carry on with the user's answer, unless they have turned to something else."""
        answer, tool = self.answer, self.tools[intent.tool]
        if _NEVER_MIND.fullmatch(answer):
            return _finish("done", "All right.", intent, evidence=[answer])
        parameters = self.reader.parameters[tool]
        asked = next((parameter for parameter in parameters if parameter.name == intent.asked), None)
        values = asked.answered(answer[:MAX_GOAL]) if asked else []
        # Dictated text, such as an e-mail's, may be about anything. Only a question turns away from it.
        is_dictated = asked and asked.form is Form.WORDS and not tool.read_only
        may_turn = answer.rstrip().endswith(("?", "？")) if is_dictated else asks(answer) or not values
        choice = self.reader.choose(answer) if may_turn else None
        if choice and choice.tool is not tool:
            if self.tools.get(choice.tool.name) is not choice.tool or len(self.reader.requests(answer)) > 1:
                return _finish("not_mine", "The user has turned to something else.", intent)
            instead = self._intent(choice, answer)
            instead.then = None if asks(answer) else intent.then  # Another way of signing in, perhaps.
            return self._proceed(instead)
        if asked and values:
            # They may have given more than was asked for.
            others = find(parameters, answer[:MAX_GOAL]) if asked.form is not Form.WORDS else {}
            more = {name: found for name, found in others.items() if found != values}
            intent.values = more | intent.values | {asked.name: values}
            return self._proceed(intent)
        if asked is None:
            return _give_up(f'{intent.tool} is still held up, and the user said "{clip(answer, 300)}"')
        intent.misses += 1
        return self._proceed(intent, f"I could not find the {asked.label} in that.")

    # Making something of the outcome

    def _conclude(self, intent: Intent, calls: list[Call]) -> Reply:
        tool = self.tools[intent.tool]
        if failed := [call for call in calls if call.outcome not in (*SUCCEEDED, Outcome.REJECTED)]:
            return self._recover(intent, failed[0], partly=len(failed) < len(calls))
        if intent.then and calls[0].outcome is Outcome.OK and intent.then.tool in self.tools:
            return self._proceed(intent.then)
        if intent.then and calls[0].outcome is Outcome.EMPTY:
            intent.values, intent.misses = {}, intent.misses + 1
            return self._proceed(intent, _told(tool, calls[0]))
        by_request = any(p.form is Form.REQUEST for p in self.reader.parameters[tool])
        if by_request and calls[0].outcome is Outcome.EMPTY:
            return _give_up(f'{tool.name} found nothing for "{clip(intent.request, 300)}"')
        try:
            answer = "\n".join(_told(tool, call) for call in calls)
        except (LookupError, TypeError, ValueError) as error:
            result = clip(result_text(calls[0]), 300)
            return _give_up(
                f"{tool.name} ran, but its reply template does not suit the result ({error!r}): {result}"
            )
        output = calls[0].result if len(calls) == 1 else None
        return _finish("done", answer, intent, evidence=[_quote(call) for call in calls], output=output)

    def _recover(self, intent: Intent, call: Call, *, partly: bool) -> Reply:
        tool, error = self.tools[intent.tool], result_text(call)
        message = error.partition(" Hint: ")[0]  # A hint is written for a model.
        if not partly and not intent.blocked and not intent.then and (first := self._called_for(error, tool)):
            intent.blocked, intent.asked = True, None
            if self.tools.get(first.name) is not first:
                # It is a colleague's. The user's answer will be planned, and this task taken up after it.
                needs = [p for p in self.reader.parameters[first] if p.required][:1]
                return _finish(
                    "need_input", " ".join([message, *(wording.question(p, []) for p in needs)]), intent
                )
            before = self._intent(Choice(first, intent.confidence), intent.request)
            before.then = intent
            return self._proceed(before, message)
        # A lookup that refuses a value, by naming it or its parameter, may have been given a mistyped one.
        if tool.read_only and not partly and (wrong := self._blamed(intent, error)):
            intent.misses += 1
            del intent.values[wrong.name]
            return self._proceed(intent, "That did not work." if _is_internal(message) else message)
        return _give_up(f'{tool.name} failed for "{clip(intent.request, 300)}": {error}')

    def _called_for(self, error: str, failed: Tool) -> Tool | None:
        """The tool that an error such as "Sign in first" asks for."""
        if not _FIRST.search(error):
            return None
        others = [tool for tool in (*self.tools.values(), *self.reader.owners) if tool is not failed]
        named = (tool for tool in others if re.search(rf"\b{re.escape(spaced(tool.name))}\b", spaced(error)))
        choice = self.reader.choose(error, others) if others else None
        return next(named, choice.tool if choice else None)

    def _blamed(self, intent: Intent, error: str) -> Parameter | None:
        for parameter in self.reader.parameters[self.tools[intent.tool]]:
            if parameter.required and parameter.form is not Form.REQUEST:
                names = [*map(str, intent.values[parameter.name])]
                names += [] if _is_internal(error) else parameter.label.split()[:1]
                if any(name.lower() in error.lower().replace("e-mail", "email") for name in names):
                    return parameter
        return None


def _is_internal(message: str) -> bool:
    """Only a `ToolError` is worded by the tool's author. Any other exception is told by its class."""
    return re.match(r"\w+:|Invalid arguments", message) is not None


def _told(tool: Tool, call: Call) -> str:
    arguments = call.arguments or {}
    if call.outcome is Outcome.REJECTED:
        # Whatever the user says in place of a yes is taken as a no, even a new request.
        again = "" if tool.approver == "reviewer" else " If you wanted something else, please ask again."
        return f'"{spaced(tool.name).capitalize()}" was not approved, so it was not done.{again}'
    if call.outcome is Outcome.EMPTY:
        given = orjson.loads(call.asked.arguments).values()
        return f"I found nothing for {', '.join(map(str, given))}." if given else "I found nothing."
    return wording.worded(tool.reply, arguments, call.result)


def _quote(call: Call) -> str:
    """The start of the result as the check of evidence will see it, cut between two words."""
    if call.outcome is Outcome.EMPTY:
        return "found nothing"
    text = "Done" if call.result is None else result_text(call)
    return text if len(text) <= 200 else re.sub(r'(?<=.)[\s,"][^\s,"]*$', "", text[:200])


def _give_up(reason: str) -> Reply:
    return _finish("cannot", reason, None)


def _finish(status: str, answer: str, intent: Intent | None, **more: Any) -> Reply:
    confidence = round(intent.confidence, 3) if intent else 0
    return _reply(
        intent, [("finish", {"status": status, "confidence": confidence, "answer": answer.strip(), **more})]
    )


def _reply(intent: Intent | None, calls: list[tuple[str, dict[str, Any]]]) -> Reply:
    asked = [
        ToolCall(f"local{n}", name, orjson.dumps(given).decode()) for n, (name, given) in enumerate(calls)
    ]
    return Reply(intent.dump() if intent else "", asked)
