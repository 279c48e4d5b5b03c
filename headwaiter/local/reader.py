"""Reading a goal with no language model: the requests that it makes, and the tool for each."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

from headwaiter.local.parameters import EMAIL, IDENTIFIERS, Form, parameters_of, spaced
from headwaiter.specialists.knowledge import SearchTool
from headwaiter.specialists.specialist import Specialist
from headwaiter.specialists.tools import Tool
from headwaiter.text.requests import asks, is_vague, split_requests
from headwaiter.text.router import SURE, Route, Router

MAX_GOAL = 4_000
MAX_PARTS = 40
#: How much better than usual a passage must fit, when nothing else says that the request is for a search.
STRICTNESS = 1.25
#: The confidence that a request must keep when a statement beside it is read as part of it.
STILL_LIKELY = 0.5

_ABOUT = re.compile(r"\W*(?:what|how|when|why|do you|does|is there|are there)\b", re.IGNORECASE)
# Embeddings go by the subject, and barely notice what is to be done about it.
_CHANGE = r"(?:delete|erase|remove|close|cancel|change|update|reset|replace|refund|return|exchange)\b"
_ORDERS_A_CHANGE = re.compile(
    rf"(?:^\W*|\b(?:please|(?:can|could) you|(?:want|need|like) to) ){_CHANGE}", re.I
)
_FORBIDS = re.compile(
    rf"(?:^\W*|\bplease )(?:don't|dont|do not|never) "
    rf"|(?:n't|\bdont|\bnot|\bnever|\bno) (?:want|wish|need|mean|ask|trying)(?:ed)? (?:you )?to {_CHANGE}",
    re.IGNORECASE,
)
_SUPPOSES = re.compile(r"\bwhat (?:happens |would happen |will happen )?if\b", re.IGNORECASE)
_SOMEBODY = re.compile(
    r"\b(?:i|my|me|we|our|he|his|she|her|they|their|this|that|the (?:customer|client|user))\b", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Choice:
    tool: Tool
    confidence: float


@dataclass(frozen=True, slots=True)
class Request:
    text: str
    choice: Choice | None
    """None when no tool clearly serves it."""


class Reader:
    """Making one fits a router. Its methods block, and are thread-safe."""

    def __init__(self, specialists: Sequence[Specialist]) -> None:
        #: A tool that several specialists have is routed to the first.
        self.owners = {tool: s.name for s in reversed(specialists) for tool in s.ready_tools}
        self.parameters = {tool: parameters_of(tool.signature.schema) for tool in self.owners}
        self._tools = {(owner, tool.name): tool for tool, owner in self.owners.items()}
        self._coded = {
            parameter.schema["pattern"]: parameter
            for parameters in self.parameters.values()
            for parameter in parameters
            if parameter.form is Form.PATTERN
        }
        self._router = Router([route for specialist in specialists for route in self._routes(specialist)])
        self._searches = [tool for tool in self.owners if isinstance(tool, SearchTool)]
        # The planner and then a specialist ask about the same words.
        self._match = lru_cache(256)(self._router.match)

    def requests(self, goal: str) -> list[Request]:
        """The goal's requests in order, each with the sentences that are only details of it."""
        texts = split_requests(goal) if len(goal) <= MAX_GOAL else []
        if not 0 < len(texts) <= MAX_PARTS:
            return [Request(goal, None)]
        if len(texts) == 1:
            return [Request(texts[0], self.choose(texts[0]))]
        parts = [Request(text, None if is_vague(text) else self.choose(text)) for text in texts]
        if not any(part.choice for part in parts):
            return [Request(goal, self.choose(goal))]
        requests: list[Request] = []
        for part in parts:
            while requests and (joined := self._joined(requests[-1], part)):
                requests.pop()
                part = joined
            requests.append(part)
        return requests

    def choose(self, text: str, among: Collection[Tool] | None = None) -> Choice | None:
        """The tool that clearly serves one request: of the whole team's, or of those given."""
        choice = self._choose_among(text[:MAX_GOAL], None)
        if among is None or (choice and choice.tool in among):
            return choice
        return self._choose_among(text[:MAX_GOAL], among)

    def _choose_among(self, text: str, among: Collection[Tool] | None) -> Choice | None:
        routes = None if among is None else frozenset((self.owners[tool], tool.name) for tool in among)
        general = self._general(text)
        match = self._match(general, routes)
        tool = self._tools[match.owner, match.tool] if match and match.tool else None
        if tool and tool not in self._searches and _contradicts(text, tool):
            return None
        if tool and not tool.read_only and _SUPPOSES.search(text):
            tool = None
        # "What is your refund policy?" is close to asking for a refund, but it is for the documents.
        if general == text and (tool is None or self._is_in_general(text, tool)):
            for search in self._searches:
                if (among is None or search in among) and search.library.search(text, 1, STRICTNESS):
                    return Choice(search, SURE)
        return Choice(tool, match.confidence) if match and tool else None

    def _is_in_general(self, text: str, tool: Tool) -> bool:
        """Whether it asks about what a write does, or about a lookup's subject but nobody's own record."""
        by_id = any(p.required and p.form in IDENTIFIERS for p in self.parameters[tool])
        return bool(_ABOUT.match(text)) and (not tool.read_only or (by_id and not _SOMEBODY.search(text)))

    def _joined(self, first: Request, second: Request) -> Request | None:
        """The two as one request, unless each is a request of its own."""
        text = f"{first.text}{' ' if first.text[-1] in '.?!。？！' else ', '}{second.text}"
        if first.choice and second.choice:
            same = first.choice.tool is second.choice.tool and not (asks(first.text) and asks(second.text))
            return Request(text, first.choice) if same else None
        choice, rest = (first.choice, second.text) if first.choice else (second.choice, first.text)
        if choice is None or is_vague(rest) or (not asks(rest) and self._general(rest) != rest):
            return Request(text, choice)
        if isinstance(choice.tool, SearchTool) and not asks(rest):
            return Request(text, choice) if self.choose(text, [choice.tool]) else None
        # A statement may stay as long as it does not change the subject. A question must add to it.
        together = self._match(self._general(text), None, choice.confidence if asks(rest) else STILL_LIKELY)
        stays = together and self._tools.get((together.owner, together.tool or "")) is choice.tool
        return Request(text, choice) if stays else None

    def _general(self, text: str) -> str:
        """A code means nothing to the embedding model, so "Where is #W123?" becomes "Where is order id?"."""
        text = EMAIL.sub("email address", text)
        for parameter in self._coded.values():
            for found, _ in reversed(list(parameter.mentions(text))):
                if len(found[0]) >= 4 and re.search(r"\d", found[0]):
                    text = f"{text[: found.start()]}{parameter.label}{text[found.end() :]}"
        return text

    def _routes(self, specialist: Specialist) -> list[Route]:
        name, about = specialist.name, [specialist.description, *specialist.examples]
        tools = [tool for tool in specialist.ready_tools if self.owners[tool] == name]
        # Later sentences of a description often say what a tool is not for, which would only attract it.
        texts = {
            t: [spaced(t.name), re.split(r"\.\s|\.$|\n\n", t.description)[0], *t.examples] for t in tools
        }
        if len(specialist.ready_tools) == len(tools) == 1:
            return [Route(name, tools[0].name, [*map(self._general, texts[tools[0]] + about)])]
        routes = [Route(name, tool.name, [*map(self._general, texts[tool])]) for tool in tools]
        return [Route(name, None, [*map(self._general, about)]), *routes]


def _contradicts(text: str, tool: Tool) -> bool:
    """Whether it says "don't cancel it" to a write, or "delete my account" to a tool that only shows it."""
    if not tool.read_only:
        return bool(_FORBIDS.search(text)) and not any(map(_FORBIDS.search, tool.examples))
    own_words = " ".join([spaced(tool.name), tool.description, *tool.examples]).lower()
    return bool(_ORDERS_A_CHANGE.search(text)) and not re.search(rf"\b{_CHANGE}", own_words)
