"""With no model, and what people teach."""

import pytest

from headwaiter import Runtime
from headwaiter.batch.order import Correction
from headwaiter.errors import BadInput
from headwaiter.runtime.jobs import NoTeam
from tests.batch.feedback import (
    LABELS,
    TOPICS,
    answer,
    asked_about,
    classify,
    comments,
    examples,
    read,
    rows_of,
    scripted,
    truth,
    write,
)


async def test_enough_examples_label_rows_and_set_aside_what_is_like_none_of_them(tmp_path):
    texts = ["Quantum chromodynamics confines quarks", *comments(30)]
    job, (odd, *rows), _ = await classify(
        tmp_path, texts, labels=None, examples=examples(tmp_path / "e.csv", 90)
    )
    assert [row["label"] for row in rows] == [truth(row["text"]) for row in rows]
    assert {(row["source"], row["severity"]) for row in rows} == {("local", None)}
    assert odd["needs_review"] and sum(row["needs_review"] for row in rows) <= 3
    assert job.usage.model_calls == 0


async def test_with_too_few_examples_it_says_so_and_marks_every_row(tmp_path):
    _, rows, summary = await classify(tmp_path, comments(10), examples=examples(tmp_path / "e.csv", 20))
    assert all(row["needs_review"] for row in rows)
    assert "20 examples are too few" in summary.warnings[0]


async def test_severity_comes_from_the_examples_or_else_the_label(tmp_path):
    labels = tmp_path / "labels.yaml"
    labels.write_text("billing: {severity: medium}\nbug: {severity: high}\npraise: Happy customers\n")
    graded = [("I was charged twice", "billing", "critical"), ("the invoice is wrong", "billing", "low")]
    taught = write(
        tmp_path / "e.csv", [dict(zip(("text", "label", "severity"), one, strict=True)) for one in graded]
    )
    texts = ["charged twice for it", "wrong invoice", "found a bug", "I am a happy customer"]
    _, rows, _ = await classify(tmp_path, texts, labels=labels, examples=taught)
    assert [row["severity"] for row in rows] == ["critical", "low", "high", None]


async def test_chinese_is_learnt_from_its_characters(tmp_path):
    topics = {"物流": ["快递太慢", "包裹丢了", "送货迟到"], "价格": ["价钱太贵", "乱收费用", "涨价太多"]}
    taught = [
        {"text": f"{p}{end}", "label": k} for k, v in topics.items() for p in v for end in ("啊", "，失望")
    ]
    texts = ["这次快递真的很慢", "怎么又涨价了", "我的包裹在哪里", "太贵了买不起"]
    _, rows, _ = await classify(tmp_path, texts, labels=None, examples=write(tmp_path / "e.csv", taught))
    assert [row["label"] for row in rows] == ["物流", "价格", "物流", "价格"]


async def test_a_row_keeps_its_label_when_new_rows_join_the_file(tmp_path):
    taught = examples(tmp_path / "e.csv", 30)
    texts = ["money gone", "where is it", "it broke", "meh", *comments(6)]
    _, before, _ = await classify(tmp_path, texts, examples=taught)
    _, after, _ = await classify(tmp_path, texts + comments(20, 100), examples=taught)
    assert after[:10] == before


async def test_examples_of_unknown_labels_are_not_passed_over_in_silence(tmp_path):
    taught = examples(tmp_path / "e.csv", 20)
    _, _, summary = await classify(tmp_path, comments(3), labels=["Billing", "Bug"], examples=taught)
    assert "the label file lacks" in summary.warnings[0]
    with pytest.raises(BadInput, match="the label file lacks"):
        await classify(tmp_path, comments(3), labels=["red", "green"], examples=taught)


async def test_the_nearest_examples_go_to_the_model(tmp_path):
    taught = [{"text": phrase, "label": label} for label, phrases in TOPICS.items() for phrase in phrases]
    model = scripted()
    await classify(tmp_path, ["my box was lost"], examples=write(tmp_path / "e.csv", taught), model=model)
    shown = model.requests[0].messages[0]["content"]
    assert "the courier lost my box" in shown and "please add dark mode" not in shown


@pytest.mark.usefixtures("no_embedder")
async def test_a_correction_changes_the_job_and_is_never_overruled(tmp_path, db):
    texts = comments(12)
    texts.append(texts[0])
    fixed = next(label for label in LABELS if label != truth(texts[0]))
    job, _, _ = await classify(tmp_path, texts, db, model=scripted())
    async with Runtime(NoTeam(), db) as runtime:
        results = await runtime.jobs.results(job.id)
        await results.correct([Correction(1, fixed.upper(), "high")])
        assert [row["row"] for row in await results.rows() if row["source"] == "person"] == [1, 13]
        assert (await results.summary()).sources["person"] == 2
        await runtime.prune(0)

    model = scripted()
    _, rows, _ = await classify(tmp_path, texts, db, model=model)
    assert (rows[0]["label"], rows[0]["severity"], rows[0]["source"]) == (fixed, "high", "person")
    assert texts[0] not in asked_about(model) and texts[0] in model.requests[0].messages[0]["content"]

    _, rows, _ = await classify(tmp_path, texts, db, model=scripted(), tenant="another")
    assert rows[0]["label"] == truth(texts[0])


@pytest.mark.usefixtures("no_embedder")
async def test_only_the_changed_rows_of_an_output_are_corrections(tmp_path, db):
    texts, out = comments(12), tmp_path / "out.csv"
    await classify(tmp_path, texts, db, model=scripted(), out=out)
    edited = read(out)
    edited[3]["label"] = "packaging"
    job, rows, _ = await classify(
        tmp_path, texts, db, model=scripted(), labels=None, examples=write(out, edited[::-1])
    )
    assert [(row["row"], row["label"]) for row in rows if row["source"] == "person"] == [(4, "packaging")]
    assert job.labels == [*LABELS, "packaging", "other"]


@pytest.mark.usefixtures("no_embedder")
async def test_an_output_is_compared_with_its_own_job_though_a_later_one_is_closer(tmp_path):
    texts, out = comments(12), tmp_path / "out.csv"
    await classify(tmp_path, texts, model=scripted(), out=out)
    write(out, [row | {"label": "other"} if int(row["id"]) <= 3 else row for row in read(out)])

    def changes_one(asked):
        return {
            "rows": [answer(r, **{"label": "other"} if r["text"] == texts[9] else {}) for r in rows_of(asked)]
        }

    await classify(tmp_path, texts, model=scripted(changes_one), examples=out)
    _, rows, _ = await classify(tmp_path, texts, model=scripted(), examples=out, agreement=1)
    assert [row["row"] for row in rows if row["source"] == "person"] == [1, 2, 3]


@pytest.mark.parametrize("texts", [["Fine"], ["👍", "??"], comments(60)], ids=len)
async def test_labels_are_proposed_for_any_file_that_has_none(tmp_path, texts):
    job, rows, _ = await classify(tmp_path, texts, labels=None, column="text")
    assert {row["label"] for row in rows} == set(job.labels[:-1])
    assert all(row["needs_review"] for row in rows)


async def test_a_model_names_the_proposed_labels(tmp_path):
    names = {"groups": [{"id": n, "label": f"Theme {n % 2}", "description": "About it."} for n in range(13)]}
    job, _, _ = await classify(tmp_path, comments(40), labels=None, model=scripted(themes=names))
    assert job.labels == ["Theme 1", "Theme 0", "other"]
