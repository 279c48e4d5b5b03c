"""Batch classification on BANKING77: `python -m bench.classify [PART...]`.

Wherever there is a model it is scripted, and answers with the data set's own labels.
"""

import argparse
import asyncio
import csv
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import orjson

from bench.measure import percentile
from headwaiter import Runtime, Specialist, Team
from headwaiter.batch.asking.notebook import Notebook
from headwaiter.batch.files import Label
from headwaiter.batch.labelling.with_model import label_with_model
from headwaiter.batch.labelling.worklist import Worklist
from headwaiter.batch.lessons import Lessons
from headwaiter.protocol.replies import Reply
from headwaiter.runtime.jobs import NoTeam
from headwaiter.testing import ScriptedModel, finish
from headwaiter.text.classifier import meanings

ADVICE = {
    "summary": "Customers keep running into this, and say that it stops them from using their account.",
    "actions": ["Find out where in the app it begins.", "Answer it in the help pages.", "Tell support."],
}


class Bank:
    """The data set, a scratch folder, and the answers of a model that is always right."""

    def __init__(self, data: Path, folder: Path) -> None:
        self.folder = folder
        self.train, self.test = (self._read(data / "banking77" / f"{name}.csv") for name in ("train", "test"))
        self.truth = dict(self.train + self.test)
        self.labels = sorted(set(self.truth.values()))

    @staticmethod
    def _read(path: Path) -> list[tuple[str, str]]:
        with path.open(newline="", encoding="utf-8") as file:
            return [(" ".join(text.split()), label) for text, label in islice(csv.reader(file), 1, None)]

    def write(self, name: str, rows: list[tuple[str, str]]) -> Path:
        with (path := self.folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "category"), *rows])
        return path

    def few(self, seed: int) -> list[tuple[str, str]]:
        """Ten examples of each label, drawn at random."""
        rows = random.Random(seed).sample(self.train, len(self.train))
        return [row for label in self.labels for row in [row for row in rows if row[1] == label][:10]]

    def many(self, count: int) -> list[tuple[str, str]]:
        """So many distinct rows: the set over and over, each with a number."""
        rows = islice(cycle(random.Random(0).sample(self.train, len(self.train))), count)
        return [(f"{text} #{number}", label) for number, (text, label) in enumerate(rows)]

    def answers(self, message: str, truth: dict[str, str] | None = None) -> dict[str, object]:
        def answer(row: dict[str, str]) -> dict[str, object]:
            label = (truth or self.truth)[row["text"].rsplit(" #", 1)[0]]
            quote = " ".join(row["text"].split()[:8])
            return {"id": row["id"], "label": label, "confidence": 0.95, "severity": "medium", "quote": quote}

        return {"rows": [answer(row) for row in orjson.loads(message)["rows"]]}

    def model(self, **options) -> ScriptedModel:
        script = {"labels": lambda asked: self.answers(asked.messages[-1]["content"]), "actions": ADVICE}
        return ScriptedModel(**script | options)

    def runtime(self, team=None) -> Runtime:
        return Runtime(team or NoTeam(), self.folder / f"{time.monotonic_ns()}.db")


async def accuracy(bank: Bank) -> None:
    file = bank.write("test.csv", bank.test)
    draws = [(f"10 a label, draw {seed}", bank.few(seed)) for seed in range(5)]
    for name, examples in [*draws, ("all 10,003", bank.train)]:
        # A row that is also an example keeps its label, which would be no test of the classifier.
        tested = {text.casefold() for text, _ in bank.test}
        taught = bank.write("examples.csv", [row for row in examples if row[0].casefold() not in tested])
        async with bank.runtime() as runtime:
            job = await runtime.classify(file, examples=taught)
            rows = await (await runtime.jobs.results(job.id)).rows(limit=job.rows)
        right = np.array([row["label"] == row["category"] for row in rows])
        accepted = ~np.array([row["needs_review"] for row in rows])
        kept = f"{accepted.mean():.1%} accepted, {right[accepted].mean():.1%} of them right"
        print(f"{name}: {right.mean():.1%} right; {kept}")


