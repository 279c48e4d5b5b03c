"""Labelling with a model: the cascade decides what it is asked, and the local classifiers check on it."""

from asyncio import to_thread
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from headwaiter.batch.asking import drift
from headwaiter.batch.asking.asker import Asker
from headwaiter.batch.asking.cues import alarming, gives_orders
from headwaiter.batch.asking.notebook import Answer, Notebook
from headwaiter.batch.asking.packs import Packer
from headwaiter.batch.asking.question import Ask
from headwaiter.batch.files import SEVERITIES, Example, Verdict
from headwaiter.batch.labelling import cascade
from headwaiter.batch.labelling.local import learn_examples
from headwaiter.batch.labelling.student import UNKNOWN, Opinions
from headwaiter.batch.labelling.worklist import Outcome, Worklist
from headwaiter.batch.report import Cascade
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


async def label_with_model(
    work: Worklist, model: Model, ask: Ask, notebook: Notebook, agreement: float
) -> Outcome:
    lessons, sheet = work.lessons, await to_thread(_AnswerSheet, work, notebook)
    vectors = await work.vectors(sheet.texts, "reading")
    guesses, nearest = await _second_opinions(work, vectors[-len(work.texts) :])
    work.tell("labelling", len(notebook.answers) / len(work.texts))
    packer = Packer(lessons.labels, model, lambda text: nearest.get(text, ()))
    asker = await to_thread(Asker, ask, packer, notebook, work.texts)

    async def teacher(rows: Indices) -> tuple[Indices, Indices]:
        await asker.label(await to_thread(sheet.unanswered, rows))
        return await to_thread(sheet.answers, rows)

    grave = [sheet.places[label.name] for label in lessons.labels if label.severity in SEVERITIES[2:]]
    corpus = await to_thread(sheet.corpus, vectors)
    share_out = partial(cascade.share_out, corpus, len(sheet.places), grave, teacher, agreement, work.seed)
    students = await to_thread(sheet.verdicts, await share_out())
    if swayed := await to_thread(_swayed, notebook.answers, students):
        await asker.label_apart(swayed)
        students = await to_thread(sheet.verdicts, await share_out())  # It had learnt from those answers.
    await asker.finish()
    outcome, tally = await to_thread(_conclude, work, notebook, students, guesses)
    _explain(outcome, tally, model.name, len(notebook.checks) - 1, agreement)
    return outcome


async def _second_opinions(
    work: Worklist, vectors: Vectors
) -> tuple[dict[str, Verdict], dict[str, list[Example]]]:
    """What people's examples make of each text, and which of them are nearest to it."""
    guesses: dict[str, Verdict] = {}
    nearest: dict[str, list[Example]] = {}
    if work.lessons.examples or any(label.examples for label in work.lessons.labels):
        classifier = await learn_examples(work)
        for block in blocks(len(work.texts)):
            texts = work.texts[block]
            verdicts, examples = await to_thread(classifier.judge, texts, vectors[block].astype(np.float32))
            guesses.update(zip(texts, verdicts, strict=True))
            nearest.update(zip(texts, examples, strict=True))
    return guesses, nearest


class _AnswerSheet:
    """The cascade knows texts and labels by number. People's examples come first, already answered."""

    def __init__(self, work: Worklist, notebook: Notebook) -> None:
        self._work, self._notebook = work, notebook
        self._taught = work.lessons.syllabus[:MOST_TAUGHT]
        self.texts = [*(example.text for example in self._taught), *work.texts]
        self.places = {name: place for place, name in enumerate(work.lessons.names)}

    def corpus(self, vectors: Vectors) -> cascade.Corpus:
        work, none = self._work, [0] * len(self._taught)
        counts = np.array([*none, *(work.counts[text] for text in work.texts)])
        alarms = np.array([*none, *map(alarming, work.texts)], dtype=np.bool_)
        return cascade.Corpus(self.texts, vectors, counts, alarms, len(self._taught))

    def unanswered(self, rows: Indices) -> list[str]:
        texts = dict.fromkeys(self.texts[row] for row in rows if row >= len(self._taught))
        return [text for text in texts if text not in self._notebook.answers]

    def answers(self, rows: Indices) -> tuple[Indices, Indices]:
        labels, grades = np.full((2, len(rows)), UNKNOWN)
        for place, row in enumerate(rows):
            said = self._taught[row] if row < len(self._taught) else self._notebook.answers[self.texts[row]]
            labels[place] = self.places.get(said.label or "", UNKNOWN)
            grades[place] = SEVERITIES.index(said.severity) if said.severity else UNKNOWN
        return labels, grades

    def verdicts(self, opinions: Opinions) -> dict[str, Verdict]:
        """The student's, for the job's own texts."""
        names = list(self.places)
        return {
            text: Verdict(
                names[opinions.labels[row]],
                round(float(opinions.confidence[row]), 3),
                SEVERITIES[opinions.grades[row]],
            )
            for row, text in enumerate(self._work.texts, len(self._taught))
        }


