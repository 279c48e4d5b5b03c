"""A model as the judge of what code cannot check."""

from dataclasses import dataclass, field

import orjson

from headwaiter.evals.scoring import Conversation, Failure, Fault
from headwaiter.models import Gateway, Model, ModelError, Request, Tally, User, prompt
from headwaiter.protocol.markers import clip, data
from headwaiter.specialists.references import result_text, spell
from headwaiter.supervisor.review import VALID_VERDICT, VERDICT

ATTEMPTS = 2
_PROMPT = prompt(__package__, "judge")


@dataclass(slots=True)
class Judge:
    model: Model
    gateway: Gateway
    spent: Tally = field(default_factory=Tally)
    """Kept apart from what the team spends."""

    async def failures(self, criterion: str, seen: Conversation) -> list[Failure]:
        request = Request(_PROMPT.format(criterion=criterion), [User(self._shown(seen))], output=VERDICT)
        for _ in range(ATTEMPTS):
            try:
                verdict = orjson.loads((await self.gateway.ask(self.model, request, self.spent)).text)
            except ModelError as error:
                return [Failure(Fault.ERROR, f"The judge did not answer. {error}")]
            except orjson.JSONDecodeError:
                continue
            if not VALID_VERDICT.problem(verdict):
                why = " ".join(verdict["problems"]).strip() or f"It does not meet: {criterion}"
                objection = Failure(Fault.WRONG_ANSWER, f"The judge: {clip(why, 500)}")
                return [] if verdict["passed"] else [objection]
        return [Failure(Fault.ERROR, "The judge gave no valid verdict. Name a stronger model with --judge.")]

    def _shown(self, seen: Conversation) -> str:
        each = max(200, self.model.window // (len(seen.calls) + len(seen.turns)))
        calls = [f"{spell(c.tool, c.arguments or {})} -> {clip(result_text(c), each)}" for c in seen.calls]
        turns = [f"User: {clip(goal, each)}\nTeam: {clip(answer, each)}" for goal, answer in seen.turns]
        return "\n\n".join([data("tools", "\n".join(calls)), data("conversation", "\n".join(turns))])
