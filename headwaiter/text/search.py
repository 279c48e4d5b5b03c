"""Search by meaning and by words together, which finds nothing when nothing fits."""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_matrix

from headwaiter.text.embedder import MAX_CHARACTERS, Embedder, Vectors, load_embedder
from headwaiter.text.features import UNSPACED, slices

MAX_QUERY = 2_000
# BM25's usual constants: how soon a repeated word stops counting, and how much length counts against a text.
SATURATION, LENGTH = 1.2, 0.75
#: What the words weigh in the order of results, beside a cosine.
WORDS = 0.2
#: What a single character weighs beside a longer word: in Chinese it is seldom a word by itself.
ONE_CHARACTER = 0.3
#: A text fits if it is this close in meaning, or holds this share of the query's words, or some of each.
CLOSE_ENOUGH, SHARE_ENOUGH = 0.36, 0.95
#: The share that is enough when the embedding model cannot read the query, and words are all there is.
SHARE_ALONE = 0.2

_WORD = re.compile(rf"([{UNSPACED}]+)|([^\W{UNSPACED}_]+)")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ed|ies|es|(?<!s)s|e|y)$")
# These say nothing of the subject, and a few texts are too few to show that by counting.
_COMMON = re.compile(
    r"\b(?:a|about|an|and|any|are|as|at|be|by|can|could|did|do|does|for|from|had|has|have|how|i|if|in|is|it|m"
    r"|me|my|of|on|or|our|please|s|should|so|t|tell|that|the|there|this|to|was|we|what|when|where|which|who"
    r"|why|will|with|would|you|your)\b|为什么|什么|怎么样|怎么|怎样|如何|哪里|哪些|请问|可以|是否|一个|[的了吗呢我你您是]"
)


class Search:
    """An index of some texts in memory. Thread-safe. `vectors` spares embedding them again."""

    def __init__(self, texts: Sequence[str], vectors: Vectors | None = None) -> None:
        self._embedder = load_embedder()
        self._vectors = self._embedder.embed(texts) if vectors is None else vectors
        self._read = np.array([self._embedder.reads(text) for text in texts], dtype=np.float32)
        self._rows: dict[str, int] = {}
        rows, counts, ends = array("i"), array("f"), [0]
        for text in texts:
            words = Counter(_words(text))
            rows.extend([self._rows.setdefault(word, len(self._rows)) for word in words])
            counts.extend(words.values())
            ends.append(len(rows))
        by_text = csr_matrix((counts, rows, ends), shape=(len(texts), len(self._rows)))
        self._weights = _saturated(by_text).T.tocsr()

    def find(self, query: str, limit: int, strictness: float = 1) -> list[int]:
        """The positions of the texts that fit the query, best first. `strictness` raises the bar."""
        query = query[:MAX_QUERY]
        if not self._rows or not any(map(str.isalnum, query)):
            return []
        read = self._embedder.reads(query)
        # einsum stays on this thread; a BLAS product would wake a pool that spins.
        cosines = np.einsum("ij,j->i", self._vectors, self._embedder.embed([query])[0])
        meaning = cosines * np.minimum(read, self._read)
        words, share = self._word_scores(query)
        share_enough = SHARE_ALONE + read**2 * (SHARE_ENOUGH - SHARE_ALONE)
        fitting = np.flatnonzero(meaning.clip(0) / CLOSE_ENOUGH + share / share_enough >= strictness)
        scores = (meaning + (1 - read + WORDS) * words)[fitting]
        return [int(position) for position in fitting[np.argsort(-scores, kind="stable")[:limit]]]

    def _word_scores(self, query: str) -> tuple[Vectors, Vectors]:
        """For each text, its BM25 score and the share of the query that it holds. Rare words count most."""
        words = sorted(set(_words(query)), key=lambda word: (word not in self._rows, word))
        found = self._weights[[self._rows[word] for word in words if word in self._rows]]
        # A word that no text holds counts as one that a single text does.
        holders = np.concatenate([np.diff(found.indptr), np.ones(len(words) - found.shape[0])])
        rarity = np.log1p(len(self._vectors) / holders) * [1 if word[1:] else ONE_CHARACTER for word in words]
        rarity = (rarity / rarity.sum())[: found.shape[0]]
        return rarity @ found, rarity @ found.sign()


def rank(query: str, texts: Sequence[str], limit: int) -> list[int]:
    """The positions of the texts that fit the query, best first. For a few hundred texts at most."""
    embedder = load_embedder()
    vectors = np.array([_vector(embedder, text[:MAX_CHARACTERS]) for text in texts])
    return Search(texts, vectors).find(query, limit) if texts else []


@lru_cache(4096)
def _vector(embedder: Embedder, text: str) -> Vectors:
    """The same memories are ranked run after run."""
    vector: Vectors = embedder.embed([text])[0]
    return vector


def _words(text: str) -> list[str]:
    words = []
    for unspaced, word in _WORD.findall(_COMMON.sub(" ", unicodedata.normalize("NFKC", text).casefold())):
        words += slices(unspaced, 1, 2) if unspaced else [_ENDING.sub("", word)]
    return words


def _saturated(counts: csr_matrix) -> csr_matrix:
    """BM25's weight for each word of each text: 1 for a word used once in a text of average length."""
    if counts.nnz:
        lengths = np.asarray(counts.sum(axis=1)).ravel()
        damping = np.repeat(
            SATURATION * (1 - LENGTH + LENGTH * lengths / lengths.mean()), np.diff(counts.indptr)
        )
        counts.data *= (SATURATION + 1) / (counts.data + damping)
    return counts
