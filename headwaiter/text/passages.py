"""Cutting Markdown, HTML and plain text into passages short enough to embed and to quote."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import chain, islice
from pathlib import PurePath
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

#: About 200 tokens, which with a heading is all that the embedding model reads.
MAX_CHARACTERS = 800
MAX_HEADING = 200

# As much as fits, up to the end of a line or sentence, or else of a word, or else wherever it is full.
_PIECE = re.compile(
    rf".{{1,{MAX_CHARACTERS}}}\Z|.{{200,{MAX_CHARACTERS - 1}}}(?:\n|[.?!](?=\s)|[。？！])"
    rf"|.{{200,{MAX_CHARACTERS - 1}}}\s|.{{{MAX_CHARACTERS}}}",
    re.DOTALL,
)
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_MARKDOWN = MarkdownIt().disable("inline")
_LINES_AT_ONCE = 500


@dataclass(frozen=True, slots=True)
class Passage:
    source: str
    heading: str
    text: str

    @property
    def searched(self) -> str:
        """A passage often names its subject only in its headings, or in the name of its file."""
        return f"{self.heading or PurePath(self.source).stem}\n{self.text}"


class Block(NamedTuple):
    text: str
    level: int = 0  # of a heading; 0 for anything else


def split_passages(source: str, content: str, most: int | None = None) -> list[Passage]:
    """The passages of the file named `source`, whose ending must be one of FORMATS. Stops at `most`."""
    blocks = FORMATS[PurePath(source).suffix.lower()](content.replace("\r\n", "\n"))
    passages = (
        Passage(source, heading, text)
        for heading, paragraphs in _sections(blocks)
        for text in _packed(paragraphs)
    )
    return list(islice(passages, most))


def _sections(blocks: Iterable[Block]) -> Iterator[tuple[str, list[str]]]:
    """Each run of paragraphs, with the headings that it is under."""
    trail: list[Block] = []
    paragraphs: list[str] = []
    for block in chain(blocks, [Block("", level=1)]):
        if block.level:
            yield " > ".join(heading.text for heading in trail if heading.text)[-MAX_HEADING:], paragraphs
            trail = [*(heading for heading in trail if heading.level < block.level), block]
            paragraphs = []
        else:
            paragraphs.append(block.text)


def _packed(paragraphs: list[str]) -> list[str]:
    texts: list[str] = []
    for piece in filter(None, (piece.strip() for text in paragraphs for piece in _PIECE.findall(text))):
        if texts and len(texts[-1]) + 2 + len(piece) <= MAX_CHARACTERS:
            texts[-1] += f"\n\n{piece}"
        else:
            texts.append(piece)
    return texts


def _plain(content: str) -> list[Block]:
    return [Block(paragraph) for paragraph in re.split(r"\n\s*\n", content)]


def _markdown(content: str) -> Iterator[Block]:
    """Parsed a stretch at a time, since the tokens of a whole file take sixty times its size."""
    lines = _FRONT_MATTER.sub("", content.replace("\r", "\n")).split("\n")
    start, size = 0, _LINES_AT_ONCE
    while start < len(lines):
        stretch = lines[start : start + size]
        tokens = _MARKDOWN.parse("\n".join(stretch))
        whole = len(stretch)
        if start + size < len(lines):  # The last block may go on, so the next stretch begins with it.
            whole = next((token.map[0] for token in reversed(tokens) if token.map and not token.level), 0)
        yield from _blocks(stretch[:whole], tokens)
        start, size = start + whole, _LINES_AT_ONCE if whole else size * 4


def _blocks(lines: list[str], tokens: list[Token]) -> Iterator[Block]:
    for position, token in enumerate(tokens):
        if token.level or not token.map or token.map[0] >= len(lines) or token.type == "hr":
            continue
        text = "\n".join(lines[slice(*token.map)])
        if token.type == "heading_open":
            yield Block(tokens[position + 1].content, int(token.tag[1]))
        else:
            # A comment is the author's note, which readers of the page never see.
            yield Block(text if token.type == "fence" else _COMMENT.sub("", text))


class _Page(HTMLParser):
    """Collects the blocks that a reader of the page would see."""

    UNSEEN = frozenset({"title", "script", "style", "template", "svg", "nav", "footer"})
    EMPTY = frozenset({"area", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr"})
    BLOCKS = re.compile(r"h[1-6]|p|div|li|tr|dt|dd|pre|section|article|blockquote|summary|br|table|[uo]l")

    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self._text: list[str] = []
        self._unseen: list[str] = []  # the element being skipped, once for each of its kind open within it

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._unseen:
            self._unseen += [tag] if tag == self._unseen[0] else []
        elif tag in self.UNSEEN or ("role", "navigation") in attrs or "hidden" in dict(attrs):
            self._unseen = [] if tag in self.EMPTY else [tag]
        elif self.BLOCKS.fullmatch(tag):
            self._end_block("p")
        elif tag in ("td", "th") and "".join(self._text).strip():
            self._text.append(" | ")

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            if tag == self._unseen[0]:
                self._unseen.pop()
        elif self.BLOCKS.fullmatch(tag):
            self._end_block(tag)

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._text.append(data)

    def close(self) -> None:
        super().close()
        self._end_block("p")

    def _end_block(self, tag: str) -> None:
        text, self._text = "".join(self._text), []
        level = int(tag[1]) if tag.startswith("h") else 0
        # Documentation tools end each heading with a pilcrow that links to it.
        self.blocks.append(Block(text if tag == "pre" else " ".join(text.split()).rstrip("¶"), level))


def _html(content: str) -> list[Block]:
    page = _Page()
    page.feed(content)
    page.close()
    return page.blocks


FORMATS: dict[str, Callable[[str], Iterable[Block]]] = {
    ".md": _markdown,
    ".markdown": _markdown,
    ".html": _html,
    ".htm": _html,
    ".txt": _plain,
    ".rst": _plain,
}
