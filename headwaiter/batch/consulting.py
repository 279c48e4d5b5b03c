"""Labelling with a model: the cascade decides what it is asked, and the local classifiers check on it."""

from asyncio import to_thread
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from headwaiter.batch import cascade, drift
from headwaiter.batch.apprentice import syllabus
from headwaiter.batch.asking import Asker
from headwaiter.batch.cues import alarming, gives_orders
from headwaiter.batch.files import SEVERITIES, Example, Verdict
from headwaiter.batch.labelling import Embed, Outcome, Tell, embed_all, train
from headwaiter.batch.lessons import Lessons
from headwaiter.batch.notebook import Answer, Notebook
from headwaiter.batch.packs import Packer
from headwaiter.batch.replies import Ask
from headwaiter.batch.report import Cascade
from headwaiter.batch.student import UNKNOWN, Opinions
from headwaiter.models import Model
from headwaiter.text.calibration import Indices
from headwaiter.text.classifier import blocks
from headwaiter.text.embedder import Vectors

MIN_CONFIDENCE = 0.7
# The student's landmarks are the first texts that it sees, and some must come from the file.
MOST_TAUGHT = 1_000
# A request of so many rows that all got one label may have been talked into it by one of them.
SWAYED_ROWS = 8
MOST_SWAYED = 4


