"""What people have told a job: its labels, examples of them, and corrections of earlier jobs."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from headwaiter.batch.files import Example, Label, Severity, Verdict

OTHER = "other"
# Where a row is cut to stand as an example of a proposed label.
LONGEST_PROPOSED = 200


def folded(text: str) -> str:
    """What is left of a text when a spreadsheet has changed its line ends, or a person its case."""
    return " ".join(text.casefold().split())


def other_label(labels: Iterable[Label]) -> str:
    """The label for a row that fits none, as the user spells it if it is on their list."""
    return next((label.name for label in labels if label.name.casefold() == OTHER), OTHER)


@dataclass(frozen=True, slots=True)
class Lessons:
    labels: tuple[Label, ...]
    examples: tuple[Example, ...] = ()
    """One whose `source` is "person" settles any row with its text. The others only teach."""
    warnings: tuple[str, ...] = ()
    proposed: bool = False

    @property
    def names(self) -> list[str]:
        """Every label that a row may get. The classifiers know a label by its place here."""
        return list(dict.fromkeys([*(label.name for label in self.labels), other_label(self.labels)]))

    @property
    def bare_labels(self) -> tuple[Label, ...]:
        """Without their examples, for the report."""
        return tuple(replace(label, examples=()) for label in self.labels)

    @property
    def hints(self) -> list[Example]:
        """Each label's name and description, as examples of it."""
        return [
            Example(text.replace("_", " "), label.name)
            for label in self.labels
            for text in (label.name, label.description)
            if text
        ]

    @property
    def teaching(self) -> list[Example]:
        """One example a text. A later one outranks an earlier one."""
        listed = [Example(text, label.name) for label in self.labels for text in label.examples]
        return list({folded(one.text): one for one in (*listed, *self.examples)}.values())

    @property
    def syllabus(self) -> list[Example]:
        """The hints, then the examples most worth learning first: the latest of each label in turn."""
        groups = defaultdict(list)
        for example in reversed(self.teaching):
            groups[example.label].append(example)
        return [*self.hints, *in_turn(groups.values())]

    def spelling(self, label: str) -> str | None:
        """The label as the list spells it, if it is there."""
        return next((name for name in self.names if name.casefold() == label.strip().casefold()), None)

    def settled(self, texts: Iterable[str]) -> dict[str, Example]:
        """A person's word on each of these texts that has one."""
        known = {folded(example.text): example for example in self.examples if example.source == "person"}
        return {text: example for text in texts if (example := known.get(folded(text)))}

    def unsettled(self, texts: Collection[str], seed: int) -> list[str]:
        """The texts that need a classifier, in random order."""
        settled = self.settled(texts)
        left = [text for text in texts if text and text not in settled]
        random.Random(seed).shuffle(left)
        return left

    def regrade(self, old: Verdict, label: str) -> Severity | None:
        """The severity of a row that is moved to `label`. One that came with its old label stays behind."""
        usual = {one.name.casefold(): one.severity for one in self.labels}
        borrowed = old.source != "model" and old.severity == usual.get(old.label.casefold())
        return usual.get(label.casefold()) if borrowed else old.severity

    def including(self, examples: Iterable[Example]) -> "Lessons":
        """With more examples, spelt as the labels are. Those of other labels are left out."""
        names = {name.casefold(): name for name in self.names}
        known = (replace(one, label=name) for one in examples if (name := names.get(one.label.casefold())))
        return replace(self, examples=(*self.examples, *known))


def in_turn(groups: Iterable[Iterable[Example]]) -> Iterator[Example]:
    """The first of each group, then the second of each, and so on."""
    return (example for rank in zip_longest(*groups) for example in rank if example)


def vouch_for(examples: Sequence[Example]) -> list[Example]:
    """Mark a file's examples as a person's word, except where the file gives one text two labels."""
    labels = defaultdict(set)
    for example in examples:
        labels[folded(example.text)].add(example.label)
    return [replace(one, source="person" if len(labels[folded(one.text)]) == 1 else None) for one in examples]
