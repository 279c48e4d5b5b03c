"""Asks a model for structured output, with a bounded turn to repair it."""

from collections.abc import Callable
from typing import Any

import orjson

from headwaiter.models import Model, Request, Shape, Turn, User
from headwaiter.protocol.inbox import Halt, Kind
from headwaiter.protocol.state import Task
from headwaiter.specialists.desk import Desk

REPAIRS = 1


def conversation_of(task: Task, system: str, text: str, shape: Shape | None) -> Request:
    turns: list[Turn] = [User(text)]
    for step in task.steps[task.counted_from :]:
        turns += [step.reply, *map(User, step.notes)]
    return Request(system, turns, output=shape)


async def ask_until_valid(
    desk: Desk,
    model: Model,
    request: Callable[[], Request],
    problem_with: Callable[[Any], str | None],
    otherwise: Kind,
) -> Any:
    task = desk.task
    while True:
        if not task.steps_taken or task.steps[-1].notes:
            await desk.ask(model, request)
        try:
            value = orjson.loads(task.steps[-1].reply.text)
            problem = problem_with(value)
        except orjson.JSONDecodeError as error:
            problem = f"It is not JSON: {error}"
        if problem is None:
            return value
        if task.steps_taken > REPAIRS:
            raise Halt(otherwise, f"The model gave no valid {task.stage}, even after a repair. {problem}")
        desk.brake("repair", problem, f"That is not valid. {problem}\nSend it again, corrected.")