class Consultation:
    """`texts` are those to label, in random order, and `counts` says how many rows have each."""

    def __init__(
        self, texts: Sequence[str], counts: Mapping[str, int], lessons: Lessons, notebook: Notebook
    ) -> None:
        self._texts, self._counts, self._lessons, self._notebook = texts, counts, lessons, notebook
        self._names = lessons.names
        self._places = {name: place for place, name in enumerate(self._names)}
        self._taught = syllabus(lessons)[:MOST_TAUGHT]
        self._all = [*(example.text for example in self._taught), *texts]
        self._guesses: dict[str, Verdict] = {}
        self._nearest: dict[str, list[Example]] = {}

    async def label(
        self, model: Model, ask: Ask, embed: Embed, tell: Tell, agreement: float, seed: int
    ) -> Outcome:
        vectors = await embed_all(self._all, embed, tell, "reading")
        if self._lessons.examples or any(label.examples for label in self._lessons.labels):
            await self._ask_the_apprentice(vectors, embed, tell)
        tell("labelling", len(self._notebook.answers) / len(self._texts))
        packer = Packer(self._lessons.labels, model, lambda text: self._nearest.get(text, ()))
        asker = await to_thread(Asker, ask, packer, self._notebook, self._texts)

        async def teacher(rows: Indices) -> tuple[Indices, Indices]:
            await asker.label(await to_thread(self._unanswered, rows))
            return await to_thread(self._answers, rows)

        grave = [self._places[one.name] for one in self._lessons.labels if one.severity in SEVERITIES[2:]]
        corpus = await to_thread(self._corpus, vectors)
        share_out = partial(cascade.share_out, corpus, len(self._names), grave, teacher, agreement, seed)
        opinions = await share_out()
        if swayed := await to_thread(self._swayed, opinions):
            await asker.label_apart(swayed)
            opinions = await share_out()  # The student had learnt from those answers.
        await asker.finish()
        return await to_thread(self._conclude, model, opinions, agreement)

    async def _ask_the_apprentice(self, vectors: Vectors, embed: Embed, tell: Tell) -> None:
        apprentice = await train(self._lessons, embed, tell)
        for block in blocks(len(self._texts)):
            texts, own = self._texts[block], vectors[len(self._taught) :][block].astype(np.float32)
            guesses, nearest = await to_thread(apprentice.judge, texts, own)
            self._guesses.update(zip(texts, guesses, strict=True))
            self._nearest.update(zip(texts, nearest, strict=True))

    def _corpus(self, vectors: Vectors) -> cascade.Corpus:
        none = [0] * len(self._taught)
        counts = np.array([*none, *(self._counts[text] for text in self._texts)])
        alarms = np.array([*none, *map(alarming, self._texts)], dtype=np.bool_)
        return cascade.Corpus(self._all, vectors, counts, alarms, len(self._taught))

    def _unanswered(self, rows: Indices) -> list[str]:
        texts = dict.fromkeys(self._all[row] for row in rows if row >= len(self._taught))
        return [text for text in texts if text not in self._notebook.answers]

    def _answers(self, rows: Indices) -> tuple[Indices, Indices]:
        labels, grades = np.full((2, len(rows)), UNKNOWN)
        for place, row in enumerate(rows):
            said = self._taught[row] if row < len(self._taught) else self._notebook.answers[self._all[row]]
            labels[place] = self._places.get(said.label or "", UNKNOWN)
            grades[place] = SEVERITIES.index(said.severity) if said.severity else UNKNOWN
        return labels, grades

    def _swayed(self, opinions: Opinions) -> list[str]:
        """The texts of each request that got one label throughout, against the student and the odds."""
        answers = self._notebook.answers
        requests = defaultdict(list)
        for row, text in enumerate(self._texts, len(self._taught)):
            if text in answers:
                requests[answers[text].turn].append((text, self._names[opinions.labels[row]]))
        usual = Counter(answer.label for answer in answers.values())
        swayed = []
        for rows in requests.values():
            label, *others = {answers[text].label for text, _ in rows}
            doubted = sum(opinion != label for _, opinion in rows) >= len(rows) / 4
            unlikely = usual[label] - len(rows) < (len(answers) - len(rows)) / 2
            if label and not others and len(rows) >= SWAYED_ROWS and doubted and unlikely:
                swayed.append([text for text, _ in rows])
        # More than a few is the model's own doing, which is for the drift checks to catch.
        return [text for texts in swayed for text in texts] if len(swayed) <= MOST_SWAYED else []

    def _conclude(self, model: Model, opinions: Opinions, agreement: float) -> Outcome:
        answers, outcome = self._notebook.answers, Outcome()
        stretches = drift.suspect_turns(self._notebook.checks, answers)
        tally: Counter[str] = Counter()
        for row, text in enumerate(self._texts, len(self._taught)):
            confidence = round(float(opinions.confidence[row]), 3)
            student = Verdict(self._names[opinions.labels[row]], confidence, SEVERITIES[opinions.grades[row]])
            answer = answers.get(text)
            verdict = weigh(answer, student, self._guesses.get(text))
            # The student learnt from every stretch, and was audited by the same model.
            drifted = any(answer is None or start < answer.turn < end for start, end in stretches)
            outcome.verdicts[text] = (
                replace(verdict, needs_review=True) if drifted or gives_orders(text) else verdict
            )
            tally["spared" if answer is None else "asked" if answer.quote else "failed"] += self._counts[text]
            tally["drifted"] += self._counts[text] * drifted
        self._explain(outcome, model, tally)
        outcome.unsound = bool(stretches) or tally["failed"] > tally["asked"] / 10
        if tally["spared"] and not stretches:
            rows = tally["spared"] + tally["asked"] + tally["failed"]
            outcome.cascade = Cascade(
                agreement, 1 - cascade.allowance(rows, agreement) / rows, tally["spared"]
            )
        return outcome

    def _explain(self, outcome: Outcome, model: Model, tally: Counter[str]) -> None:
        outcome.method += [
            f"{model.name} labelled {tally['asked']:,} rows, each with a quote from the row itself.",
            "Confidence is the model's own, lowered where a local classifier disagrees. "
            f"Rows under {MIN_CONFIDENCE} are marked for review.",
        ]
        if tally["failed"]:
            outcome.warnings.append(
                f"The model refused, or gave no sound answer for, {tally['failed']:,} of the rows. "
                "They have a best guess and are marked for review."
            )
        if tally["drifted"]:
            outcome.warnings.append(
                "The model drifted: texts that it was asked about again got other labels. "
                f"The {tally['drifted']:,} rows that this may touch are marked for review."
            )
        elif (checks := len(self._notebook.checks) - 1) > 0:
            times = "once" if checks == 1 else f"{checks} times"
            outcome.method.append(f"A few texts were asked again {times}, and showed no drift.")


def weigh(answer: Answer | None, student: Verdict, apprentice: Verdict | None) -> Verdict:
    """One verdict from the model's answer, if it was asked, and the local classifiers' opinions."""
    if answer is None:
        return replace(student, needs_review=student.confidence < MIN_CONFIDENCE)
    if answer.label is None:
        return replace(apprentice or student, severity=None, needs_review=True)
    critics = [student, apprentice] if apprentice and not apprentice.needs_review else [student]
    dissent = max((critic.confidence for critic in critics if critic.label != answer.label), default=0.0)
    # A critic that is guessing costs the model little, and one that is certain halves its confidence.
    confidence = round(answer.confidence * (1 - dissent**2 / 2) * (1 if answer.quote else 0.5), 3)
    return Verdict(
        answer.label, confidence, answer.severity, answer.quote, "model", confidence < MIN_CONFIDENCE
    )
