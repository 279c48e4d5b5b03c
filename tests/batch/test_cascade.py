import numpy as np
import pytest

from headwaiter.batch.labelling.cascade import audit_line
from headwaiter.testing import fail
from tests.batch.feedback import answer, asked_about, classify, comments, knows, rows_of, scripted, truth

pytestmark = pytest.mark.usefixtures("no_embedder")


async def test_the_local_classifier_takes_most_rows_but_none_that_look_severe(tmp_path):
    def grading(asked):
        rows = rows_of(asked)
        return {"rows": [answer(row, severity="high" if "twice" in row["text"] else "low") for row in rows]}

    texts = [*comments(900), "lovely service, though the charger caught fire"]
    model = scripted(grading)
    _, rows, summary = await classify(tmp_path, texts, model=model)
    local = [row for row in rows if row["source"] == "local"]
    assert len(local) > 350
    assert all(row["label"] == truth(row["text"]) and row["severity"] == "low" for row in local)
    assert not [row for row in local if "twice" in row["text"] or "fire" in row["text"]]
    assert not {row["text"] for row in local} & set(asked_about(model))
    assert (
        summary.cascade.rows == len(local) and summary.cascade.bound >= 0.98 and summary.cascade.saved_usd > 0
    )


async def test_a_cascade_that_was_stopped_asks_nothing_twice(tmp_path):
    answered = []

    def metered(asked):
        if len(answered) >= 130:
            return fail(429, "You exceeded your current quota (insufficient_quota).")
        answered.extend(row["text"] for row in rows_of(asked))
        return knows(asked)

    stopped, _, _ = await classify(tmp_path, comments(600), model=scripted(metered))
    model = scripted()
    job, rows, _ = await classify(tmp_path, comments(600), model=model)
    assert (stopped.status, job.id) == ("waiting", stopped.id)
    assert sorted(answered + asked_about(model)) == sorted(
        row["text"] for row in rows if row["source"] == "model"
    )


@pytest.mark.parametrize(
    "miss_rate", [lambda c: 0.3 * (1 - c), lambda c: 0.024 + 0 * c, lambda c: 0.2 * c**8]
)
def test_the_audit_keeps_its_promise_however_the_misses_lie(miss_rate):
    chance, rows, audited, allowed, trials = np.random.default_rng(0), 5_000, 600, 100, 200
    broken = 0
    for _ in range(trials):
        confidence = chance.random(rows)
        missed = chance.random(rows) < miss_rate(confidence)
        line = audit_line(confidence[:audited][missed[:audited]], rows, audited, allowed)
        broken += (missed & (confidence > line))[audited:].sum() > allowed
    assert broken <= 0.05 * trials
