"""Which column is which, by its name or by what it holds."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from headwaiter.batch.files.cells import as_text
from headwaiter.batch.files.dates import read_day
from headwaiter.errors import BadInput

Samples = Mapping[str, Sequence[Any]]  # each column's first filled cells


def _names(listed: str) -> tuple[str, ...]:
    return tuple(re.split(r",\s*", listed))


TEXT_NAMES = _names(
    "text, comment, comments, feedback, review, reviews, review text, review body, message, body, content, "
    "verbatim, complaint, utterance, tweet, kommentar, nachricht, commentaire, texte, avis, comentario, "
    "comentário, texto, mensaje, commento, testo, tekst, opmerking, komentarz, yorum, текст, отзыв, "
    "комментарий, تعليق, 评论, 評論, 内容, 內容, 评论内容, 反馈, 反馈内容, "
    "文本, 评价, コメント, 本文, レビュー, 내용, 리뷰, 의견"
)
# These may as well hold a colleague's words, so they only count where no better name is there.
WEAK_TEXT_NAMES = _names("description, details, response, answer, note, notes, question, sentence, query")
# Beside a word for text, these make it somebody else's or only a part: "reply text", "review title".
SECONDARY = _names("reply, agent, developer, admin, internal, title, translated")
LABEL_NAMES = _names(
    "label, labels, category, intent, class, topic, theme, tag, type, sentiment, "
    "kategorie, catégorie, categoría, categoria, etiqueta, категория, метка, "
    "标签, 標籤, 类别, 分类, ラベル, カテゴリ, 라벨"
)
DATE_NAMES = _names(
    "date, created, submitted, received, timestamp, time, day, at, datum, fecha, data, "
    "дата, 日期, 时间, 日付, 날짜"
)

# Scripts written without spaces: two characters make about a word.
WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\W\d_][^\s\u3040-\u30ff\u3400-\u9fff]*")
PROSE_WORDS = 2.5  # on average; names, codes and categories have fewer
CLEAR_LEAD = 2.5  # times as many words as the next column


def plain_name(name: Any) -> str:
    """A column's name without its spelling: `Review_Text ` and `reviewText` are both `review text`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", as_text(name)))
    return " ".join(re.sub(r"[_:.-]", " ", spaced).casefold().split())


def mentions(column: str, names: Iterable[str]) -> bool:
    words = plain_name(column)
    return any(name in (words.split() if name.isascii() else words) for name in names)


def find_column(columns: Sequence[str], *names: str) -> str | None:
    """The column with the first of these names that is there."""
    by_name = {plain_name(column): column for column in reversed(columns)}
    return next(
        filter(None, (name if name in columns else by_name.get(plain_name(name)) for name in names)), None
    )


def listing(names: Iterable[str]) -> str:
    quoted = [f'"{" ".join(name.split())[:60]}"' for name in names]
    return ", ".join(quoted[:40]) + (f" and {len(quoted) - 40} more" if len(quoted) > 40 else "")


def unique(names: Iterable[str]) -> tuple[str, ...]:
    """Number the names that repeat, since two columns cannot share a key."""
    taken: dict[str, int] = {}  # each with the last number that it was given
    for name in names:
        numbered = name
        while numbered in taken:
            taken[name] += 1
            numbered = f"{name}_{taken[name]}"
        taken[numbered] = 1
    return tuple(taken)


def pick_text_column(samples: Samples, name: str, wanted: str | None) -> str:
    if wanted is not None:
        if column := find_column(list(samples), wanted):
            return column
        raise BadInput(f'{name} has no column "{wanted}". Its columns are {listing(samples)}.')
    words = {column: _mean_words(cells) for column, cells in samples.items()}
    main = [column for column in samples if not mentions(column, SECONDARY)]
    tests: list[Callable[[str], bool]] = [
        lambda column: plain_name(column) in TEXT_NAMES and words[column] >= PROSE_WORDS,
        lambda column: column in main and mentions(column, TEXT_NAMES) and words[column] >= PROSE_WORDS,
        lambda column: plain_name(column) in TEXT_NAMES and words[column] > 0,
        lambda column: plain_name(column) in TEXT_NAMES and not samples[column],
        lambda column: column in main and mentions(column, WEAK_TEXT_NAMES) and words[column] >= PROSE_WORDS,
        lambda column: words[column] >= PROSE_WORDS or len(samples) == 1,
        lambda column: words[column] > 0 and sum(map(bool, words.values())) == 1,
    ]
    fitting = next(filter(None, ([column for column in samples if test(column)] for test in tests)), [])
    fitting.sort(key=words.__getitem__, reverse=True)
    if len(fitting) == 1 or (fitting and _leads(fitting, words)):
        return fitting[0]
    raise BadInput(
        f"Cannot tell which column of {name} holds the text. Name one with --column: {listing(samples)}."
    )


def _leads(ranked: Sequence[str], words: Mapping[str, float]) -> bool:
    # Length cannot choose between "comment" and "feedback": both say that they are the text.
    return plain_name(ranked[1]) not in TEXT_NAMES and words[ranked[0]] >= CLEAR_LEAD * words[ranked[1]]


def _mean_words(cells: Sequence[Any]) -> float:
    counts = [
        len(WORD.findall(cell[:1000])) if isinstance(cell, str) and not any(read_day(cell)) else 0
        for cell in cells
    ]
    return fmean(counts or [0])


def pick_date_column(samples: Samples) -> str | None:
    """The column of dates with the likeliest name. Bare numbers count only under such a name."""

    def holds_dates(column: str) -> bool:
        cells, named = samples[column], mentions(column, DATE_NAMES)
        worth_reading = (cell for cell in cells if named or not isinstance(cell, int | float))
        dates = sum(any(read_day(cell, numbers=named)) for cell in worth_reading)
        return dates > 0.6 * len(cells)

    def rank(column: str) -> int:
        if mentions(column, ("birth", "dob", "due", "signup", "joined", "updated", "closed", "resolved")):
            return 3
        return 0 if plain_name(column) in DATE_NAMES else 1 if mentions(column, DATE_NAMES) else 2

    return min(filter(holds_dates, samples), key=rank, default=None)