async def cascade(bank: Bank, seeds: int = 20) -> None:
    """Below the runtime, so that the texts are embedded once for all the seeds."""
    counts = Counter(text for text, _ in bank.train + bank.test)
    lessons = Lessons(tuple(map(Label, bank.labels)))
    known = [*counts, *(hint.text for hint in lessons.hints)]
    vectors, places = meanings(known), {text: place for place, text in enumerate(known)}

    async def trial(noise: float, seed: int) -> tuple[float, float]:
        chance = random.Random(-seed - 1)
        truth = {
            text: chance.choice(bank.labels) if chance.random() < noise else bank.truth[text]
            for text in counts
        }

        async def ask(request):
            return Reply(orjson.dumps(bank.answers(request.turns[-1].text, truth)).decode())

        notebook = Notebook(list(counts), [], lambda note: None)
        work = Worklist(
            counts, lessons, seed, lambda texts: vectors[[places[text] for text in texts]], lambda *_: None
        )
        outcome = await label_with_model(work, bank.model(), ask, notebook, 0.98)
        spared = sum(rows for text, rows in counts.items() if text not in notebook.answers)
        agreed = sum(rows for text, rows in counts.items() if outcome.verdicts[text].label == truth[text])
        return spared / counts.total(), agreed / counts.total()

    for noise in (0, 0.1):
        spared, agreed = zip(*[await trial(noise, seed) for seed in range(seeds)], strict=True)
        print(
            f"{noise:.0%} of labels random: {statistics.mean(spared):.1%} never sent ({min(spared):.1%} to "
            f"{max(spared):.1%}); agreement at least {min(agreed):.2%}, under 98% in "
            f"{sum(share < 0.98 for share in agreed)} of {seeds} seeds"
        )


async def tokens(bank: Bank) -> None:
    labels = bank.labels[:6]
    rows = random.Random(0).sample([row for row in bank.train if row[1] in labels], 100)
    async with bank.runtime() as runtime:
        usage = (await runtime.classify(bank.write("few.csv", rows), labels=labels, model=bank.model())).usage
    print(
        f"100 rows, 6 labels: {usage.input_tokens + usage.output_tokens:,} tokens, {usage.model_calls} calls"
    )


async def concurrency(bank: Bank) -> None:
    starts = []

    async def slowly(asked):
        starts.append(time.monotonic())
        await asyncio.sleep(1)
        return bank.answers(asked.messages[-1]["content"])

    async with bank.runtime() as runtime:
        file = bank.write("many.csv", bank.many(5_000))
        await runtime.classify(file, labels=bank.labels, model=bank.model(labels=slowly), agreement=1)
    seconds = starts[-1] + 1 - starts[0]
    print(
        f"5,000 rows: {len(starts)} calls of 1 s in {seconds:.1f} s, {len(starts) / seconds:.1f} times sooner"
    )


async def scale(bank: Bank) -> None:
    def measure(arguments: list[object], url: str) -> tuple[float, float]:
        command = [Path(sys.executable).with_name("headwaiter"), "classify", *map(str, arguments), "--json"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            command, cwd=bank.folder, env=os.environ | {"OPENAI_BASE_URL": url}, **quiet
        )
        _, status, used = os.wait4(process.pid, 0)
        assert status == 0, command
        return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024

    examples = bank.write("examples.csv", bank.few(0))
    async with bank.model().serve() as server:
        for model in ("none", "scripted"):
            for count in (10_000, 100_000):
                arguments = [
                    bank.write(f"{count}.csv", bank.many(count)),
                    "--examples",
                    examples,
                    "--model",
                    model,
                ]
                seconds, megabytes = await asyncio.to_thread(measure, arguments, server.url)
                print(f"{count:,} rows, model {model}: {seconds:.0f} s of CPU, {megabytes:.0f} MB at most")


async def stall(bank: Bank) -> None:
    async def timed_run() -> float:
        await asyncio.sleep(0.05)
        start = time.monotonic()
        await runtime.run("Hello")
        return 1_000 * (time.monotonic() - start)

    team = Team("shop", [Specialist("help", "Answers questions")], model=bank.model(help=finish("Hello.")))
    file, examples = bank.write("many.csv", bank.many(10_000)), bank.write("examples.csv", bank.few(0))
    async with bank.runtime(team) as runtime:
        alone, beside = [await timed_run() for _ in range(100)][1:], []
        job = asyncio.create_task(runtime.classify(file, examples=examples, out=bank.folder / "out.csv"))
        while not job.done():
            beside.append(await timed_run())
        await job
    for name, times in (("alone", alone), ("beside a job of 10,000 rows", beside)):
        middle, slow = statistics.median(times), percentile(times, 99)
        print(f"A live run {name}: median {middle:.0f} ms, p99 {slow:.0f} ms, longest {max(times):.0f} ms")


PARTS = {part.__name__: part for part in (accuracy, cascade, tokens, concurrency, scale, stall)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {min(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        bank = Bank(options.data, Path(folder))
        for name in options.parts or PARTS:
            asyncio.run(PARTS[name](bank))


if __name__ == "__main__":
    main()
