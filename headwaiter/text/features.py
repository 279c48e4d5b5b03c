"""Character n-grams, which carry spelling, codes and the languages that the embedding model lacks."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer

MAX_NGRAMS = 100_000
MAX_CHARACTERS = 4_000


class Ngrams:
    """TF-IDF over the character 2- to 4-grams of some texts. Thread-safe once made."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._vectorizer = TfidfVectorizer(
            analyzer="char_wb",
            ngram_range=(2, 4),
            preprocessor=_prepare,
            sublinear_tf=True,
            max_features=MAX_NGRAMS,
            dtype=np.float32,
        )
        # The added text keeps the vocabulary from being empty when every text is blank.
        self._vectorizer.fit([*texts, "."])

    def transform(self, texts: Sequence[str]) -> csr_matrix:
        """One sparse row a text, of unit length, or zero where it has none of the n-grams."""
        return self._vectorizer.transform(texts)


def _prepare(text: str) -> str:
    return text[:MAX_CHARACTERS].casefold()
