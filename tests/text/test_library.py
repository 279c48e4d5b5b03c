from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headwaiter.errors import BadInput
from headwaiter.text import library as libraries
from headwaiter.text.library import Library
from headwaiter.text.passages import MAX_CHARACTERS, split_passages
from headwaiter.text.search import rank

DOCUMENTS = {
    "returns.md": "# Returns\n\nSend goods back unused.\n\n## Refunds\n\nWe repay your card in a week.",
    "it/errors.txt": "ZX-4012 means that the toner is low.",
    "hours.html": "<h1>Opening hours</h1><p>The store is open from nine to five.</p>",
    "发票.md": "# 发票\n\n订单完成后，可以在个人中心申请电子发票。\n\n# 配送\n\n快递一般三天内送达。",
}


@pytest.fixture
def folder(tmp_path):
    for name, text in DOCUMENTS.items():
        (tmp_path / "help" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "help" / name).write_text(text, encoding="utf-8")
    return tmp_path / "help"


def open_library(folder):
    return Library(folder, folder.parent / "index")


def cut(name, content):
    return [(passage.heading, passage.text) for passage in split_passages(name, content)]


@pytest.mark.parametrize(
    ("query", "source", "heading"),
    [
        ("how long until I am reimbursed?", "returns.md", "Returns > Refunds"),
        ("what time do you close", "hours.html", "Opening hours"),
        ("zx-4012", "it/errors.txt", ""),
        ("怎么开发票？", "发票.md", "发票"),
        ("快递几天能到", "发票.md", "配送"),
    ],
)
def test_passages_are_found_by_meaning_or_by_words(folder, query, source, heading):
    best = open_library(folder).search(query, 3)[0]
    assert (best.source, best.heading) == (source, heading)


@pytest.mark.parametrize("query", ["who painted the Mona Lisa?", "今天天气怎么样", "", "???", "what is the"])
def test_nothing_is_found_when_nothing_fits(folder, query):
    assert open_library(folder).search(query, 3) == []


def test_only_what_changed_is_embedded_again_even_after_a_restart(folder):
    assert open_library(folder).refresh() == 6
    assert open_library(folder).refresh() == 0
    (folder / "returns.md").write_text(DOCUMENTS["returns.md"].replace("a week", "two days"))
    assert open_library(folder).refresh() == 1


def test_a_search_sees_edits_and_deletions(folder):
    library = open_library(folder)
    assert "nine" in library.search("opening hours", 1)[0].text
    (folder / "hours.html").write_text(DOCUMENTS["hours.html"].replace("nine", "noon"))
    (folder / "it/errors.txt").unlink()
    assert "noon" in library.search("opening hours", 1)[0].text
    assert library.search("toner", 1) == []
    assert not any(b"toner" in entry.read_bytes() for entry in folder.parent.glob("index/*/*"))


def test_a_damaged_index_is_made_again(folder):
    open_library(folder).refresh()
    for entry in folder.parent.glob("index/*/*"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert open_library(folder).refresh() == 6


def test_search_works_where_the_index_cannot_be_written(folder, caplog):
    (folder.parent / "index").write_text("in the way")
    assert open_library(folder).search("toner", 1)
    assert "indexed again" in caplog.text


def test_hidden_files_and_links_out_of_the_folder_are_not_searched(folder):
    (folder.parent / "salaries.txt").write_text("Salaries are secret.")
    (folder / "link.txt").symlink_to(folder.parent / "salaries.txt")
    (folder / ".draft.md").write_text("Salaries will rise.")
    assert open_library(folder).search("salaries", 3) == []


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_FILE_BYTES", "is over"), ("MAX_PASSAGES", "limit of 5 passages")]
)
def test_a_folder_past_a_limit_is_refused(folder, monkeypatch, limit, message):
    monkeypatch.setattr(libraries, limit, 5)
    with pytest.raises(BadInput, match=message):
        open_library(folder).refresh()


def test_a_folder_without_documents_is_refused(tmp_path):
    with pytest.raises(BadInput, match="has no documents"):
        open_library(tmp_path).refresh()


def test_markdown_keeps_code_and_drops_front_matter_and_comments():
    text = "---\na: b\n---\nSetup\n=====\n<!-- mine -->\n\n```\n# no heading\n```\n## Next\nGo.\n# Z\nZ."
    assert cut("a.md", text) == [
        ("Setup", "```\n# no heading\n```"),
        ("Setup > Next", "Go."),
        ("Z", "Z."),
    ]


def test_html_gives_what_a_reader_sees():
    page = """<title>T</title><nav><nav>a</nav>b</nav><script>c()</script>
        <input hidden><h2>Fees &amp; tax</h2>
        <div hidden>d</div><p>It is <b>free</b>.<table><tr><td>Post<td>$5</table>"""
    assert cut("a.html", page) == [("Fees & tax", "It is free.\n\nPost | $5")]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.text("ab 。.\n退", max_size=8), st.integers(1, 400)), max_size=6))
def test_passages_are_short_and_lose_nothing(runs):
    content = "".join(text * times for text, times in runs)
    texts = [text for _, text in cut("a.txt", content)]
    assert all(0 < len(text) <= MAX_CHARACTERS for text in texts)
    assert "".join("".join(texts).split()) == "".join(content.split())


def test_rank_gives_only_the_texts_that_fit_best_first():
    texts = ["Likes jazz", "Asked about delivery to Leeds", "Changed the delivery address to 4 Mill Road"]
    assert rank("what is my delivery address?", texts, 5) == [2, 1]
    assert rank("what is my delivery address?", texts, 1) == [2]
    assert rank("boil an egg", texts, 5) == rank("anything", [], 5) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_documents_are_read_in_their_own_encoding(folder, encoding):
    (folder / "发票.md").write_text(DOCUMENTS["发票.md"], encoding=encoding)
    assert open_library(folder).search("怎么开发票？", 1)[0].heading == "发票"


_MARKDOWN_LINES = ["", "", "# One", "Words", "===", "---", "```", "- item", "  more", "    code", "> quote"]
_MARKDOWN_LINES += ["<!--", "-->", "<div>", "[name]: /there"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(_MARKDOWN_LINES), max_size=30), st.integers(1, 6))
def test_markdown_gives_the_same_passages_wherever_it_is_cut_into_stretches(lines, size):
    whole = split_passages("a.md", "\n".join(lines))
    with patch("headwaiter.text.passages._LINES_AT_ONCE", size):
        assert split_passages("a.md", "\n".join(lines)) == whole
