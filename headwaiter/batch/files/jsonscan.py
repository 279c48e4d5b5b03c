"""Reads JSON a value at a time: parsed whole, a file would take ten times its size in memory."""

import json
import re
from collections.abc import Iterator
from typing import Any

from headwaiter.batch.files.source import Text
from headwaiter.errors import BadInput

MAX_RECORD = 10_000_000  # characters
# More than it takes to tell where a word or a number ends, or how an object begins.
LOOKAHEAD = 1_000
MAX_DEPTH = 100
CHUNK = 2**16
GAP = re.compile(r"(?:[\s,]+|//[^\r\n]*[\r\n])*+")
# Left where an export cut a text in the middle of an emoji. No encoding can write one.
HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")

# orjson cannot stop at the end of a value, and would round a twenty-digit id.
DECODER = json.JSONDecoder(
    strict=False,
    parse_int=lambda digits: int(digits) if len(digits) < 20 and abs(int(digits)) < 2**63 else digits,
    parse_constant=lambda _: None,
)


class Scanner:
    """A window on a file, which grows until the next value fits in. Commas count as white space."""

    def __init__(self, text: Text, name: str) -> None:
        self.name = name
        self._stream = text.open(newline=None)
        self._window, self._at, self._lines_behind = "", 0, 0

    def values(self) -> Iterator[Any]:
        """The items of a file that is one list, or else its values."""
        if self.peek() == "[":
            yield from self.items()
            if self.peek():
                raise self._error("there is more after the end of the list")
        while self.peek():
            yield self.value()

    def items(self) -> Iterator[Any]:
        """Those of the list that begins here."""
        self.take("[")
        while not self.take("]"):
            if not self.peek():
                raise self._error("the file ends before its list does")
            yield self.value()

    def fields(self) -> Iterator[str]:
        """The keys of the object that begins here. After each, the caller must read its value."""
        self.take("{")
        while not self.take("}"):
            if not (isinstance(key := self.value(), str) and self.take(":")):
                raise self._error("expecting a name in quotation marks, and a colon")
            yield key

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, self._at = DECODER.raw_decode(self._window, self._at)
                return self._checked(value)
            except RecursionError:
                raise self._too_deep() from None
            except json.JSONDecodeError as error:
                cut_off = error.msg.startswith("Unterminated") or error.pos + LOOKAHEAD > len(self._window)
                if not (cut_off and self._read_more()):
                    self._at = error.pos
                    raise self._error(error.msg.removesuffix(" at").lower()) from error

    def peek(self) -> str:
        """The next character that is no white space, or "" at the end."""
        while True:
            if gap := GAP.match(self._window, self._at):
                self._at = gap.end()
            if self._at + LOOKAHEAD < len(self._window) or not self._read_more():
                return self._window[self._at : self._at + 1]

    def sees(self, start: re.Pattern[str]) -> bool:
        return bool(self.peek() and start.match(self._window, self._at))

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def _read_more(self) -> bool:
        if (held := len(self._window) - self._at) >= MAX_RECORD:
            raise BadInput(
                f"{self.name}, line {self._line()}: a record is over the limit of {MAX_RECORD:,} characters. "
                "Save the rows as one list, or as JSON Lines."
            )
        if more := self._stream.read(min(max(CHUNK, 3 * held), MAX_RECORD - held)):
            self._lines_behind = self._line() - 1
            self._window, self._at = self._window[self._at :] + more, 0
        return bool(more)

    def _checked(self, value: Any, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise self._too_deep()
        match value:
            case str() if not value.isascii():
                return HALF_CHARACTER.sub("\ufffd", value)
            case dict():
                return {self._checked(key): self._checked(item, depth + 1) for key, item in value.items()}
            case list():
                return [self._checked(item, depth + 1) for item in value]
        return value

    def _line(self) -> int:
        return self._lines_behind + self._window.count("\n", 0, self._at) + 1

    def _too_deep(self) -> BadInput:
        return BadInput(f"{self.name} is nested over {MAX_DEPTH} levels deep. Flatten its records.")

    def _error(self, problem: str) -> BadInput:
        return BadInput(
            f"{self.name}, line {self._line()}: not valid JSON ({problem}). Correct it, or export it again."
        )
