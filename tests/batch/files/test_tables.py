import io
import json
import tracemalloc
import zipfile
from datetime import date

import pytest

from headwaiter.batch.files import read_file, read_table
from headwaiter.errors import BadInput

TEXTS = ["Slow, and dear", "The café app crashes"]
CSV = 'id,comment\n007,"Slow, and dear"\n008,The café app crashes\n'
OBJECTS = [{"id": "007", "comment": TEXTS[0]}, {"id": "008", "comment": TEXTS[1]}]


def read(text, name="in.csv", **options):
    return read_table(text.encode() if isinstance(text, str) else text, name, **options)


SAVED = {
    "plain": CSV,
    "byte-order mark": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CSV.replace("\n", "\r"),
    "semicolons": "id;comment\n007;Slow, and dear\n008;The café app crashes",
    "tabs": "id\tcomment\n007\tSlow, and dear\n008\tThe café app crashes\n",
    "excel hint": "sep=|\nid|comment\n007|Slow, and dear\n008|The café app crashes\n",
    "spaced": 'id, comment\n007, "Slow, and dear"\n008, The café app crashes\n',
    "title": "Feedback\n\n" + CSV,
    "padded title": "Feedback,\n,\n" + CSV,
    "export details": "Exported,2026-01-05\nBy,Sample Admin\n\n" + CSV,
    "blank rows": CSV.replace("\n008", "\n,\n  \n008") + ",\n\n",
    "empty last column": CSV.replace("\n", ",\n"),
    "code fence": f"```csv\n{CSV}```\n",
    "json": json.dumps(OBJECTS, indent=2),
    "json lines": "\n".join(map(json.dumps, OBJECTS)),
    "json by columns": json.dumps({"id": {"0": "007", "1": "008"}, "comment": dict(enumerate(TEXTS))}),
    "json by lists": json.dumps({"id": ["007", "008"], "comment": TEXTS}),
    "json page in a list": json.dumps([{"errors": [], "page": {"size": 2}, "items": OBJECTS}], indent=2),
    "json by row numbers": json.dumps({"count": 2, "reviews": dict(enumerate(OBJECTS))}),
    "json by ids": json.dumps({"users": {"7": {"name": "A"}}, "shops": {"12": {"items": OBJECTS}}}),
    "wrapped json": json.dumps({"message": "ok", "data": {"items": OBJECTS}}),
}


@pytest.mark.parametrize("name", ["in.csv", "stdin"])
@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(way, name):
    table = read(SAVED[way], name)
    assert (table.columns, table.text_column) == (("id", "comment"), "comment")
    assert list(table.rows()) == list(table.rows()) == [["007", TEXTS[0]], ["008", TEXTS[1]]]


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1252", ["La aplicación no funciona mañana", "Não consigo fazer a transferência"]),
        ("cp1251", ["Приложение постоянно вылетает", "Доставка опоздала на два часа"]),
        ("gb18030", ["应用经常闪退无法登录", "送货太慢了我等了两个小时"]),
        ("cp932", ["アプリがすぐに落ちます。", "配達が遅れて、二時間も待ちました。"]),
        ("cp949", ["앱이 자꾸 꺼져요", "배송이 너무 늦어서 두 시간을 기다렸습니다"]),
    ],
)
def test_a_regional_encoding_is_read_and_named(encoding, texts):
    table = read(f"id,q1\n1,{texts[0]}\n2,{texts[1]}\n".encode(encoding))
    assert list(table.texts()) == texts
    assert "not UTF-8" in table.notes[0]


def test_csv_spectrum_reads_right(shared):
    files = list((shared / "data/csv-spectrum/csvs").glob("*.csv"))
    assert files
    for file in files:
        expected = json.loads((file.parent.parent / "json" / f"{file.stem}.json").read_bytes())
        table = read(file.read_bytes(), column=next(iter(expected[0])))
        assert [dict(zip(table.columns, row, strict=True)) for row in table.rows()] == expected, file.name


@pytest.mark.parametrize(
    "lines",
    [
        ["Slow, and dear", "Good, but late", "Fine, I suppose"],
        ['"Great" app', 'My 5" screen is cut off', "[urgent] no; never"],
        ['["urgent"] it broke', "Slow"],
        ["Only one comment, with a comma"],
        ["Feedback, as you asked: too slow", "It crashes", "Love it"],
    ],
)
@pytest.mark.parametrize("name", ["stdin", "in.txt"])
def test_plain_lines_are_kept_whole(lines, name):
    assert list(read("\n".join(lines), name).texts()) == lines


