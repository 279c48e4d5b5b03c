"""`headwaiter classify` and `headwaiter corrections`."""

import asyncio
import os
import signal

import pytest

from tests.batch.feedback import LABELS, asked_about, comments, knows, read, rows_of, scripted, truth, write
from tests.cli.harness import PROGRAM, headwaiter

WITH_MODEL = ("in.csv", "--labels", "labels.txt", "--model", "scripted", "--price", "1", "2", "--json")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    write(tmp_path / "in.csv", comments(150))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEADWAITER_EMBEDDINGS", str(tmp_path / "missing"))  # Spelling alone is quicker.
    return tmp_path


@pytest.fixture
def classify_with(monkeypatch):
    async def classify(model, *arguments):
        async with model.serve() as server:
            monkeypatch.setenv("OPENAI_BASE_URL", server.url)
            return await asyncio.to_thread(headwaiter, "classify", *WITH_MODEL, *arguments)

    return classify


def test_proposed_labels_are_kept_for_next_week_and_no_output_is_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = headwaiter("classify", "-", input="\n".join(comments(40)))
    assert first.status == 0 and "input.labels.yaml" in first.out
    proposed = (tmp_path / "input.labels.yaml").read_bytes()

    second = headwaiter("classify", "-", input="\n".join(comments(40) + comments(30, 40)))
    assert second.status == 0 and "Using the labels in input.labels.yaml" in second.err
    assert (tmp_path / "input.labels.yaml").read_bytes() == proposed
    assert read(tmp_path / "input.labelled-2.csv")[:40] == read(tmp_path / "input.labelled.csv")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
async def test_after_an_interruption_the_same_command_pays_for_no_finished_row(folder, classify_with, stop):
    texts, answered, asked_again = comments(150), [], asyncio.Event()

    async def drops_a_row_then_hangs(asked):
        # The row's second request is stored before it is sent, and so is the answer that came before it.
        if not answered:
            answered.extend(row["text"] for row in rows_of(asked)[1:])
            return {"rows": knows(asked)["rows"][1:]}
        if len(rows_of(asked)) == 1:
            asked_again.set()
        return await asyncio.Event().wait()

    async with scripted(drops_a_row_then_hangs).serve() as server:
        env = os.environ | {"OPENAI_BASE_URL": server.url}
        process = await asyncio.create_subprocess_exec(
            *PROGRAM, "classify", *WITH_MODEL, env=env, stderr=asyncio.subprocess.PIPE
        )
        ended = asyncio.create_task(process.communicate())
        ended.add_done_callback(lambda _: asked_again.set())
        await asked_again.wait()
        assert not ended.done(), ended.result()
        process.send_signal(stop)
        _, err = await ended
    assert "Estimate: up to $" in err.decode() and "Traceback" not in err.decode()

    again = await classify_with(model := scripted())
    assert again.status == 0
    assert sorted(answered + asked_about(model)) == sorted(texts)
    assert [row["label"] for row in read(folder / again.json["out"])] == [truth(text) for text in texts]


async def test_a_job_that_reaches_max_cost_waits_and_says_how_to_go_on(folder, classify_with):
    paused = await classify_with(scripted(), "--max-cost", "0.001")
    assert (paused.status, paused.json["waiting_for"]) == (3, "budget")
    assert "higher --max-cost" in paused.err


async def test_it_never_writes_over_its_input(folder, classify_with):
    refused = await classify_with(scripted(), "--out", "./in.csv")
    assert (refused.status, refused.out, len(refused.err.splitlines())) == (2, "", 1)
    assert "would replace" in refused.err and len(read(folder / "in.csv")[0]) == 2


def test_corrections_are_listed_serve_as_examples_and_are_deleted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, out = comments(4), tmp_path / "out.csv"
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    command = ("classify", write(tmp_path / "in.csv", texts), "--json")
    headwaiter(*command, "--labels", "labels.txt", "--out", out)
    write(out, [row | {"label": "packaging"} if int(row["id"]) < 4 else row for row in read(out)])
    headwaiter(*command, "--examples", out)

    listed = headwaiter("corrections", "list", "--json")
    assert [(one["text"], one["label"]) for one in listed.json] == [(text, "packaging") for text in texts[:3]]
    (tmp_path / "kept.json").write_text(listed.out)
    elsewhere = headwaiter(*command, "--examples", "kept.json", "--db", "another.db")
    assert elsewhere.json["summary"]["sources"]["person"] == 3

    first = listed.json[0]["id"]
    assert [headwaiter("corrections", "delete", *ids).status for ids in ((), (first, "nope"))] == [2, 2]
    assert headwaiter("corrections", "delete", "--all", "--tenant", "another", "--json").json == {
        "deleted": 0
    }
    assert headwaiter("corrections", "delete", first).out == "Deleted 1 correction.\n"
    shown = headwaiter("corrections", "list").out
    assert texts[0] not in shown and texts[1] in shown
    assert headwaiter("corrections", "delete", "--all", "--json").json == {"deleted": 2}
