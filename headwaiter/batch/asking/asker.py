"""Gets the model's answer for each text: once, many requests at a time, with drift checks in between."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice

from headwaiter.batch.asking import drift
from headwaiter.batch.asking.cues import gives_orders
from headwaiter.batch.asking.notebook import Answer, Check, Notebook
from headwaiter.batch.asking.packs import Packer
from headwaiter.batch.asking.question import Ask, Errand, put, run_errands

# So few rows are cheap enough to try again after a reply that held nothing for them.
FEW_ROWS = 4
TRIES = 2


class Asker:
    """`texts` are all that it may be asked about, in random order."""

    def __init__(self, ask: Ask, packer: Packer, notebook: Notebook, texts: Sequence[str]) -> None:
        self._ask, self._packer, self._notebook = ask, packer, notebook
        self._total = len(texts)
        self._interval = drift.interval(len(texts))
        harmless = islice((text for text in texts if not gives_orders(text)), drift.PANEL)
        self._panel = next(packer.packs(harmless), []) if len(texts) >= drift.LONG_JOB else []
        answered = [answer.turn for answer in notebook.answers.values()]
        checked = max((check.turn for check in notebook.checks), default=0)
        self._unchecked = sum(turn > checked for turn in answered)
        self._turns = count(max([checked, *answered]) + 1)

    async def label(self, texts: Iterable[str]) -> None:
        """Put an answer in the notebook for each text that has none."""
        await self._send(self._packer.packs(text for text in texts if text not in self._notebook.answers))
        if len(self._notebook.answers) >= self._total:
            await self.finish()

    async def label_apart(self, texts: Iterable[str]) -> None:
        """Replace the texts' answers with those that they get alone."""
        await self._send([text] for text in texts)

    async def finish(self) -> None:
        """Close the last stretch with a check."""
        if self._panel and self._unchecked:
            self._unchecked = 0
            await self._check()

    async def _send(self, packs: Iterator[list[str]]) -> None:
        # A check vouches for the requests before it, and a slow one could be served later. So it waits.
        for first in packs:
            await run_errands(self._stretch(chain([first], packs)))

    def _stretch(self, packs: Iterator[list[str]]) -> Iterator[Errand]:
        """A check if one is due, then packs until the next one is."""
        begun = bool(self._notebook.checks)
        if self._panel and (not begun or self._unchecked >= self._interval):
            self._unchecked = 0
            yield partial(self._check, confirm=begun)
        for pack in packs:
            self._unchecked += len(pack)
            yield partial(self._settle, pack)
            if self._panel and self._unchecked >= self._interval:
                return

    async def _settle(self, pack: list[str]) -> None:
        left, refused = await self._try(pack)
        await self._try_again(left, refused, TRIES)

    async def _try_again(self, left: dict[str, Answer], refused: bool, tries: int) -> None:
        """Ask in halves for as long as that helps, so that a row that spoils a request ends up alone."""
        texts = list(left)
        if not tries or not texts or (refused and len(texts) == 1):
            self._notebook.add_answers(left)
            return
        halves = [await self._try(half) for half in (texts[::2], texts[1::2]) if half]
        if sum(len(rest) for rest, _ in halves) == len(texts):
            tries = tries - 1 if len(texts) <= FEW_ROWS else 0
        for rest, refused in halves:
            best = {text: answer if answer.label else left[text] for text, answer in rest.items()}
            await self._try_again(best, refused, TRIES if refused else tries)

    async def _try(self, pack: list[str]) -> tuple[dict[str, Answer], bool]:
        """Note the sound answers. Return what the other texts got, and whether the pack was refused."""
        nothing = Answer(turn=next(self._turns))
        answers = await self._request(pack, nothing.turn)
        if answers is None:
            return dict.fromkeys(pack, nothing), True
        sound = {text: answer for text, answer in answers.items() if answer.quote}
        self._notebook.add_answers(sound)
        return {text: answers.get(text, nothing) for text in pack if text not in sound}, False

    async def _request(self, pack: list[str], turn: int) -> dict[str, Answer] | None:
        said = await put(self._ask, self._packer.request(pack))
        return None if said is None else self._packer.read(pack, said, turn)

    async def _check(self, confirm: bool = True) -> None:
        check = Check(next(self._turns), {})
        # A new order each time, or a cache in front of the model would answer for it.
        labels = await self._labels(sorted(self._panel, key=lambda text: hash((text, check.turn))))
        known = self._notebook.answers
        changed = [text for text, label in labels.items() if known.get(text, Answer()).label != label]
        if confirm and len(changed) >= drift.CHANGES:
            # Noise does not say the same thing twice, and drift does.
            again = await self._labels(changed)
            labels = {text: label for text, label in labels.items() if again.get(text, label) == label}
        self._notebook.add_check(replace(check, labels=labels))

    async def _labels(self, pack: list[str]) -> dict[str, str]:
        answers = await self._request(pack, 0) or {}
        return {text: answer.label for text, answer in answers.items() if answer.label}
