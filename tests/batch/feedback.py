"""Made-up feedback whose right labels are known, and a scripted model that knows them."""

import csv
import random

import orjson

from headwaiter import Runtime
from headwaiter.runtime.jobs import NoTeam
from headwaiter.testing import ScriptedModel

TOPICS = {
    "billing": ["I was charged twice", "the invoice is wrong", "my refund never came"],
    "delivery": ["the parcel came late", "the courier lost my box", "tracking never updates"],
    "bug": ["the app crashes on start", "the screen freezes", "search shows an error"],
    "praise": ["lovely service", "really happy with you", "thanks for the great help"],
    "account": ["I cannot sign in", "the password reset fails", "my profile is locked"],
    "wish": ["please add dark mode", "a wish list would be nice", "could you offer gift cards"],
}
LABELS = list(TOPICS)
ENDINGS = ["today", "again this week", "since Monday", "on my phone", "as usual", "this morning"]


def comments(count, start=0):
    pick = random.Random(start).choice
    return [f"{pick(TOPICS[pick(LABELS)])} {pick(ENDINGS)}, order {n}" for n in range(start, start + count)]


def truth(text):
    return next((label for label, phrases in TOPICS.items() if any(p in text for p in phrases)), "other")


def rows_of(asked):
    return orjson.loads(asked.messages[-1]["content"])["rows"]


def answer(row, **changes):
    said = {"label": truth(row["text"]), "confidence": 0.95, "severity": "low", "quote": row["text"][:24]}
    return {"id": row["id"], **said, **changes}


def knows(asked):
    return {"rows": [answer(row) for row in rows_of(asked)]}


def scripted(labels=knows, **options):
    advice = {"summary": "People mention this often.", "actions": ["Look into it."]}
    return ScriptedModel(labels=labels, actions=advice, **options)


def asked_about(model):
    """Every text that was sent for labelling, as often as it was."""
    return [row["text"] for asked in model.requests if asked.kind == "labels" for row in rows_of(asked)]


def write(path, rows):
    """`rows` are texts, or dicts with the same keys."""
    rows = [row if isinstance(row, dict) else {"id": n, "text": row} for n, row in enumerate(rows, 1)]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def examples(path, count, start=10**6):
    return write(path, [{"text": text, "label": truth(text)} for text in comments(count, start)])


async def classify(folder, texts, db=None, **options):
    """A job in a runtime of its own. Gives the job and, if it is done, its rows and its summary."""
    async with Runtime(NoTeam(), db, recover=False) as runtime:
        job = await runtime.classify(write(folder / "in.csv", texts), **{"labels": LABELS, **options})
        if job.status != "done":
            return job, None, None
        results = await runtime.jobs.results(job.id)
        return job, await results.rows(limit=len(texts)), await results.summary()
