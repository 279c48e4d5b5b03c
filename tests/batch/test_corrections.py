"""What counts as a person's correction, and what it changes."""

import pytest

from headwaiter import Runtime
from headwaiter.batch.order import Correction
from headwaiter.runtime.jobs import NoTeam
from tests.batch.feedback import answer, classify, comments, read, rows_of, scripted, truth, write

GRADED = "bug:\n  description: The app crashes\n  severity: high\npraise: Thanks\nwish:\n  severity: low\n"
CRASH_AND_THANKS = ["the app crashes", "thanks", "thanks a lot"]


def by_people(rows):
    return {row["row"]: row["label"] for row in rows if row["source"] == "person"}


async def correct(job, *fixes, out=None):
    async with Runtime(NoTeam()) as runtime:
        results = await runtime.jobs.results(job.id)
        rows = await results.correct(fixes)
        await results.write(out)
        return rows


@pytest.fixture
def graded(tmp_path):
    (tmp_path / "labels.yaml").write_text(GRADED)
    return tmp_path / "labels.yaml"


@pytest.mark.usefixtures("no_embedder")
async def test_texts_that_differ_in_case_and_label_are_no_correction_until_one_is_edited(tmp_path):
    texts, out = ["lovely service", "LOVELY SERVICE", *comments(4)], tmp_path / "out.csv"
    await classify(tmp_path, texts, model=scripted(), out=out)
    _, rows, _ = await classify(tmp_path, texts, model=scripted(), examples=out)
    assert [row["label"] for row in rows[:2]] == ["praise", "other"] and not by_people(rows)

    edited = read(out)
    edited[1]["label"] = "praise"
    _, rows, _ = await classify(tmp_path, texts, model=scripted(), examples=write(out, edited))
    assert by_people(rows) == {1: "praise", 2: "praise"}


@pytest.mark.usefixtures("no_embedder")
async def test_an_output_from_elsewhere_does_not_correct_another_job_on_the_same_texts(tmp_path):
    texts, out = comments(12), tmp_path / "out.csv"

    def weaker(asked):
        wrong = {texts[0]: "other"}
        return {
            "rows": [
                answer(row, confidence=0.8, label=wrong.get(row["text"], truth(row["text"])))
                for row in rows_of(asked)
            ]
        }

    await classify(tmp_path, texts, tmp_path / "elsewhere.db", model=scripted(weaker), out=out)
    await classify(tmp_path, texts, model=scripted())
    _, rows, summary = await classify(tmp_path, texts, model=scripted(), examples=out)
    assert not by_people(rows) and "not in this database" in summary.warnings[0]


@pytest.mark.usefixtures("no_embedder")
async def test_a_correction_can_be_taken_back_in_the_output(tmp_path):
    texts, out = comments(6), tmp_path / "out.csv"
    job, _, _ = await classify(tmp_path, texts, model=scripted())
    await correct(job, Correction(1, "other"), out=out)
    edited = read(out)
    edited[0]["label"] = truth(texts[0])
    _, rows, _ = await classify(tmp_path, texts, model=scripted(), examples=write(out, edited))
    assert by_people(rows) == {1: truth(texts[0])}


async def test_a_severity_that_came_with_a_label_goes_with_it(tmp_path, graded):
    out = tmp_path / "out.csv"
    job, rows, _ = await classify(tmp_path, CRASH_AND_THANKS, labels=graded, out=out)
    assert (rows[0]["label"], rows[0]["severity"]) == ("bug", "high")
    edited = read(out)
    edited[0]["label"] = "praise"
    _, rows, _ = await classify(tmp_path, CRASH_AND_THANKS, labels=None, examples=write(out, edited))
    assert [(row["label"], row["severity"]) for row in rows] == [("praise", None)] * 3
    assert [row["severity"] for row in await correct(job, Correction(1, "wish"))] == ["low"]


async def test_one_rows_corrected_severity_does_not_spread_over_its_label(tmp_path, graded):
    job, _, _ = await classify(tmp_path, CRASH_AND_THANKS, labels=graded)
    await correct(job, Correction(2, "praise", "critical"))
    _, rows, _ = await classify(tmp_path, CRASH_AND_THANKS, labels=graded)
    assert [row["severity"] for row in rows] == ["high", "critical", None]