@pytest.mark.parametrize(
    ("saved", "texts"),
    [
        ('comment\nSlow, and dear\n""\n"Late, again"\n', ["Slow, and dear", "", "Late, again"]),
        ("It crashes\nSlow, and dear\nLove it a lot\n", ["It crashes", "Slow, and dear", "Love it a lot"]),
        ("Slow, and dear\nIt crashes\nLove it a lot\n", ["Slow, and dear", "It crashes", "Love it a lot"]),
        ("1,The app is slow\n2,It crashes a lot\n", ["The app is slow", "It crashes a lot"]),
        ('id\ttext\n1\t"Great" app\n2\t"so slow\n3\tok\n', ['"Great" app', '"so slow', "ok"]),
        ('id,text\n1,"a \\"great\\" app, really"\n', ['a "great" app, really']),
        ("id,text,stars\n1,Too slow\n2,Good,5\n", ["Too slow", "Good"]),
        (
            "nr;q1;betrag\n1;Zu spät, leider wieder;1,5\n2;Alles gut, danke sehr;2,5\n",
            ["Zu spät, leider wieder", "Alles gut, danke sehr"],
        ),
        ("content,replyContent\ntoo slow,We are sorry to hear that\n", ["too slow"]),
        ('{"comment": "Too slow", "tags": [{"id": 1}]}', ["Too slow"]),
        (",text\n0,Too slow\n1,Good\n", ["Too slow", "Good"]),
        ("id,Review,Review Text\n1,Negative,It is far too slow\n", ["It is far too slow"]),
        (
            "name,What could we improve?\nA Sample,The delivery times are too long\n",
            ["The delivery times are too long"],
        ),
        (
            "comment,response\nToo slow for me,We are sorry to hear that and will look into it soon\n",
            ["Too slow for me"],
        ),
        ('["Too slow", "cut \\ud83d"]', ["Too slow", "cut \ufffd"]),
    ],
)
def test_the_texts_are_found_in_awkward_tables(saved, texts):
    assert list(read(saved).texts()) == texts


def test_a_comment_column_that_starts_empty_is_still_found():
    table = read("id,stars,q7\n" + "1,5,\n" * 3000 + "2,1,It never came at all\n")
    assert table.text_column == "q7"
    assert table.notes == ('Rows with nothing in "q7": 3,000.',)


def test_two_text_columns_are_listed_and_either_can_be_named():
    saved = "id,Liked,Disliked\n1,The fruit was very fresh,The van was very late\n"
    with pytest.raises(BadInput, match=r'--column: "id", "Liked", "Disliked"'):
        read(saved)
    assert list(read(saved, column="disliked").texts()) == ["The van was very late"]


