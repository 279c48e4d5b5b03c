"""What a person's decision does to a run: to one call, to a specialist's task, or to a stage."""

from headwaiter.protocol import moves
from headwaiter.protocol.events import InboxResolved, Outcome, RunStopped, Stage
from headwaiter.protocol.inbox import SYSTEM, Action, Item, Kind
from headwaiter.protocol.messages import WHOLE_GOAL, Result
from headwaiter.protocol.state import TASK_ENDED, Call, CallStatus, Draft, State, Task, TaskStatus

NO_REASON = "It is not good enough."


def carry_out(state: State, item: Item, decision: InboxResolved) -> None:
    if item.kind is Kind.AUDIT:
        return
    if decision.action is Action.CANCEL:
        if item.call_id and item.kind is Kind.UNKNOWN_OUTCOME:
            moves.close(state.calls[item.call_id], Outcome.UNKNOWN, "Nobody found out whether it happened.")
        moves.stop(state, RunStopped(by=decision.by))
    elif item.call_id:
        _about_call(state, state.calls[item.call_id], item, decision)
    elif item.task_id:
        task = state.tasks[item.task_id]
        if decision.action is Action.RETRY:
            _retry(state, task, item, decision)
        elif task.stage:
            _about_stage(state, task.stage, item, decision)
        else:
            _about_task(task, item, decision)


def _about_call(state: State, call: Call, item: Item, decision: InboxResolved) -> None:
    match decision.action:
        case Action.APPROVE:
            # The tool's own approver may still have to be asked.
            call.conflict_cleared = True
            call.status = CallStatus.NEW if item.details.get("then_ask_user") else CallStatus.APPROVED
            if decision.arguments is not None:
                call.arguments, call.edited = decision.arguments, True
        case Action.REJECT:
            if item.approver == "user" and decision.text:
                state.requests.append(decision.text)
            reason = f" They said: {decision.text}" if decision.text and not state.unchecked else ""
            moves.close(call, Outcome.REJECTED, f"The {item.approver} declined this call.{reason}")
        case Action.ANSWER:
            moves.close(call, Outcome.OK, decision.text)
        case Action.RETRY:
            task = state.tasks[call.task_id]
            if task.status in TASK_ENDED or call not in task.open_calls:
                moves.close(call, Outcome.SKIPPED, "A person found that this call had no effect.")
            else:
                call.status, call.unknowns = CallStatus.APPROVED, 0
                if task.status is not TaskStatus.RUNNING:
                    task.deadline = None


def _retry(state: State, task: Task, item: Item, decision: InboxResolved) -> None:
    if decision.by == SYSTEM:
        # Only a person grants more steps.
        task.auto_retries, task.deadline = task.auto_retries + 1, None
        return
    moves.refresh(task)
    if item.kind is Kind.BUDGET:
        state.budget_tokens, state.budget_usd, state.granted_at = 0, 0.0, decision.at
        state.warned -= {"tokens", "cost_usd"}


def _about_task(task: Task, item: Item, decision: InboxResolved) -> None:
    match decision.action:
        case Action.APPROVE:
            task.status, task.by_person = TaskStatus.DONE, True
        case Action.REJECT:
            moves.revise(task, "reviewer", decision.text or NO_REASON)
        case Action.ANSWER:
            task.result, task.by_person = Result(answer=decision.text or "", confidence=1.0), True
            moves.end_task(task, TaskStatus.DONE)
        case Action.REASSIGN:
            task.handed_back, task.reassigned = [], True
            moves.hand_to(task, decision.owner or task.owner)


def _about_stage(state: State, stage: Stage, item: Item, decision: InboxResolved) -> None:
    moves.end_stage(state)
    match decision.action:
        case Action.ANSWER:
            moves.cancel_unfinished(state)
            state.planned, state.draft = True, Draft(decision.text or "", final=True)
        case Action.REASSIGN:
            after = [task.id for task in state.work if task.status is TaskStatus.DONE]
            id = state.free_id(f"t{decision.seq}")
            moves.adopt(state, [Task(id, decision.owner or "", WHOLE_GOAL, after, reassigned=True)])
        case Action.APPROVE if stage is Stage.GUARD:
            state.checked += 1
        case Action.APPROVE if state.draft:
            state.draft.approved, state.draft.final = True, item.kind is Kind.FLAGGED
        case Action.REJECT:
            moves.send_back(state, [decision.text or NO_REASON])
