"""Shows the run's answer to the user while a model is still writing it."""

from typing import Any, Self

import jiter

from headwaiter.models import whole_object
from headwaiter.protocol.state import TaskStatus
from headwaiter.specialists import evidence
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.finish import VALID
from headwaiter.specialists.post import Post

_LONGEST_REREAD = 2048


class TextStream:
    """The reply's text is the answer."""

    def __init__(self, desk: Desk) -> None:
        self._journal = desk.journal
        self._split = desk.office.redact.split
        self._unsure = ""
        self.reset()

    def text(self, delta: str) -> None:
        safe, self._unsure = self._split(self._unsure + delta)
        if safe:
            self._journal.show(self._journal.text + safe)

    def arguments(self, index: int, name: str, delta: str) -> None:
        pass

    def reset(self) -> None:
        self._unsure = ""
        if self._journal.text:
            self._journal.show("")


class FinishStream:
    """The `answer` of a `finish` call is the answer, once the fields before it have passed."""

    _json: bytes
    _sent: int
    _passed: bool | None
    """None until the answer begins. False if it is not to be shown, or once all of it has been."""

    def __init__(self, post: Post, desk: Desk) -> None:
        self._post, self._desk = post, desk
        self._stream = TextStream(desk)
        self.reset()

    @classmethod
    def if_wanted(cls, post: Post, desk: Desk) -> Self | None:
        state = desk.state
        checked_first = desk.office.reviews_answers or post.specialist.check
        is_last = state.planned and not state.remark and state.last_tasks == [desk.task]
        return cls(post, desk) if is_last and not checked_first else None

    def text(self, delta: str) -> None:
        pass

    def arguments(self, index: int, name: str, delta: str) -> None:
        if (
            name != "finish"
            or index
            or self._passed is False
            or self._desk.task.status is not TaskStatus.RUNNING
        ):
            return
        self._json += delta.encode()
        try:
            given = jiter.from_json(self._json, partial_mode="trailing-strings", cache_mode="keys")
        except ValueError:
            return
        if not isinstance(given, dict):
            return
        answer = given.get("answer")
        if isinstance(answer, str) and len(answer) > self._sent:
            self._passed = self._passed or self._passes(given)
            if self._passed:
                self._stream.text(answer[self._sent :])
                self._sent = len(answer)
        if self._passed and len(self._json) > _LONGEST_REREAD:
            self._drop_what_is_sent(given)

    def _drop_what_is_sent(self, given: dict[str, Any]) -> None:
        """Or each piece of a long answer would cost more to read than the last."""
        if next(reversed(given)) != "answer":
            self._passed = False
        # One more character would join the answer, so this is not within an escape or a repeated field.
        elif (closed := whole_object(self._json + b'."}')) and closed["answer"] != given["answer"]:
            self._json, self._sent = b'{"answer":"', 0

    def reset(self) -> None:
        self._stream.reset()
        self._json, self._sent = b"", 0
        self._passed = None

    def _passes(self, given: dict[str, Any]) -> bool:
        if VALID.problem(given):
            return False
        if given["status"] != "done":
            return bool(given["status"] == "need_input")
        quotes = given.get("evidence", [])
        verdict = self._desk.weighed[tuple(quotes)] = evidence.weigh(self._post, self._desk, quotes)
        return given["confidence"] >= self._desk.threshold and not verdict.doubt and not verdict.repair