@pytest.mark.parametrize(
    ("saved", "name", "message"),
    [
        ("", "in.csv", "has no rows"),
        ("id,text\n", "in.csv", "has no rows"),
        ("id,text\n1,\n", "in.csv", '"text" of in.csv is empty'),
        ("id,text,stars\n1,Good,5\n2,Slow, and dear,1\n", "in.csv", "line 3: 4 cells in a table of 3"),
        ('id,text\n1,"Slow\n2,"Good, really"\n3,Bad\n', "in.csv", "line 2: a quotation mark"),
        ('[{"text": "a"},\n{"text": "b"}', "in.json", "ends before its list does"),
        ('{"text": "a"}\n' * 9000 + '{"text": b}', "in.jsonl", "line 9001: not valid JSON"),
        ('{"a": [{"text": "x"}], "b": [{"text": "y"}]}', "in.json", 'several lists: "a", "b"'),
        ('{"text": "a", "b":' + "[" * 150 + "]" * 150 + "}", "in.json", "nested over 100"),
        ('{"reviews": [{"text": "a"},\n{"text": "b"}]', "in.json", "line 2: not valid JSON"),
        (
            '{"id": {"0": 7, "1": 8}, "text": {"1": "a", "0": "b"}}',
            "in.json",
            "number their rows differently",
        ),
        ('{"id": {"0": 7, "1": 8}, "text": {"1": "a"}}', "in.json", "number their rows differently"),
        ('{"reviews" [{"text": "a"}]}', "in.json", "and a colon"),
        ('{"text": "a"}\n{"text": "' + "a" * 10**7 + '"}', "in.jsonl", "line 2: a record is over the limit"),
        ("[" * 100_000, "in.json", "nested over 100"),
        ("text" + ",c" * 5000 + "\nhello\n", "in.csv", "5,000 columns"),
        ("a\n" * 1_000_001, "in.txt", "1,000,000 rows"),
        (b"PK\x03\x04cut off", "in.xlsx", "damaged"),
        (b"\xd0\xcf\x11\xe0", "in.xls", "old XLS workbook"),
        (bytes(range(256)) * 9, "in.csv", "not text"),
        ("text\nIt’s “broken” 😡\n".encode() * 50 + b"caf\xe9\n", "in.csv", "not text in one known encoding"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_cannot_be_read_safely_is_refused_with_the_cause(saved, name, message):
    with pytest.raises(BadInput, match=message):
        read(saved, name)


def test_a_table_that_is_both_wide_and_long_is_refused():
    with pytest.raises(BadInput, match="100,000,000 cells"):
        read("text" + ",c" * 4999 + "\n" + "hello\n" * 20_001)


def test_a_missing_or_oversized_file_is_refused(tmp_path):
    with pytest.raises(BadInput, match="Cannot read"):
        read_file(tmp_path / "in.csv")
    with (tmp_path / "in.csv").open("wb") as file:
        file.truncate(201 * 2**20)
    with pytest.raises(BadInput, match="200 MB"):
        read_file(tmp_path / "in.csv")


def test_a_table_by_columns_keeps_a_column_of_objects():
    table = read('{"user": {"0": {"id": 7}, "1": {"id": 8}}, "text": {"0": "Slow", "1": "Fine"}}', "in.json")
    assert list(table.rows()) == [[{"id": 7}, "Slow"], [{"id": 8}, "Fine"]]


def test_json_with_too_many_cells_is_refused_before_they_are_laid_out():
    saved = "".join(f'{{"text": "a", "k{n % 4900}": 1}}\n' for n in range(20_500))
    read(CSV)  # loads the detector's tables
    tracemalloc.start()
    try:
        with pytest.raises(BadInput, match="100,000,000 cells"):
            read(saved, "in.jsonl")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10_000_000  # One block of such rows would take twice that.


def test_json_keeps_its_types_late_keys_and_long_ids():
    table = read(
        '{"text": "a", "id": 123456789012345678901}\n{"text": "b", "tags": [1, {"x": true}]}', "in.jsonl"
    )
    assert list(table.rows()) == [["a", "123456789012345678901", None], ["b", None, [1, {"x": True}]]]


@pytest.mark.parametrize("around", ["%s", '{"count": 4000, "data": {"reviews": %s}, "next": null}'])
def test_json_larger_than_one_read_is_complete(around):
    texts = [f"comment {number} " + "x" * (200_000 if number == 7 else number % 90) for number in range(4000)]
    saved = json.dumps([{"n": number, "text": text} for number, text in enumerate(texts)])
    assert list(read(around % saved, "in.json").texts()) == [text.strip() for text in texts]


def test_a_workbook_keeps_its_types_and_skips_its_title(workbook):
    rows = [
        ["Weekly export"],
        [],
        ["id", "zip", "Sent", "Comment"],
        [7, "08123", date(2026, 1, 2), "Too slow"],
    ]
    table = read(workbook(Data=rows), "in.xlsx")
    assert list(table.rows()) == [[7, "08123", date(2026, 1, 2), "Too slow"]]
    assert table.date_column == "Sent"
    assert "line 3" in table.notes[0]


def test_the_sheet_is_chosen_only_where_that_is_clear(workbook):
    about, may, june = [["About"], ["Made in May"]], [["text"], ["May"]], [["text"], ["June"]]
    clear = workbook(About=about, Empty=[], May=may, Old=june, hidden=["Old"])
    assert list(read(clear, "in.xlsx").texts()) == ["May"]
    with pytest.raises(BadInput, match='--sheet: "May", "June"'):
        read(workbook(May=may, June=june), "in.xlsx")
    assert list(read(workbook(May=may, June=june), "in.xlsx", sheet="june").texts()) == ["June"]
    with pytest.raises(BadInput, match='no sheet "July"'):
        read(clear, "in.xlsx", sheet="July")


@pytest.mark.parametrize("width", [3, 52])
def test_a_stray_cell_far_from_the_table_is_refused_before_it_takes_the_memory(workbook, width):
    saved = workbook(Data={0: ["text"], 1: ["Slow"], 999_999: [None] * (width - 1) + ["x"]})
    with pytest.raises(BadInput, match=f"1,000,000 rows by {width} columns"):
        read(saved, "in.xlsx")


def test_a_workbook_that_unpacks_to_too_much_is_refused(workbook):
    file = io.BytesIO(workbook(Data=[["text"], ["Slow"]]))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("xl/media/large.bin", b"")
        archive.getinfo("xl/media/large.bin").file_size = 2**30 + 1
    with pytest.raises(BadInput, match=r"unpacks to over 1,024 MB\. .* split it"):
        read(file.getvalue(), "in.xlsx")


def test_rows_are_not_all_held_as_objects():
    saved = (
        "id,text,a,b\n" + "".join(f"{n},Comment number {n} is here,{n},x{n}\n" for n in range(15_000))
    ).encode()
    read(CSV)  # loads the detector's tables
    tracemalloc.start()
    try:
        table = read(saved)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(table) == 15_000
    assert held < len(saved)


def test_json_in_one_object_takes_no_more_memory_than_a_bare_list():
    def peak(whole):
        saved = json.dumps(whole).encode()
        tracemalloc.start()
        try:
            assert len(read(saved, "in.json")) == len(texts)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    texts = [f"Comment number {n} is here 😡" for n in range(8_000)]
    records = [{"text": text} for text in texts]
    read(CSV)  # loads the detector's tables
    most = 1.3 * peak(records)
    assert peak({"reviews": records}) < most
    assert peak({"text": dict(enumerate(texts))}) < most
