"""A job is a run: it stops, goes on, keeps its budget and is cancelled like one."""

import asyncio

import pytest

from headwaiter import Runtime, Specialist, Team
from headwaiter.batch.order import read_order
from headwaiter.errors import BadInput, Conflict
from headwaiter.runtime.jobs import NoTeam
from headwaiter.testing import fail, finish
from tests.batch.feedback import (
    LABELS,
    asked_about,
    classify,
    comments,
    knows,
    read,
    rows_of,
    scripted,
    truth,
    write,
)

pytestmark = pytest.mark.usefixtures("no_embedder")


def team(model):
    return Team("shop", [Specialist("help", "Answers questions")], model=model)


async def start(runtime, folder, texts):
    order = await asyncio.to_thread(read_order, write(folder / "in.csv", texts), LABELS, None)
    return await runtime.jobs.start(await runtime.jobs.take_in(order))


async def test_after_a_spent_quota_the_same_call_pays_for_no_finished_row(tmp_path, db):
    texts, answered = comments(400), []

    def metered(asked):
        if len(answered) >= 350:
            return fail(429, "You exceeded your current quota (insufficient_quota).")
        answered.extend(row["text"] for row in rows_of(asked))
        return knows(asked)

    stopped, _, _ = await classify(tmp_path, texts, db, model=scripted(metered), out=tmp_path / "out.csv")
    assert (stopped.status, stopped.inbox[0].kind) == ("waiting", "model_unavailable")
    assert not (tmp_path / "out.csv").exists()

    model = scripted()
    job, _, _ = await classify(tmp_path, texts, db, model=model, out=tmp_path / "out.csv")
    assert job.id == stopped.id
    assert sorted(answered + asked_about(model)) == sorted(texts)
    assert [row["label"] for row in read(tmp_path / "out.csv")] == [truth(text) for text in texts]


async def test_max_cost_is_for_the_whole_job_however_often_it_is_run(tmp_path):
    model, texts = scripted(), comments(400)
    for _ in range(2):
        job, _, _ = await classify(tmp_path, texts, model=model, max_cost=0.03)
        assert (job.status, [item.kind for item in job.inbox]) == ("waiting", ["budget"])
        assert 0 < job.usage.cost_usd <= 0.03
    job, _, _ = await classify(tmp_path, texts, model=model, max_cost=1)
    assert job.status == "done"
    assert sorted(asked_about(model)) == sorted(texts)


async def test_a_finished_job_is_not_paid_for_again(tmp_path):
    first, rows, _ = await classify(tmp_path, comments(5), model=scripted())
    model = scripted()
    second, again, _ = await classify(tmp_path, comments(5), model=model)
    assert (second.id, again, model.requests) == (first.id, rows, [])
    assert first.budget_usd == 2 * first.estimate.cost_usd


async def test_a_cost_limit_needs_a_price(tmp_path):
    with pytest.raises(BadInput, match="price of scripted is unknown"):
        await classify(tmp_path, comments(5), model=scripted(price=None), max_cost=1)
    job, _, _ = await classify(tmp_path, comments(5), model=scripted(price=None))
    assert (job.status, job.usage.cost_usd, job.budget_usd) == ("done", None, None)


@pytest.mark.parametrize("place", ["in.csv", "out.pdf", "nowhere/out.csv"])
async def test_a_place_that_cannot_be_written_is_refused_before_anything_is_spent(tmp_path, place):
    model = scripted()
    with pytest.raises(BadInput):
        await classify(tmp_path, comments(5), model=model, out=tmp_path / place)
    assert model.requests == []


async def test_live_runs_go_on_beside_a_job_which_can_be_cancelled(tmp_path, db):
    reached = asyncio.Event()

    async def never(asked):
        reached.set()
        await asyncio.Event().wait()

    async with Runtime(team(scripted(never, help=finish("Hello."))), db) as runtime:
        job = await start(runtime, tmp_path, comments(200))
        await reached.wait()
        assert (await runtime.run("Hi")).answer == "Hello."
        assert [(one.id, one.stage) for one in await runtime.jobs.list()] == [(job.id, "labelling")]
        await runtime.cancel(job.id)
        assert (await runtime.jobs.wait(job.id)).status == "cancelled"
        with pytest.raises(Conflict):
            await runtime.jobs.results(job.id)


async def test_a_job_goes_on_by_itself_at_the_next_start(tmp_path, db):
    reached = asyncio.Event()

    async def never(asked):
        reached.set()
        await asyncio.Event().wait()

    async with Runtime(team(scripted(never)), db) as runtime:
        job = await start(runtime, tmp_path, comments(20))
        await reached.wait()
    (tmp_path / "in.csv").unlink()
    async with Runtime(team(scripted()), db) as runtime:
        assert (await runtime.jobs.wait(job.id)).answer == "Labelled 20 rows of in.csv; 0 need review."


async def test_rows_never_go_to_another_model_that_happens_to_have_the_name(tmp_path):
    job, _, _ = await classify(tmp_path, comments(5), model=scripted(fail(401)))
    async with Runtime(NoTeam()) as runtime:
        (item,) = (await runtime.jobs.wait(job.id)).inbox
    assert 'does not have the Model "scripted"' in item.summary


@pytest.mark.parametrize(
    ("option", "name", "says"), [("report", "last-week.csv", "End it in .html"), ("out", "-", "to files")]
)
async def test_a_destination_of_the_wrong_kind_is_refused(tmp_path, monkeypatch, option, name, says):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadInput, match=says):
        await classify(tmp_path, comments(5), model=scripted(), **{option: name})
