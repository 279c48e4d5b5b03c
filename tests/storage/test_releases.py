"""What each release stored opens, whole, in this one."""

import gzip

import orjson
import pytest

from headwaiter import Runtime
from headwaiter.protocol.codec import to_json
from tests.bank import decide
from tests.fixtures.make import HERE, ROWS, make_team

RELEASES = sorted(path.name.removesuffix(".db.gz") for path in HERE.glob("*.db.gz"))


def holds(now, then):
    """Fields may have been added since."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("release", RELEASES)
async def test_its_runs_thread_and_job_are_whole_and_its_waiting_runs_go_on(release, tmp_path):
    db, paid = tmp_path / "kept.db", []
    db.write_bytes(gzip.decompress((HERE / f"{release}.db.gz").read_bytes()))
    expected = orjson.loads(gzip.decompress((HERE / f"{release}.json.gz").read_bytes()))
    team = make_team(paid)
    async with Runtime(team, db) as runtime:
        runs = await runtime.runs()
        assert holds(
            to_json([{"run": run, "events": await runtime.history(run.id)} for run in runs]), expected
        )

        rows = await (await runtime.jobs.results(runs[0].id)).rows()
        assert [(row["text"], row["label"]) for row in rows] == list(
            zip(ROWS, ["billing", "service", "service"], strict=True)
        )

        waiting = [item for item in await runtime.inbox() if item.kind != "audit"]
        assert [(await decide(runtime, item, "approve")).answer for item in waiting] == [
            "Refunded.",
            "Perhaps.",
        ]
        assert (await runtime.run("yes", thread="t", user="sample")).answer == "Refunded."
        assert paid == [80, 20]
        assert (await runtime.run("Hello", thread="t", user="sample")).tasks[0].evidence == ["2"]
        assert "My name is Sample" in team.model.requests[-1].text
