"""Character n-grams, which carry spelling, codes and the languages that the embedding model lacks.

Written out because importing scikit-learn for them would add two seconds to every command.
"""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_matrix

MAX_NGRAMS = 100_000
MAX_CHARACTERS = 4_000

#: Scripts that put no spaces between words: Thai, Japanese and Chinese. The inside of a character class.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_PIECES = re.compile(rf"([{UNSPACED}]+)|([^\s{UNSPACED}]+)")


class Ngrams:
    """TF-IDF over the character n-grams of some texts. Thread-safe once made."""

    def __init__(self, texts: Sequence[str]) -> None:
        seen_in = Counter(gram for text in texts for gram in dict.fromkeys(_grams(text)))
        # Column 0 stays empty, so that there is a column even when every text is blank.
        self._unknown = (0, 1 + math.log(1 + len(texts)))
        self._known = {
            gram: (column, 1 + math.log((1 + len(texts)) / (1 + count)))
            for column, (gram, count) in enumerate(seen_in.most_common(MAX_NGRAMS), start=1)
        }

    def transform(self, texts: Sequence[str]) -> csr_matrix:
        """One sparse row a text: of unit length, less the part that its unknown n-grams would take."""
        weights, columns, ends = array("f"), array("i"), [0]
        for text in texts:
            row, square = {}, 0.0
            for gram, count in Counter(_grams(text)).items():
                column, rarity = self._known.get(gram, self._unknown)
                row[column] = weight = rarity * (1 + math.log(count))
                square += weight * weight
            row.pop(0, None)
            length = math.sqrt(square)
            columns.extend(row)
            weights.extend([weight / length for weight in row.values()])
            ends.append(len(columns))
        shape = (len(texts), len(self._known) + 1)
        return csr_matrix((np.asarray(weights), np.asarray(columns), ends), shape=shape)


def slices(text: str, *sizes: int) -> list[str]:
    """Every run of so many characters."""
    return [text[start : start + size] for size in sizes for start in range(len(text) - size + 1)]


def _grams(text: str) -> Iterator[str]:
    for unspaced, word in _PIECES.findall(text[:MAX_CHARACTERS].casefold()):
        # A word of Chinese is one or two characters long.
        yield from slices(unspaced, 1, 2) if unspaced else slices(f" {word} ", 2, 3, 4)
