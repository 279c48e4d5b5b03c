"""`headwaiter classify` as a real process."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.batch.feedback import LABELS, asked_about, comments, knows, read, rows_of, scripted, truth, write

WITH_MODEL = ("in.csv", "--labels", "labels.txt", "--model", "scripted", "--price", "1", "2", "--json")


async def launch(folder, *arguments, **env):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    program = Path(sys.executable).with_name("headwaiter")
    return await asyncio.create_subprocess_exec(
        program, "classify", *arguments, cwd=folder, env=os.environ | env, **pipes
    )


async def classify(folder, *arguments, given=b"", **env):
    process = await launch(folder, *arguments, **env)
    out, err = await process.communicate(given)
    return process.returncode, out.decode(), err.decode()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    write(tmp_path / "in.csv", comments(150))
    return tmp_path


async def test_proposed_labels_are_kept_for_next_week_and_no_output_is_replaced(tmp_path):
    status, out, _ = await classify(tmp_path, "-", given="\n".join(comments(40)).encode())
    assert status == 0 and "input.labels.yaml" in out
    proposed = (tmp_path / "input.labels.yaml").read_bytes()

    status, _, err = await classify(tmp_path, "-", given="\n".join(comments(40) + comments(30, 40)).encode())
    assert status == 0 and "Using the labels in input.labels.yaml" in err
    assert (tmp_path / "input.labels.yaml").read_bytes() == proposed
    assert read(tmp_path / "input.labelled-2.csv")[:40] == read(tmp_path / "input.labelled.csv")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
async def test_after_an_interruption_the_same_command_pays_for_no_finished_row(folder, stop):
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
        process = await launch(folder, *WITH_MODEL, OPENAI_BASE_URL=server.url)
        await asked_again.wait()
        process.send_signal(stop)
        _, err = await process.communicate()
    assert "Estimate: up to $" in err.decode() and "Traceback" not in err.decode()

    async with (model := scripted()).serve() as server:
        status, out, _ = await classify(folder, *WITH_MODEL, OPENAI_BASE_URL=server.url)
    assert status == 0
    assert sorted(answered + asked_about(model)) == sorted(texts)
    assert [row["label"] for row in read(folder / json.loads(out)["out"])] == [truth(text) for text in texts]


async def test_a_job_that_reaches_max_cost_waits_and_says_how_to_go_on(folder):
    async with scripted().serve() as server:
        status, out, err = await classify(
            folder, *WITH_MODEL, "--max-cost", "0.001", OPENAI_BASE_URL=server.url
        )
    assert (status, json.loads(out)["waiting_for"]) == (3, "budget")
    assert "higher --max-cost" in err


async def test_it_never_writes_over_its_input(folder):
    status, out, err = await classify(folder, "in.csv", "--labels", "labels.txt", "--out", "./in.csv")
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert len(read(folder / "in.csv")[0]) == 2
