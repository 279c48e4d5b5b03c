import csv
import io

import aiohttp
import pytest

from headwaiter import Specialist, Team
from headwaiter.client import Client
from headwaiter.errors import BadInput
from tests.batch.feedback import LABELS, answer, comments, read, rows_of, scripted, truth, write
from tests.server.harness import ADMIN, on_every_database, served

TEXTS = comments(30)
TABLE = "\n".join(["ticket,row,text", *(f'{n:03},=A{n},"{text}"' for n, text in enumerate(TEXTS, 1))])


@pytest.fixture
async def server(db, monkeypatch, tmp_path):
    def unsure_of_wishes(asked):
        return {
            "rows": [
                answer(row, confidence=0.4 if truth(row["text"]) == "wish" else 0.9) for row in rows_of(asked)
            ]
        }

    monkeypatch.setenv("HEADWAITER_EMBEDDINGS", str(tmp_path / "missing"))
    team = Team("shop", [Specialist("help", "Answers questions")], model=scripted(unsure_of_wishes))
    async with served(team, db) as server:
        yield server


def form(file=TABLE, **fields):
    data = aiohttp.FormData({"labels": "\n".join(LABELS), **fields}, default_to_multipart=True)
    if file is not None:
        data.add_field("file", file.encode(), filename="week.csv")
    return data


@on_every_database
async def test_a_client_uploads_a_table_and_gets_rows_a_report_and_a_download(server):
    key = await server.key("client")
    job = await server.ok("POST /v1/jobs?wait=60", data=form(column="", **{"max-cost": "1"}), key=key)
    wishes = [number for number, text in enumerate(TEXTS, 1) if truth(text) == "wish"]
    assert (job["status"], job["budget_usd"], job["needs_review"], job["inbox"]) == (
        "done",
        1,
        len(wishes),
        [],
    )
    assert [one["id"] for one in (await server.ok("GET /v1/jobs", key=key))["data"]] == [job["id"]]
    assert [item["kind"] for item in (await server.ok("GET /v1/inbox"))["data"]] == ["audit"]

    path = f"/v1/jobs/{job['id']}"
    first = await server.ok(f"GET {path}/rows?limit=20", key=key)
    rest = await server.ok(f"GET {path}/rows?limit=20&after={first['next']}", key=key)
    assert [row["label"] for row in first["data"] + rest["data"]] == [truth(text) for text in TEXTS]
    assert rest["next"] is None
    assert [first["data"][0][name] for name in ("row", "ticket", "row_input")] == [1, "001", "=A1"]
    for query in ("needs_review=true", "label=wish"):
        assert [row["row"] for row in (await server.ok(f"GET {path}/rows?{query}"))["data"]] == wishes

    report = await server.call(f"GET {path}/report", key=key)
    assert "Look into it." in report.text and "sandbox" in report.headers["Content-Security-Policy"]
    assert "billing:" in (await server.call(f"GET {path}/labels", key=key)).text
    download = await server.call(f"GET {path}/output", key=key)
    assert download.headers["Content-Disposition"].endswith("week.labelled.csv")
    assert next(csv.DictReader(io.StringIO(download.text)))["row"] == "'=A1"


@on_every_database
async def test_a_corrected_row_leaves_the_review_and_teaches_the_next_job(server):
    job = await server.ok("POST /v1/jobs?wait=60", data=form())
    path = f"/v1/jobs/{job['id']}"
    row = (await server.ok(f"GET {path}/rows?needs_review=true"))["data"][0]["row"]
    for wrong in ({"row": row, "label": "nothing"}, {"row": 31, "label": "bug"}):
        assert (
            await server.call(f"POST {path}/rows", {"rows": [{"row": 1, "label": "bug"}, wrong]})
        ).status == 422
    await server.ok(f"POST {path}/rows", {"rows": [{"row": row, "label": "bug"}]})
    assert (await server.ok(f"GET {path}/summary"))["needs_review"] == job["needs_review"] - 1

    again = await server.ok("POST /v1/jobs?wait=60", data=form())
    rows = (await server.ok(f"GET /v1/jobs/{again['id']}/rows"))["data"]
    assert [(one["row"], one["label"]) for one in rows if one["source"] == "person"] == [(row, "bug")]


async def test_a_job_is_its_tenants_alone(server):
    job = await server.ok("POST /v1/jobs?wait=60", data=form())
    stranger, token = await server.key("admin", "another"), await server.token("sample-user")
    for part in ("", "/rows", "/report", "/summary", "/labels", "/output"):
        assert (await server.call(f"GET /v1/jobs/{job['id']}{part}", key=stranger)).status == 404
        assert (await server.call(f"GET /v1/jobs/{job['id']}{part}", key=token)).status == 403
    assert (await server.ok("GET /v1/jobs", key=stranger))["data"] == []


async def test_an_idempotency_key_starts_one_job(server):
    headers = {"Idempotency-Key": "week-1"}
    first, second = [await server.ok("POST /v1/jobs", data=form(), headers=headers) for _ in range(2)]
    assert first["id"] == second["id"]
    assert (await server.call("POST /v1/jobs", data=form(agreement="1"), headers=headers)).status == 422


async def test_a_bad_upload_is_refused_with_its_cause(server):
    broken = {"data": b"--x\r\nnot a part", "headers": {"Content-Type": "multipart/form-data; boundary=x"}}
    for options, status, words in [
        ({"data": form(None)}, 422, "no table"),
        ({"data": form(column="nope")}, 422, "nope"),
        ({"data": form(agreement="high")}, 422, "must be a number"),
        ({"data": form(max_cost="nan")}, 422, "above 0"),
        ({"data": form(out="/tmp/out.csv")}, 422, "takes these fields"),
        ({"data": form(sheet="x" * 2_000)}, 413, "1,000 bytes"),
        ({"data": b"{}"}, 422, "multipart"),
        (broken, 400, "broken"),
    ]:
        reply = await server.call("POST /v1/jobs", **options)
        assert (reply.status, words in reply.json["detail"]) == (status, True), reply.text
    assert (await server.ok("GET /v1/jobs"))["data"] == []


async def test_the_client_classifies_a_file(server, tmp_path):
    file, out, report = write(tmp_path / "反馈 1.csv", TEXTS), tmp_path / "out.csv", tmp_path / "out.html"
    async with Client(server.url, ADMIN) as client:
        with pytest.raises(BadInput, match="would replace"):
            await client.classify(file, labels=LABELS, out=file)
        job = await client.classify(file, labels=LABELS, out=out, report=report, agreement=1)
    assert (job.status, job.name) == ("done", file.name)
    assert [row["label"] for row in read(out)] == [truth(text) for text in TEXTS]
    assert file.name in report.read_text()
