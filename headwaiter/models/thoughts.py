"""Reasoning that a server leaves in the text of a reply, as a <think> block."""

import re

from headwaiter.models.prices import estimate_tokens

TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>"}
UNOPENED = re.compile(r"(?:^|\n)</think>\s*")


class Thoughts:
    def __init__(self) -> None:
        self.tokens = 0
        """An estimate of the reasoning, which is paid for but is not in the reply."""
        self.unopened = False
        """The chat template opened the block itself, so that the reply had only its end."""
        self._held = ""
        self._end = ""

    def past(self, delta: str) -> str:
        """Hold the start of the text back until it is clear of any leading block."""
        held = self._held + delta
        if not self._end:
            held = held.lstrip()
            if held[:1] != "<":
                self._held = ""
                return held
            self._end = next((end for tag, end in TAGS.items() if held.startswith(tag)), "")
        if not self._end:
            self._held = held if any(tag.startswith(held) for tag in TAGS) else ""
            return "" if self._held else held
        self.tokens += estimate_tokens(delta)
        _, ended, rest = held.partition(self._end)
        if not ended:
            self._held = held[-len(self._end) :]
            return ""
        self._held = self._end = ""
        return self.past(rest)

    def after_unopened(self, text: str) -> str | None:
        """What follows the end of a block that had no start, if the whole text has one."""
        if "</think>" not in text or not (end := UNOPENED.search(text)):
            return None
        self.unopened = True
        self.tokens += estimate_tokens(text[: end.start()])
        return text[end.end() :]
