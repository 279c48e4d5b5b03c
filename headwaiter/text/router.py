"""Which specialist and tool a request is for, learned from their descriptions and examples."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from headwaiter.text.embedder import Vectors, load_embedder
from headwaiter.text.features import Ngrams

#: The least confidence of a match.
SURE = 0.7
#: Fitting takes memory by the square of the texts. Past this many, the fullest routes are thinned.
MAX_TEXTS = 5_000
PENALTY = 0.7
SPELLING = 0.25
# Texts more varied than this are about several things; they must not make a route match everything.
LEAST_TIGHTNESS = 0.65


@dataclass(frozen=True, slots=True)
class Route:
    """What is known to belong to one tool, or to its specialist at large where `tool` is None."""

    owner: str
    tool: str | None
    texts: Sequence[str]


@dataclass(frozen=True, slots=True)
class Match:
    """`tool` is None where the specialist is clear and the tool is not."""

    owner: str
    tool: str | None
    confidence: float


class Signs(NamedTuple):
    """What speaks for and against one route."""

    vote: float  # ridge regression's output for it
    closeness: float  # the cosine to the centre of its texts
    rival: float  # the score of the best other route
    tightness: float  # how alike its texts are: a narrow route asks for a closer request
    sparseness: float  # 1 / its texts: few texts are further from any request
    choices: float  # the log of the number of routes


# A logistic regression over many simulated teams, from `python -m bench.router --fit`. A threshold drawn
# from a team's own examples would need more of them than most teams have.
WEIGHTS = Signs(vote=5.09, closeness=12.25, rival=-9.94, tightness=-9.29, sparseness=3.62, choices=0.12)
BIAS = 1.60


#: The owners and tools of the routes to choose from. None is all of them.
Among = Container[tuple[str, str | None]] | None


class _Features(NamedTuple):
    vectors: Vectors
    ngrams: csr_matrix
    unread: Vectors  # how far each text's n-grams must stand in for its vector


class Router:
    """Making one blocks while it embeds the texts. Matching is thread-safe and takes milliseconds."""

    def __init__(self, routes: Sequence[Route]) -> None:
        self._embedder = load_embedder()
        self._routes = _thinned(routes)
        self._owners = np.array([route.owner for route in self._routes])
        self._is_tool = np.array([route.tool is not None for route in self._routes], dtype=bool)
        self._sizes = np.array([len(route.texts) for route in self._routes], dtype=int)
        self._members = np.repeat(np.eye(len(self._routes), dtype=np.float32), self._sizes, axis=0)

        texts = [text for route in self._routes for text in route.texts]
        self._ngrams = Ngrams(texts)
        self._known = self._features(texts)
        self._known_ngrams = self._known.ngrams.T.tocsr()
        meaning, kernel = self._likeness(self._known)
        self._lengths = np.sqrt(((meaning @ self._members) * self._members).sum(axis=0))
        kernel[np.diag_indices_from(kernel)] += PENALTY
        self._ridge = np.linalg.solve(kernel, self._members)

    def match(self, text: str, among: Among = None, least: float = SURE) -> Match | None:
        """The route that the text belongs to, or None when that is not clear."""
        for guess, _ in self.guesses(text, among):
            if guess.confidence >= least:
                return guess
        return None

    def guesses(self, text: str, among: Among = None) -> list[tuple[Match, Signs]]:
        """The likeliest tool, then the likeliest specialist, however unlikely, each with its reasons."""
        if not self._routes or not any(map(str.isalpha, text)):
            return []
        meaning, kernel = self._likeness(self._features([text]))
        votes, closeness = kernel[0] @ self._ridge, meaning[0] @ self._members / self._lengths
        scores = (votes + closeness) / 2
        if among is not None:
            scores[[(route.owner, route.tool) not in among for route in self._routes]] = -np.inf

        def guess(best: int, tool: str | None, rivals: NDArray[np.bool_]) -> tuple[Match, Signs]:
            signs = Signs(
                vote=votes[best],
                closeness=closeness[best],
                rival=scores[rivals].max(initial=0),
                tightness=max(self._lengths[best] / self._sizes[best], LEAST_TIGHTNESS),
                sparseness=1 / self._sizes[best],
                choices=np.log(len(scores)),
            )
            confidence = 1 / (1 + np.exp(-BIAS - np.dot(WEIGHTS, signs)))
            return Match(self._routes[best].owner, tool, float(confidence)), signs

        best = int(scores.argmax())
        specialist = guess(best, None, rivals=self._owners != self._owners[best])
        if not self._is_tool.any():
            return [specialist]
        best = int(np.where(self._is_tool, scores, -np.inf).argmax())
        # A specialist's own description is no rival of its tools.
        rivals = self._is_tool | (self._owners != self._owners[best])
        rivals[best] = False
        return [guess(best, self._routes[best].tool, rivals), specialist]

    def _features(self, texts: Sequence[str]) -> _Features:
        read = np.array([self._embedder.reads(text) for text in texts], dtype=np.float32).reshape(-1, 1)
        vectors = self._embedder.embed(texts) * np.sqrt(read)
        return _Features(vectors, self._ngrams.transform(texts), np.sqrt(1 - read))

    def _likeness(self, texts: _Features) -> tuple[Vectors, Vectors]:
        """Of each text to each known one: in meaning, and in meaning and spelling together."""
        spelling = (texts.ngrams @ self._known_ngrams).toarray()
        meaning = texts.vectors @ self._known.vectors.T + texts.unread * spelling * self._known.unread.T
        return meaning, meaning + SPELLING * spelling


def _thinned(routes: Sequence[Route]) -> list[Route]:
    """The routes that have texts, without repeats, and with at most MAX_TEXTS between them."""
    texts = [list(dict.fromkeys(text for text in route.texts if text.strip())) for route in routes]
    sizes = np.array([len(own) for own in texts], dtype=int)
    share = min(sizes.max(initial=1), MAX_TEXTS)
    while share > 1 and np.minimum(sizes, share).sum() > MAX_TEXTS:
        share -= 1
    return [
        Route(route.owner, route.tool, own[:share]) for route, own in zip(routes, texts, strict=True) if own
    ]
