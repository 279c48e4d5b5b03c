import csv
import json
import zipfile
from datetime import date

import pytest

from headwaiter.batch.destinations import check_destinations
from headwaiter.batch.files import Example, Verdict, check_output, read_examples, read_table, write_output
from headwaiter.errors import BadInput, Unavailable

VERDICT = Verdict("bug", 0.91234, "high", "slow", "model", True)
ADDED = ["label", "confidence", "severity", "quote", "source", "needs_review"]
AWKWARD = [
    "=SUM(A1:A2)",
    "- too slow",
    "@support",
    "-12.5",
    "007",
    'a "b",\r\nc\td',
    "<r>a & b</r>",
    "_x000D_",
    "退款 😡",
    "https://example.com",
]


def table_of(*texts):
    return read_table(json.dumps([{"text": text} for text in texts]).encode(), "in.json")


def written(path, table):
    write_output(path, table, [VERDICT] * len(table))
    return path


def csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_rows_come_out_unchanged_with_the_verdict_and_clashing_names_are_kept(tmp_path):
    table = read_table(b"zip,text,label,label_input,source\n08123, Too slow ,a,b,web\n", "in.csv")
    assert csv_rows(written(tmp_path / "out.csv", table)) == [
        ["zip", "text", "label_input_2", "label_input", "source_input", *ADDED],
        ["08123", " Too slow ", "a", "b", "web", "bug", "0.912", "high", "slow", "model", "true"],
    ]


def test_a_csv_cell_that_would_run_as_a_formula_gets_an_apostrophe_and_a_number_does_not(tmp_path):
    rows = csv_rows(written(tmp_path / "out.csv", table_of(*AWKWARD)))
    assert [row[0] for row in rows[1:]] == ["'=SUM(A1:A2)", "'- too slow", "'@support", *AWKWARD[3:]]


def test_text_stays_text_in_a_workbook(tmp_path):
    path = written(tmp_path / "out.xlsx", table_of(*AWKWARD))
    assert [row[0] for row in read_table(path.read_bytes(), path.name).rows()] == AWKWARD
    with zipfile.ZipFile(path) as archive:
        sheet = archive.read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in sheet
    assert b"hyperlink" not in sheet


def test_a_workbooks_numbers_and_dates_keep_their_meaning_in_every_format(tmp_path, workbook):
    table = read_table(workbook(Data=[["id", "day", "text"], [7, date(2026, 1, 2), "Slow"]]), "in.xlsx")
    again = read_table(written(tmp_path / "out.xlsx", table).read_bytes(), "out.xlsx")
    assert next(again.rows())[:3] == [7, date(2026, 1, 2), "Slow"]
    assert csv_rows(written(tmp_path / "out.csv", table))[1][:2] == ["7", "2026-01-02"]
    record = json.loads(written(tmp_path / "out.jsonl", table).read_bytes())
    assert (record["id"], record["day"], record["needs_review"]) == (7, "2026-01-02", True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_came_from_excel_goes_back_with_a_byte_order_mark(tmp_path, encoding):
    path = written(tmp_path / "out.csv", read_table("text\ncafé\n".encode(encoding), "in.csv"))
    assert path.read_bytes().startswith(b"\xef\xbb\xbf") == (encoding != "utf-8")


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.xlsx", "out.jsonl"])
def test_an_output_file_reads_back_as_examples_that_know_their_source(tmp_path, name):
    examples = read_examples(written(tmp_path / name, table_of(*AWKWARD)).read_bytes(), name)
    assert examples == [Example(text, "bug", "high", "model", needs_review=True) for text in AWKWARD]


def test_a_very_long_row_is_kept_whole_or_refused_before_the_job(tmp_path):
    table = table_of("fine", "long " * 40_000 + "end")
    again = read_table(written(tmp_path / "out.csv", table).read_bytes(), "out.csv")
    assert list(again.texts()) == list(table.texts())
    with pytest.raises(BadInput, match=r"Row 2 has a cell of 200,003 characters.*\.csv"):
        check_output(tmp_path / "out.xlsx", table)


def test_the_input_is_never_the_output_by_any_name(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("text\nSlow\n")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    for name in ("in.csv", "soft.csv", "hard.csv"):
        with pytest.raises(BadInput, match="would replace"):
            check_destinations(tmp_path / name, None, source)


@pytest.mark.parametrize(
    ("name", "message"), [("out.pdf", "End it in"), ("no/out.csv", "Cannot write"), ("", "folder")]
)
def test_a_place_that_cannot_be_written_is_refused_up_front(tmp_path, name, message):
    with pytest.raises(BadInput, match=message):
        check_destinations(tmp_path / name, None)


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.jsonl"])
def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, name):
    def verdicts():
        yield VERDICT
        raise OSError(28, "No space left on device")

    (tmp_path / name).write_text("last week")
    with pytest.raises(Unavailable, match="No space left"):
        write_output(tmp_path / name, table_of("a", "b"), verdicts())
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "last week"}


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (tmp_path / "out.csv").touch(0o600)
    assert written(tmp_path / "out.csv", table_of("Slow")).stat().st_mode & 0o777 == 0o600
