"""Labels for a file that has none: its texts are clustered, and each cluster is named."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from headwaiter.batch.cues import gives_orders
from headwaiter.batch.files import Label
from headwaiter.batch.replies import (
    THINKING_TOKENS,
    Ask,
    array,
    listed,
    prompt,
    read_object,
    record,
    say,
    text_up_to,
)
from headwaiter.models import ModelError, Request, Shape
from headwaiter.text.classifier import SPELLINGS, Likeness
from headwaiter.text.embedder import Vectors
from headwaiter.text.features import UNSPACED, slices

SYSTEM = prompt("themes")
SAMPLE = 2_000
MOST_LABELS = 12
# With no more than these, the proposed examples stay too few to pass for evidence of accuracy.
EXAMPLES = 4
LONGEST_EXAMPLE = 200
LONGEST_NAME = 60
_THEME = record(id={"type": "integer"}, label=text_up_to(LONGEST_NAME), description=text_up_to(240))
THEMES = Shape("themes", "A label for each group.", record(groups=array(_THEME, MOST_LABELS)))
_WORDS = re.compile(rf"([{UNSPACED}]+)|([^\W\d_{UNSPACED}]+(?:['’][a-z]+)?)")
_FILLER = frozenset(prompt("filler").split())


def cluster(texts: Sequence[str], vectors: Vectors) -> list[Label]:
    """A label for each group of like texts, largest first, named by its key phrases. It blocks."""
    likeness = Likeness(texts, vectors, SPELLINGS[0]).of(texts, vectors)
    groups = np.ones(len(texts), dtype=np.intp)
    if len(texts) > 1:
        distances = np.sqrt(np.maximum(1 - likeness[np.triu_indices(len(texts), 1)], 0))
        wanted = min(MOST_LABELS, max(2, round(math.sqrt(len(texts) / 3))))
        groups = fcluster(linkage(distances, "ward"), wanted, "maxclust")
    everywhere = _count_phrases(texts)
    labels = []
    for number, (group, _) in enumerate(Counter(groups).most_common(), 1):
        rows = np.flatnonzero(groups == group)
        central = [texts[row] for row in rows[np.argsort(-likeness[np.ix_(rows, rows)].sum(axis=1))]]
        phrases = _key_phrases(_count_phrases(central), everywhere)
        # Spread over the more typical half, so that they are not four wordings of one sentence.
        examples = central[:: max(1, len(central) // (2 * EXAMPLES))][:EXAMPLES]
        name = " / ".join(phrases[:2])[:LONGEST_NAME] or f"theme {number}"
        labels.append(Label(name, ", ".join(phrases), tuple(text[:LONGEST_EXAMPLE] for text in examples)))
    return _merge(labels)


async def rename(labels: Sequence[Label], ask: Ask) -> list[Label]:
    """The model's names for the clusters. One that it does not name keeps its key phrases."""
    groups = [
        {
            "id": number,
            "phrases": label.description,
            "rows": [t for t in label.examples if not gives_orders(t)],
        }
        for number, label in enumerate(labels, 1)
    ]
    try:
        reply = await ask(Request(SYSTEM, say(groups=groups), (), THEMES, THINKING_TOKENS + 1_000))
    except ModelError:
        return list(labels)
    named = {str(group.get("id")): group for group in listed(read_object(reply), "groups", dict)}
    renamed = []
    for number, label in enumerate(labels, 1):
        match named.get(str(number)):
            case {"label": str(name), "description": str(description)} if name.strip():
                label = replace(
                    label, name=" ".join(name[:LONGEST_NAME].split()), description=description.strip()
                )
        renamed.append(label)
    return _merge(renamed)


def _merge(labels: Iterable[Label]) -> list[Label]:
    merged: dict[str, Label] = {}
    for label in labels:
        first = merged.get(key := label.name.casefold())
        merged[key] = replace(first, examples=first.examples + label.examples) if first else label
    return list(merged.values())


def _count_phrases(texts: Iterable[str]) -> Counter[str]:
    """How many of the texts have each word, and each pair of words."""
    counts: Counter[str] = Counter()
    for text in texts:
        pieces = _WORDS.findall(text[:1_000].casefold().replace("’", "'"))
        words = [word if len(word) > 2 and word not in _FILLER else "" for _, word in pieces]
        pairs = [f"{one} {two}" for one, two in pairwise(words) if one and two]
        unspaced = [piece for run, _ in pieces for piece in slices(run, 2)]
        counts.update(dict.fromkeys(filter(None, [*pairs, *words, *unspaced]), 1))
    return counts


def _key_phrases(inside: Counter[str], everywhere: Counter[str]) -> list[str]:
    """Those that are common in the group and rare outside it, with no word twice."""
    chosen: list[str] = []
    for phrase in sorted(inside, key=lambda phrase: -(inside[phrase] ** 2) / (everywhere[phrase] + 1)):
        if not any(word[:5] in other for word in phrase.split() for other in chosen):
            chosen.append(phrase)
        if len(chosen) == 5:
            break
    return chosen
