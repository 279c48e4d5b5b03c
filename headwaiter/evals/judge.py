"""A model as the judge of what code cannot check."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from importlib.resources import files

import orjson

from headwaiter.evals.scoring import Conversation, Failure, Fault
from headwaiter.models import Gateway, Model, ModelError, Request, User
from headwaiter.protocol.markers import clip, data
from headwaiter.protocol.replies import Charge, Reply
from headwaiter.specialists.approval import spell
from headwaiter.specialists.references import result_text
from headwaiter.supervisor.review import VALID_VERDICT, VERDICT

ATTEMPTS = 2
_PROMPT = (files(__package__) / "prompts/judge.txt").read_text("utf-8").strip()


@dataclass(slots=True)
class Judge:
    """It is its own meter, so that what it spends is kept apart from what the team does."""

    model: Model
    gateway: Gateway
    charges: list[Charge] = field(default_factory=list)

    async def failures(self, criterion: str, seen: Conversation) -> list[Failure]:
        request = Request(_PROMPT.format(criterion=criterion), [User(self._shown(seen))], output=VERDICT)
        for _ in range(ATTEMPTS):
            try:
                verdict = orjson.loads((await self.gateway.ask(self.model, request, self)).text)
            except ModelError as error:
                return [Failure(Fault.ERROR, f"The judge did not answer. {error}")]
            except orjson.JSONDecodeError:
                continue
            if not VALID_VERDICT.problem(verdict):
                why = " ".join(verdict["problems"]).strip() or f"It does not meet: {criterion}"
                return (
                    [] if verdict["passed"] else [Failure(Fault.WRONG_ANSWER, f"The judge: {clip(why, 500)}")]
                )
        return [Failure(Fault.ERROR, "The judge gave no valid verdict. Name a stronger model with --judge.")]

    def _shown(self, seen: Conversation) -> str:
        each = max(200, self.model.window // (len(seen.calls) + len(seen.turns)))
        calls = [f"{spell(c.tool, c.arguments or {})} -> {clip(result_text(c), each)}" for c in seen.calls]
        turns = [f"User: {clip(goal, each)}\nTeam: {clip(answer, each)}" for goal, answer in seen.turns]
        return "\n\n".join([data("tools", "\n".join(calls)), data("conversation", "\n".join(turns))])

    async def reserve(self, model: str, most: Charge) -> int:
        return 0

    def settle(self, attempt: int, reply: Reply, charge: Charge) -> None:
        self.charges.append(charge)

    def fail(self, attempt: int, error: str, detail: str, *, charged: bool) -> None:
        pass

    def waiting(self) -> AbstractContextManager[None]:
        return nullcontext()
