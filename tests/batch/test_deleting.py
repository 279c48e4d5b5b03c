"""What erasing a user and pruning do to jobs and corrections."""

import asyncio
from datetime import date, datetime, time

import pytest
from xlsxwriter import Workbook

from headwaiter import Runtime
from headwaiter.batch import corrections
from headwaiter.batch.files import read_table
from headwaiter.batch.order import Correction
from headwaiter.errors import NotFound
from headwaiter.runtime.jobs import NoTeam
from headwaiter.testing import fail
from tests.batch.feedback import LABELS, answer, classify, comments, read, rows_of, scripted, truth, write

pytestmark = pytest.mark.usefixtures("no_embedder")

SECRET = "the parcel came late to Zebrawood Lane"
TEXTS = [*comments(5), SECRET]
TABLE = [{"User ID": f"u{n}", "customer rating": "u6", "text": text} for n, text in enumerate(TEXTS, 1)]


def doubtful(asked):
    return {"rows": [answer(row, confidence=0.4, quote=row["text"]) for row in rows_of(asked)]}


async def kept(runtime):
    return [(one.text, one.label) for one in await corrections.latest(runtime.database, "default")]


async def test_erasing_a_user_empties_their_rows_and_leaves_everyone_elses(tmp_path, db):
    job, before, _ = await classify(tmp_path, TABLE, db, model=scripted(doubtful))
    other, untouched, _ = await classify(tmp_path, TABLE, db, model=scripted(), tenant="another")
    async with Runtime(NoTeam(), db) as runtime:
        results = await runtime.jobs.results(job.id)
        await results.correct([Correction(1, "other"), Correction(6, "delivery", "high")])
        assert "Zebrawood" in await results.report()

        assert [await runtime.erase("u6"), await runtime.erase("u6")] == [1, 0]
        *_, erased = rows = await results.rows()
        assert rows[1:5] == before[1:5]
        assert [erased[name] for name in ("User ID", "text", "quote", "label")] == [
            None,
            None,
            "",
            "delivery",
        ]
        await results.write(tmp_path / "out.csv", tmp_path / "out.html")
        assert "Zebrawood" not in (tmp_path / "out.csv").read_text() + (tmp_path / "out.html").read_text()
        advised = {finding.label for finding in (await results.summary()).findings if finding.actions}
        assert advised and "delivery" not in advised
        assert await kept(runtime) == [(TEXTS[0], "other")]
        assert await (await runtime.jobs.results(other.id)).rows() == untouched

    again, rows, _ = await classify(tmp_path, TABLE, db, model=scripted())
    assert again.id != job.id and (rows[5]["text"], rows[5]["source"]) == (SECRET, "model")


async def test_no_byte_of_an_erased_row_is_left_in_the_database(tmp_path):
    db, table = (
        tmp_path / "kept.db",
        [
            *({"email": "", "text": text} for text in comments(3)),
            {"email": "Sample@example.com", "text": SECRET},
        ],
    )
    await classify(tmp_path, table, db, labels=None, model=scripted(doubtful, themes={}))
    taught = write(tmp_path / "e.csv", [{"text": SECRET, "label": "delivery"}])
    await classify(tmp_path, table, db, examples=taught, model=scripted(doubtful))
    await classify(tmp_path, table, db, model=scripted(doubtful), out=tmp_path / "out.csv")
    edited = write(tmp_path / "out.csv", [row | {"label": "bug"} for row in read(tmp_path / "out.csv")])
    await classify(tmp_path, table, db, examples=edited, model=scripted(doubtful))
    async with Runtime(NoTeam(), db) as runtime:
        assert await runtime.erase("sample@example.com") == 4
    assert b"Zebrawood Lane" not in db.read_bytes()


async def test_a_user_is_found_in_any_block_and_inside_json(tmp_path):
    lines = [f'{{"user": {{"id": {n % 600}, "stars": 7}}, "text": "{TEXTS[n % 5]}"}}' for n in range(1, 701)]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    async with Runtime(NoTeam()) as runtime:
        job = await runtime.classify(tmp_path / "in.jsonl", labels=LABELS, model=scripted())
        await runtime.erase("7")
        rows = await (await runtime.jobs.results(job.id)).rows(limit=700)
    assert [row["row"] for row in rows if row["text"] != TEXTS[row["row"] % 5]] == [7, 607]


async def test_an_unfinished_job_with_a_row_of_the_user_is_deleted(tmp_path, db):
    job, _, _ = await classify(tmp_path, TABLE, db, model=scripted(fail(401)))
    async with Runtime(NoTeam(), db, recover=False) as runtime:
        assert [await runtime.erase("nobody"), await runtime.erase("u6")] == [0, 1]
        with pytest.raises(NotFound):
            await runtime.jobs.get(job.id)


async def test_a_job_under_way_stores_nothing_of_a_user_who_is_erased_meanwhile(tmp_path):
    reached, erased = asyncio.Event(), asyncio.Event()

    async def held(asked):
        reached.set()
        await erased.wait()
        return doubtful(asked)

    async with Runtime(NoTeam(), db := tmp_path / "kept.db") as runtime:
        file = write(tmp_path / "in.csv", TABLE)
        waiting = asyncio.create_task(runtime.classify(file, labels=LABELS, model=scripted(held)))
        await reached.wait()
        assert await runtime.erase("u6") == 1
        erased.set()
        with pytest.raises(NotFound):
            await waiting
    assert b"Zebrawood" not in db.read_bytes()


