"""What researchers hand to the writer, and what code checks before any reviewer reads it."""

import re
from pathlib import Path

from pydantic import BaseModel, Field

from headwaiter import Result, ToolError

DOCUMENTS = Path(__file__).with_name("documents")
CITATION = re.compile(r"\[([^\[\]]+\.[a-z]+)\]")


class Finding(BaseModel):
    claim: str
    source: str = Field(description="The passage's source, such as budget.md.")
    quote: str = Field(description="The passage's own words that bear the claim out.")


class Notes(BaseModel):
    findings: list[Finding]


def check_findings(result: Result) -> None:
    _must_exist([finding.source for finding in result.output.findings])


def check_citations(result: Result) -> None:
    _must_exist(CITATION.findall(result.answer))


def _must_exist(sources: list[str]) -> None:
    known = {path.relative_to(DOCUMENTS).as_posix() for path in DOCUMENTS.rglob("*")}
    if unknown := set(sources) - known:
        raise ToolError(
            f'There is no document "{min(unknown)}".',
            hint="Cite only sources that you were shown, and each one by itself.",
        )
