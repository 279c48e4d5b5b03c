"""Plays cases against a team, many at once, on a database of their own."""

import asyncio
import os
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from headwaiter.errors import BadInput
from headwaiter.evals.cases import Case, Decision
from headwaiter.evals.judge import Judge
from headwaiter.evals.rehearsal import Rehearsal, eval_name, standing_in
from headwaiter.evals.report import Outcome, Report, Score, Trial, compare, total
from headwaiter.evals.scoring import Conversation, Failure, Fault, check, match_calls
from headwaiter.models import Model
from headwaiter.protocol.events import Event, RunStarted
from headwaiter.protocol.markers import clip
from headwaiter.protocol.state import RunStatus, State
from headwaiter.protocol.views import Run
from headwaiter.runtime import requests
from headwaiter.runtime.runtime import Runtime
from headwaiter.specialists.context import ToolContext, ToolError
from headwaiter.specialists.invoke import invoke
from headwaiter.specialists.tools import Tool
from headwaiter.storage.ids import new_id
from headwaiter.team import Team

SCRATCH = Path(".headwaiter/evals")
DATABASES_KEPT = 10
RECORDED = "Done."
"""What a write returns when it is not performed and its case gives no result."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    repeats: int = 1
    min_pass: float = 0.9
    concurrency: int = 16
    perform_writes: bool = False
    judge: str | Model | None = None
    baseline: Sequence[Score] | None = None
    on_trial: Callable[[], object] = lambda: None


async def evaluate(team: Team, cases: Sequence[Case], db: str | os.PathLike[str], **options: Any) -> Report:
    """`options` are those of `Settings`. The runs stay in `db`, which should be a new file."""
    return await _Eval(team, cases, db, Settings(**options)).report()


def new_database() -> Path:
    """It blocks. The latest few stay, so that their failures can be looked into."""
    try:
        SCRATCH.mkdir(parents=True, exist_ok=True)
        for old in sorted(SCRATCH.glob("2*-*/"))[: 1 - DATABASES_KEPT]:
            shutil.rmtree(old, ignore_errors=True)
        folder = tempfile.mkdtemp(prefix=f"{datetime.now(UTC):%Y%m%d-%H%M%S}-", dir=SCRATCH)
    except OSError as error:
        raise BadInput(
            f"Cannot write to {SCRATCH}: {error.strerror}. Run this from a folder that you own."
        ) from None
    return SCRATCH / Path(folder).name / "runs.db"


class _Eval:
    def __init__(
        self, team: Team, cases: Sequence[Case], db: str | os.PathLike[str], settings: Settings
    ) -> None:
        self._team, self._cases, self._db, self._settings = team, cases, db, settings
        self._playing: dict[str, Case] = {}
        """By run."""
        self._states: dict[str, State] = {}
        self._judge: Judge | None = None
        if settings.baseline and not {case.name for case in cases} & {s.name for s in settings.baseline}:
            raise BadInput("The baseline has none of these cases' names. Make one from them with --save.")
        self._judging = _judging_model(team, cases, settings.judge)
        self._given = {name for case in cases for name in (*case.results, *case.errors)}
        rehearsal = Rehearsal(replace(team, name=eval_name(team)), self._stand_in_for)
        self._runtime = Runtime(rehearsal, db, recover=False)

    def _stand_in_for(self, tool: Tool) -> Tool:
        stays = self._is_real(tool) and tool.name not in self._given
        return tool if stays else standing_in(tool, self._stand_in)

    def _is_real(self, tool: Tool) -> bool:
        return tool.read_only or self._settings.perform_writes

    async def _stand_in(self, tool: Tool, ctx: ToolContext, arguments: dict[str, Any]) -> Any:
        case = self._playing[ctx.run_id]
        if tool.name in case.errors:
            raise ToolError(case.errors[tool.name])
        if tool.name in case.results or not self._is_real(tool):
            return case.results.get(tool.name, RECORDED)
        context = {tool.context_parameter: ctx} if tool.context_parameter else {}
        return await invoke(tool.function, tool.timeout, **arguments, **context)

    def _observe(self, state: State, events: list[Event]) -> None:
        """The holder has folded each run already, so none is read back."""
        self._states[state.id] = state

    async def report(self) -> Report:
        settings = self._settings
        outcomes = [Outcome(case.name, 0, settings.repeats, []) for case in self._cases]
        queue = deque(list(zip(self._cases, outcomes, strict=True)) * settings.repeats)

        async def keep_playing() -> None:
            while queue:
                case, outcome = queue.popleft()
                outcome.trials.append(trial := await self._try(case))
                outcome.passes += not trial.failures
                settings.on_trial()

        async with self._runtime as runtime:
            self._check_names()
            runtime.floor.lanes = None  # Every run here is ours, so it need not look lane by lane.
            runtime.feeds.observers.append(self._observe)
            if self._judging:
                await asyncio.to_thread(self._judging.warm)
                self._judge = Judge(self._judging, runtime.supervisor.office.gateway)
            async with asyncio.TaskGroup() as group:
                for _ in range(min(settings.concurrency, len(queue))):
                    group.create_task(keep_playing())
        charges = self._judge.spent.charges if self._judge else []
        comparison = None
        if settings.baseline:
            comparison = await asyncio.to_thread(compare, settings.baseline, outcomes)
        return Report(
            team=self._team.name,
            version=runtime.supervisor.version,
            min_pass=settings.min_pass,
            judge_calls=len(charges),
            judge_cost_usd=total(charge.cost_usd for charge in charges),
            db=str(self._db),
            baseline=comparison,
            cases=outcomes,
        )

    def _check_names(self) -> None:
        """A misspelt name here would pass in silence. Among `tools` and `owners` it fails its case."""
        tools = {name for post in self._runtime.supervisor.posts.values() for name in post.tools}
        for case in self._cases:
            if unknown := {*case.results, *case.errors, *case.expect.not_tools} - tools:
                raise BadInput(
                    f'The case "{clip(case.name, 80)}" names the tool "{min(unknown)}", '
                    f"but the team's are: {', '.join(sorted(tools))}."
                )

    async def _try(self, case: Case) -> Trial:
        began = time.monotonic()
        seen, failures = await self._play(case)
        seconds, expect = time.monotonic() - began, case.expect
        failures = failures or check(expect, seen)
        if expect.judge and self._judge and not failures:
            failures = await self._judge.failures(expect.judge, seen)
        wanted = expect.tools or []
        return Trial(
            runs=[run.id for run in seen.runs],
            path=seen.path,
            answer=clip(seen.answer, 1000),
            failures=failures,
            writes=[{"tool": c.tool, "arguments": c.arguments} for c in seen.calls if c.write and c.started],
            escalated=bool(seen.escalations),
            model_calls=seen.model_calls,
            cost_usd=total(run.usage.cost_usd for run in seen.runs),
            expected_calls=len(wanted),
            right_calls=len(wanted) - len(match_calls(wanted, seen.calls)[0]),
            seconds=round(seconds, 3),
        )

    async def _play(self, case: Case) -> tuple[Conversation, list[Failure]]:
        thread, decisions = new_id("case") if len(case.turns) > 1 else None, deque(case.decisions)
        ids: dict[str, None] = {}
        turns, failures = [], []
        for goal in case.turns:
            run = await self._say(case, goal, thread)
            try:
                run = await self._decide(run, decisions)
            except BadInput as error:
                failures.append(
                    Failure(Fault.NEEDLESS_ESCALATION, f"The case's decision does not fit. {error}")
                )
            ids[run.id] = None
            turns.append((goal, run.answer or ""))
        return Conversation([self._states.pop(id) for id in ids], turns), failures

    async def _say(self, case: Case, goal: str, thread: str | None) -> Run:
        """The id is chosen here, so that a tool can find its case from the first moment."""
        started = RunStarted(
            run_id=new_id("run"),
            goal=goal,
            team=self._runtime.team.name,
            tenant=case.tenant,
            user=case.user,
            thread=thread,
            context=case.context,
            trace_id=requests.trace(None)[0],
        )
        self._playing[started.run_id] = case
        return await self._runtime.wait((await self._runtime.accept(started)).id)

    async def _decide(self, run: Run, decisions: deque[Decision]) -> Run:
        """Each reviewer's item takes the case's next decision. With none left, the run goes on waiting."""
        while decisions and run.status is RunStatus.WAITING:
            item = next((item for item in run.inbox if item.approver == "reviewer"), None)
            if item is None:
                break
            await self._runtime.resolve(item.id, **decisions.popleft().model_dump(), by="eval")
            run = await self._runtime.wait(run.id)
        return run


def _judging_model(team: Team, cases: Sequence[Case], named: str | Model | None) -> Model | None:
    case = next((case for case in cases if case.expect.judge), None)
    if case is None:
        return None
    models = team.models()
    chosen = named or models.get("@reviewer") or next(iter(models.values()), None)
    if chosen is None:
        raise BadInput(
            f'The case "{clip(case.name, 80)}" has a judge, which needs a model. Name one with --judge.'
        )
    model = Model.of(chosen)
    model.check()
    return model
