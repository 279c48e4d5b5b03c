"""`knowledge(path)`: a tool that searches a folder of documents."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from headwaiter.errors import BadInput
from headwaiter.specialists.context import ToolError
from headwaiter.specialists.signature import Hints
from headwaiter.specialists.tools import Tool

if TYPE_CHECKING:
    from headwaiter.text.library import Library

INDEX = Path(".headwaiter/knowledge")
PASSAGES = 5
DESCRIPTION = "Search the documents. Returns the passages that fit, best first, each with its source."
_QUERY = "A question or a few words, in the language of the documents."
_REPLY = "{result[0].text}\n\nSource: {result[0].source}"


@dataclass(kw_only=True, eq=False)
class SearchTool(Tool):
    library: "Library"
    """With no language model, the documents themselves show which requests are for this tool."""


@dataclass(frozen=True)
class Knowledge:
    folder: Path
    name: str
    description: str
    examples: Sequence[str]

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Sequence[Tool]]:
        """Index at the start, since a first index can take longer than any call may."""
        library = await asyncio.to_thread(self._indexed)

        def search(query: str) -> list[dict[str, str]]:
            try:
                return [asdict(passage) for passage in library.search(query, PASSAGES)]
            except BadInput as error:
                raise ToolError(str(error), kind="fatal") from None

        yield [
            SearchTool(
                name=self.name,
                description=self.description,
                function=search,
                signature=Hints(search, {"query": _QUERY}),
                read_only=True,
                examples=self.examples,
                reply=_REPLY,
                library=library,
            )
        ]

    def _indexed(self) -> "Library":
        if not self.folder.is_dir():
            raise BadInput(f"knowledge() needs a folder of documents, and {self.folder} is not a folder.")
        from headwaiter.text.library import Library

        library = Library(self.folder, INDEX.absolute())
        library.refresh()
        return library


def knowledge(
    path: str | os.PathLike[str],
    *,
    name: str = "search_knowledge",
    description: str = DESCRIPTION,
    examples: Sequence[str] = (),
) -> Knowledge:
    """A read-only tool that searches the Markdown, text and HTML files under `path`."""
    return Knowledge(Path(path), name, description, examples)
