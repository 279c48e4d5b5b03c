"""Labels for a file that has none: its texts are clustered, and each cluster is named."""

import math
import re
from asyncio import to_thread
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from headwaiter.batch.asking.cues import gives_orders
from headwaiter.batch.asking.question import Ask, Question, array, listed, put, text_up_to
from headwaiter.batch.files import Label
from headwaiter.batch.labelling.worklist import Embed
from headwaiter.batch.lessons import LONGEST_PROPOSED, Lessons
from headwaiter.models import ModelError, Shape, prompt, record
from headwaiter.text.classifier import SPELLINGS, Likeness
from headwaiter.text.features import UNSPACED, slices

SAMPLE = 2_000
MOST_LABELS = 12
# With no more than these, the proposed examples stay too few to pass for evidence of accuracy.
EXAMPLES = 4
LONGEST_NAME = 60
_THEME = record(id={"type": "integer"}, label=text_up_to(LONGEST_NAME), description=text_up_to(240))
_REPLY = Shape("themes", "A label for each group.", record(groups=array(_THEME, MOST_LABELS)))
THEMES = Question(prompt(__package__, "themes"), _REPLY, answer_tokens=1_000)
_WORDS = re.compile(rf"([{UNSPACED}]+)|([^\W\d_{UNSPACED}]+(?:['’][a-z]+)?)")
_FILLER = frozenset(prompt(__package__, "filler").split())


async def propose(
    texts: Collection[str], lessons: Lessons, seed: int, embed: Embed, ask: Ask | None
) -> Lessons:
    sample = (await to_thread(lessons.unsettled, texts, seed))[:SAMPLE]
    labels = await to_thread(_cluster, sample, embed)
    return Lessons(tuple(await _rename(labels, ask) if ask else labels), proposed=True)


def _cluster(texts: Sequence[str], embed: Embed) -> list[Label]:
    """A label for each group of like texts, largest first, named by its key phrases. It blocks."""
    vectors = embed(texts)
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
        labels.append(Label(name, ", ".join(phrases), tuple(text[:LONGEST_PROPOSED] for text in examples)))
    return _merge(labels)


async def _rename(labels: Sequence[Label], ask: Ask) -> list[Label]:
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
        said = await put(ask, THEMES.about(groups=groups)) or {}
    except ModelError:
        return list(labels)
    named = {str(group.get("id")): group for group in listed(said, "groups", dict)}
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
