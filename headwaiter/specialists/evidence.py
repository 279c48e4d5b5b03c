"""Checks a specialist's quotes against what it was really shown, by words and values."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from headwaiter.protocol.events import Outcome
from headwaiter.protocol.markers import clip
from headwaiter.protocol.state import SUCCEEDED
from headwaiter.specialists import briefing
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.post import Post
from headwaiter.specialists.references import Previews
from headwaiter.specialists.tools import RESERVED

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"\d+(?:\.\d+)?(?![^\W_{_CJK}])|[{_CJK}]|[^\W_{_CJK}]+")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]|</?data\b[^>]*>")
_BREAK = re.compile(r"[,;{}\[\]\n…，；]|\.\.\.|\. ")
_CREDIT = (
    r"(?i)\b(?:from )?(?:functions\.)?(?:{})\b(?:\([^)]*\))?(?: tool)?"
    r"(?: (?:returned|returns|results?|output|response|shows|says)\b)?"
)
_FILLER = frozenset(("a", "an", "the", "is", "are", "was", "were", "of", "has", "and"))
_SAME = {"none": "null"}


@dataclass(slots=True)
class Verdict:
    found: list[str]
    doubt: str | None = None
    """Why the answer cannot be confident."""
    repair: str | None = None
    """What the specialist could put right."""


def weigh(post: Post, desk: Desk, quotes: list[str]) -> Verdict:
    task, previews = desk.task, Previews(post.window(desk))
    seen = [call for step in task.steps for call in step.calls if call.outcome and call.tool != "finish"]
    called = [call for call in seen if call.id in desk.state.calls and call.tool not in RESERVED]

    from_tools = _quoted(quotes, map(previews.outcome, reversed(seen)))
    if seen and len(from_tools) < len(quotes):
        # Models often name the source, as in `get_order returned {...}`. That is no part of the quote.
        credit = _CREDIT.format("|".join({"tool", *(re.escape(call.tool) for call in seen)}))
        bare = {quote: re.sub(credit, ",", quote) for quote in quotes}
        true = _quoted(list(bare.values()), map(previews.outcome, reversed(seen)))
        from_tools = [quote for quote in quotes if quote in from_tools or bare[quote] in true]
    found = from_tools
    if len(from_tools) < len(quotes):
        notes = [note for step in task.steps for note in step.notes]
        brief = briefing.brief(desk.state, desk.journal.thread, task, previews)
        told = _quoted(quotes, [brief, post.instructions, post.specialist.description, *notes])
        found = [quote for quote in quotes if quote in from_tools or quote in told]

    learned = any(call.outcome in (*SUCCEEDED, Outcome.REJECTED) for call in called)
    if not learned and any(post.only_reads(call) for call in called):
        return Verdict(found, "Every lookup failed.")
    if called and not from_tools:
        problem = "The evidence quotes no tool's result."
    elif not found:
        problem = "The evidence quotes nothing that the specialist was shown."
    elif invented := [quote for quote in quotes if quote not in found]:
        problem = f"This quote is not in anything that the specialist was shown: {clip(invented[0], 200)!r}."
        return Verdict(found, problem if len(invented) > len(found) else None, problem)
    else:
        return Verdict(found)
    return Verdict(found, problem, problem)


def _quoted(quotes: list[str], sources: Iterable[str]) -> list[str]:
    """The quotes whose every phrase stands in one source. Phrases may be reordered, as JSON's fields may."""
    missing = {quote: _phrases(quote) for quote in quotes if quote.strip()}
    for source in sources:
        if not missing:
            break
        words = None
        for quote, phrases in list(missing.items()):
            if not phrases:  # An empty result, such as [], has no words to go by.
                found = source.endswith(f"returned {quote.strip()}")
            elif not (found := _stands_in(phrases, _words(_plain(_around(quote, source))))):
                words = words or _words(_plain(source))
                found = _stands_in(phrases, words)
            if found:
                del missing[quote]
    return [quote for quote in quotes if quote.strip() and quote not in missing]


def _around(quote: str, source: str) -> str:
    """Most quotes are exact, and then a long source need not be read through."""
    start = source.find(quote)
    return source[max(0, start - 20) : start + len(quote) + 20] if start >= 0 else ""


def _stands_in(phrases: list[str], words: str) -> bool:
    return all(phrase in words for phrase in phrases)


def _phrases(quote: str) -> list[str]:
    return [words for part in _BREAK.split(_plain(quote)) if (words := _words(part)).strip()]


def _plain(text: str) -> str:
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    return _THOUSANDS.sub("", text)


def _words(text: str) -> str:
    words = [
        word.rstrip("0").rstrip(".") if "." in word else _SAME.get(word, word)
        for word in _WORD.findall(text.casefold())
        if word not in _FILLER
    ]
    return f" {' '.join(words)} "