async def test_pruning_takes_an_unreviewed_job_and_the_words_of_its_corrections(tmp_path, db):
    job, _, _ = await classify(tmp_path, TABLE, db, model=scripted(doubtful))
    async with Runtime(NoTeam(), db) as runtime:
        await (await runtime.jobs.results(job.id)).correct([Correction(6, "bug")])
        assert (await runtime.prune(3600), await kept(runtime)) == (0, [(SECRET, "bug")])
        assert [item.kind for item in await runtime.inbox()] == ["audit"]
        assert (await runtime.prune(0), await kept(runtime)) == (1, [(None, "bug")])


async def test_a_deleted_correction_no_longer_settles_its_row(tmp_path, db):
    out = tmp_path / "out.csv"
    await classify(tmp_path, TEXTS, db, model=scripted(), out=out)
    write(out, [row | {"label": "bug"} if row["text"] == SECRET else row for row in read(out)])
    _, rows, _ = await classify(tmp_path, TEXTS, db, model=scripted(), examples=out, out=tmp_path / "2.csv")
    assert rows[5]["source"] == "person"
    await classify(tmp_path, TEXTS, db, model=scripted())
    async with Runtime(NoTeam(), db) as runtime:
        await corrections.delete(runtime.database, "default", [corrections.key(SECRET)])
    _, rows, _ = await classify(tmp_path, TEXTS, db, model=scripted())
    assert (rows[5]["label"], rows[5]["source"]) == (truth(SECRET), "model")


async def test_a_workbooks_dates_keep_their_types_through_storage_and_erasure(tmp_path):
    when = [date(2026, 1, 2), datetime(2026, 1, 2, 3, 4, 5), time(6, 7)]  # noqa: DTZ001 - as a workbook has it

    def make():
        with Workbook(tmp_path / "in.xlsx") as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([["user", "text", *"abc"], ["u1", TEXTS[0]], ["u2", SECRET]]):
                sheet.write_row(number, 0, row)
            for place, code in enumerate(["yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "hh:mm"]):
                sheet.write_datetime(1, 2 + place, when[place], book.add_format({"num_format": code}))

    await asyncio.to_thread(make)
    async with Runtime(NoTeam()) as runtime:
        job = await runtime.classify(tmp_path / "in.xlsx", labels=LABELS, model=scripted())
        await runtime.erase("u2")
        await (await runtime.jobs.results(job.id)).write(tmp_path / "out.xlsx")
    table = await asyncio.to_thread(lambda: read_table((tmp_path / "out.xlsx").read_bytes(), "out.xlsx"))
    assert [row[:5] for row in table.rows()] == [["u1", TEXTS[0], *when], [None] * 5]


@pytest.mark.parametrize(
    ("columns", "erased"),
    [
        (["account_id", "user_id"], [2]),
        (["customer", "reviewer"], [1]),
        (["id", "name", "Account ID"], [3]),
        (["customer name", "userId", "Contact e-mail", "user"], [1, 2, 3, 4]),
    ],
)
async def test_only_the_columns_of_whoever_wrote_a_row_make_it_theirs(tmp_path, columns, erased):
    table = [
        {**{column: 7 if column == own else 1 for column in columns}, "text": text}
        for own, text in zip(columns, TEXTS, strict=False)
    ]
    job, _, _ = await classify(tmp_path, table, db := tmp_path / "kept.db", model=scripted())
    async with Runtime(NoTeam(), db) as runtime:
        await runtime.erase("7")
        rows = await (await runtime.jobs.results(job.id)).rows()
    assert [row["row"] for row in rows if not row["text"]] == erased


async def test_erasing_keeps_what_others_wrote_in_the_same_words(tmp_path):
    table = [*TABLE, *({"User ID": user, "text": "Great app"} for user in ("u6", "u7"))]
    (labels := tmp_path / "labels.yaml").write_text("delivery: [the parcel came late]\npraise:\nbug:")
    db = tmp_path / "kept.db"
    job, _, _ = await classify(tmp_path, table, db, labels=labels, model=scripted())
    async with Runtime(NoTeam(), db) as runtime:
        results = await runtime.jobs.results(job.id)
        await results.correct([Correction(8, "praise")])
        await runtime.erase("u6")
        assert await kept(runtime) == [("Great app", "praise")]
        assert "the parcel came late" in await results.label_file()


async def test_correcting_an_erased_row_changes_no_other_erased_row(tmp_path, db):
    job, before, _ = await classify(tmp_path, TABLE, db, model=scripted())
    async with Runtime(NoTeam(), db) as runtime:
        await runtime.erase("u5")
        await runtime.erase("u6")
        results = await runtime.jobs.results(job.id)
        await results.correct([Correction(5, "other")])
        assert [row["label"] for row in await results.rows(after=4)] == ["other", before[5]["label"]]
        assert await kept(runtime) == []


async def test_erasing_reaches_proposed_labels_and_the_jobs_that_took_them_over(tmp_path, db):
    table = [
        {"user": "u1", "text": SECRET},
        *({"user": "u2", "text": f"{n} parcel came late"} for n in (1, 2)),
    ]
    table += [{"user": "u3", "text": f"lovely service {n}"} for n in range(5)]
    model, out = scripted(themes={}), tmp_path / "out.csv"
    first, _, _ = await classify(tmp_path, table, db, labels=None, model=model, out=out)
    later, _, _ = await classify(tmp_path, comments(3), db, labels=None, model=model, examples=out)
    async with Runtime(NoTeam(), db) as runtime:
        results = [await runtime.jobs.results(job.id) for job in (first, later)]

        async def mentions():
            said = [await one.label_file() + await one.report() for one in results]
            return ["zebrawood" in words.casefold() for words in said]

        assert await mentions() == [True, True]
        assert await runtime.erase("u1") == 1
        assert await mentions() == [False, False]