def _swayed(answers: dict[str, Answer], students: dict[str, Verdict]) -> list[str]:
    """The texts of each request that got one label throughout, against the student and the odds."""
    requests = defaultdict(list)
    for text in filter(answers.__contains__, students):
        requests[answers[text].turn].append(text)
    usual = Counter(answer.label for answer in answers.values())
    swayed = []
    for texts in requests.values():
        label, *others = {answers[text].label for text in texts}
        doubted = sum(students[text].label != label for text in texts) >= len(texts) / 4
        unlikely = usual[label] - len(texts) < (len(answers) - len(texts)) / 2
        if label and not others and len(texts) >= SWAYED_ROWS and doubted and unlikely:
            swayed.append(texts)
    # More than a few is the model's own doing, which is for the drift checks to catch.
    return [text for texts in swayed for text in texts] if len(swayed) <= MOST_SWAYED else []


def _conclude(
    work: Worklist, notebook: Notebook, students: dict[str, Verdict], guesses: dict[str, Verdict]
) -> tuple[Outcome, Counter[str]]:
    """The verdicts, and how many rows were asked, failed, were spared the model, or may have drifted."""
    outcome, tally = Outcome(), Counter[str]()
    stretches = drift.suspect_turns(notebook.checks, notebook.answers)
    for text in work.texts:
        answer = notebook.answers.get(text)
        verdict = _weigh(answer, students.pop(text), guesses.get(text))
        # The student learnt from every stretch, and was audited by the same model.
        drifted = any(answer is None or start < answer.turn < end for start, end in stretches)
        doubtful = drifted or gives_orders(text)
        outcome.verdicts[text] = replace(verdict, needs_review=True) if doubtful else verdict
        tally["spared" if answer is None else "asked" if answer.quote else "failed"] += work.counts[text]
        tally["drifted"] += work.counts[text] * drifted
    outcome.unsound = bool(stretches) or tally["failed"] > tally["asked"] / 10
    return outcome, tally


def _weigh(answer: Answer | None, student: Verdict, guess: Verdict | None) -> Verdict:
    """One verdict from the model's answer, if it was asked, and the local classifiers' opinions."""
    if answer is None:
        return replace(student, needs_review=student.confidence < MIN_CONFIDENCE)
    if answer.label is None:
        return replace(guess or student, severity=None, needs_review=True)
    critics = [student, guess] if guess and not guess.needs_review else [student]
    dissent = max((critic.confidence for critic in critics if critic.label != answer.label), default=0.0)
    # A critic that is guessing costs the model little, and one that is certain halves its confidence.
    confidence = round(answer.confidence * (1 - dissent**2 / 2) * (1 if answer.quote else 0.5), 3)
    return Verdict(
        answer.label, confidence, answer.severity, answer.quote, "model", confidence < MIN_CONFIDENCE
    )


def _explain(outcome: Outcome, tally: Counter[str], model: str, checks: int, agreement: float) -> None:
    outcome.method += [
        f"{model} labelled {tally['asked']:,} rows, each with a quote from the row itself.",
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
        return  # The cascade's audit proves nothing then.
    if checks > 0:
        times = "once" if checks == 1 else f"{checks} times"
        outcome.method.append(f"A few texts were asked again {times}, and showed no drift.")
    if tally["spared"]:
        rows = tally["spared"] + tally["asked"] + tally["failed"]
        outcome.cascade = Cascade(agreement, 1 - cascade.allowance(rows, agreement) / rows, tally["spared"])
