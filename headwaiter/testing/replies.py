"""The things that a scripted model can say."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from headwaiter.testing.asked import Asked

DATA = re.compile(r"<data source=[^\n]*>\n(.*?)\n</data>", re.DOTALL)
INSTRUCTION = re.compile(r"^Your task:\s*(?:<data source=[^\n]*>\n)?(.+)", re.MULTILINE)
LONGEST_QUOTE = 200


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]

    def arguments_for(self, asked: Asked) -> dict[str, Any]:
        if self.name == "finish" and self.arguments.get("evidence", ()) is None:
            return self.arguments | {"evidence": _quotes(asked)}
        return self.arguments


@dataclass(frozen=True)
class Calls:
    calls: tuple[Call, ...]


@dataclass(frozen=True)
class Fail:
    status: int
    message: str
    retry_after: float | None


def call(name: str, /, **arguments: Any) -> Call:
    """Call a tool."""
    return Call(name, arguments)


def calls(*each: Call | Iterable[Call]) -> Calls:
    """Call several tools in one turn."""
    return Calls(tuple(one for item in each for one in ([item] if isinstance(item, Call) else item)))


def finish(
    answer: str,
    status: str = "done",
    confidence: float = 0.9,
    evidence: Sequence[str] | None = None,
    suggest: str | None = None,
    output: Any = None,
) -> Call:
    """End a task. Unless `evidence` is given, it quotes the last tool result, or else the instruction."""
    declared = {} if output is None else {"output": output}
    fields = {"status": status, "suggest": suggest, "confidence": confidence, "evidence": evidence}
    return Call("finish", {**fields, **declared, "answer": answer})


def task(id: str, owner: str, instruction: str, after: Sequence[str] = ()) -> dict[str, Any]:
    """One task of a plan."""
    return {"id": id, "owner": owner, "instruction": instruction, "after": list(after)}


def plan(*tasks: dict[str, Any], decision: str = "delegate", text: str = "") -> dict[str, Any]:
    """The planner's reply."""
    return {"decision": decision, "tasks": list(tasks), "text": text}


def fail(status: int, message: str = "", retry_after: float | None = None) -> Fail:
    """Answer with an HTTP error."""
    return Fail(status, message, retry_after)


def _quotes(asked: Asked) -> list[str]:
    # What is not marked as data is the runtime's own remark, such as a request to repair the evidence.
    data = [found[1] for result in asked.results if (found := DATA.search(result))]
    shown = data or asked.results or INSTRUCTION.findall(asked.text)[:1]
    if not shown:
        return []
    quote = shown[-1]
    if len(quote) > LONGEST_QUOTE:
        # Evidence is compared by words, so half of one would not be found.
        quote = re.sub(r"[\s,][^\s,]*$", "", quote[:LONGEST_QUOTE])
    return [quote]
