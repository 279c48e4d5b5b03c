from unittest.mock import Mock

import pytest

from headwaiter import tool
from headwaiter.specialists import evidence as weighing
from headwaiter.testing import ScriptedModel, call, finish
from tests.bank import kinds, solo

ORDER = {
    "id": "#W123",
    "status": "delivered",
    "total": 1250.5,
    "count": 50,
    "note": None,
    "city": "上海市\nZoë",
}


@tool(read_only=True)
async def look(found: bool) -> dict | list:
    return ORDER if found else []


async def answer_with(evidence, found=True):
    model = ScriptedModel(clerk=[call("look", found=found), finish("So it is.", evidence=evidence)])
    return await solo(model, look, instructions="Returns take 30 days.").run("Where is my parcel?"), model


@pytest.mark.parametrize(
    "evidence",
    [
        ['"status":"delivered"'],
        ["Status is Delivered"],
        ["{'total': 1250.50, 'id': '#W123', 'note': None}"],
        ["total: $1,250.50"],
        ['look: {"status": "delivered"}'],
        ['functions.look(found=true) returned "status":"delivered"', "Tool result: count: 50"],
        ["status: delivered (from look)"],
        ["上海", "Zo\\u00eb"],
        ["delivered", "Returns take 30 days."],
    ],
)
async def test_a_quote_is_compared_by_words_and_values(evidence):
    run, model = await answer_with(evidence)
    assert (run.confidence, run.tasks[0].evidence, len(model.requests)) == (0.9, evidence, 2)


@pytest.mark.parametrize(
    "evidence",
    [
        [],
        [""],
        ["the"],
        ["status: refunded"],
        ["count: 5"],
        ["look returned"],
        ["look returned status: refunded"],
        ["total: 50"],
        ["Where is my parcel?"],
        ["delivered", "x", "y"],
    ],
)
async def test_an_unsupported_answer_gets_one_repair_and_then_a_person(evidence):
    run, model = await answer_with(evidence)
    assert (kinds(run), run.tasks[0].confidence, len(model.requests)) == (["low_confidence"], 0.3, 3)


async def test_an_invented_quote_beside_a_true_one_is_dropped():
    run, _ = await answer_with(["delivered", "signed for by the porter"])
    assert (run.status, run.tasks[0].evidence) == ("done", ["delivered"])


@pytest.mark.parametrize("evidence", [["[]"], ["No results"]])
async def test_there_is_no_such_order_may_be_confident(evidence):
    run, model = await answer_with(evidence, found=False)
    assert run.status == "done" and "found nothing" in model.requests[1].results[0]


async def test_an_answer_built_on_an_empty_lookup_is_not():
    run, _ = await answer_with(["status: delivered"], found=False)
    assert kinds(run) == ["low_confidence"]


async def test_a_refusal_may_quote_the_instructions():
    model = ScriptedModel(clerk=finish("No.", evidence=["Returns take 30 days"]))
    assert (
        await solo(model, look, instructions="Returns take 30 days.").run("After a year?")
    ).status == "done"


async def test_a_streamed_answers_evidence_is_weighed_once_a_step(monkeypatch):
    weighed = Mock(wraps=weighing.weigh)
    monkeypatch.setattr(weighing, "weigh", weighed)
    too_soon = finish("Delivered.", evidence=["delivered"])
    run = await solo(ScriptedModel(clerk=[too_soon, call("look", found=True), too_soon]), look).run("Where?")
    assert (run.status, run.confidence, weighed.call_count) == ("done", 0.9, 2)
