"""What an eval found, how sure that is, and how it differs from an earlier one."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import orjson
from pydantic import ValidationError

from headwaiter.errors import BadInput
from headwaiter.evals.cases import read_file
from headwaiter.evals.scoring import Failure
from headwaiter.protocol.codec import decode

CHANCE = 0.05
_Z = 1.96
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(slots=True, kw_only=True)
class Trial:
    """One attempt at one case."""

    runs: list[str]
    path: str
    answer: str
    failures: list[Failure]
    writes: list[dict[str, Any]]
    escalated: bool
    model_calls: int
    cost_usd: float | None
    expected_calls: int
    right_calls: int
    seconds: float


@dataclass(slots=True)
class Score:
    name: str
    passes: int
    repeats: int


@dataclass(slots=True)
class Outcome(Score):
    trials: list[Trial]


@dataclass(slots=True)
class Change:
    name: str
    before: float
    now: float


@dataclass(slots=True, kw_only=True)
class Comparison:
    worse: list[Change]
    better: list[Change]
    added: list[str]
    removed: list[str]
    p_value: float
    """How often two equal teams would differ by this much, on the cases that both were given."""
    verdict: str
    """"worse", "better", or "same" if chance explains it."""


@dataclass(slots=True, kw_only=True)
class Report:
    team: str
    version: str
    passed: bool = False
    min_pass: float
    pass_rate: float = 0
    interval: tuple[float, float] = (0, 1)
    pass_all: float = 0
    """pass^k: the share of cases that passed every time."""
    escalation_rate: float = 0
    right_tool_rate: float | None = None
    model_calls: int = 0
    cost_usd: float | None = None
    judge_calls: int
    judge_cost_usd: float | None
    db: str
    baseline: Comparison | None
    cases: list[Outcome] = field(default_factory=list)

    def __post_init__(self) -> None:
        trials = [trial for case in self.cases for trial in case.trials]
        self.pass_rate = sum(case.passes for case in self.cases) / len(trials)
        # Repeats of a case are not independent, so they do not narrow the interval.
        self.interval = _wilson(self.pass_rate, len(self.cases))
        self.pass_all = sum(case.passes == case.repeats for case in self.cases) / len(self.cases)
        self.escalation_rate = sum(trial.escalated for trial in trials) / len(trials)
        if expected := sum(trial.expected_calls for trial in trials):
            self.right_tool_rate = sum(trial.right_calls for trial in trials) / expected
        self.model_calls = sum(trial.model_calls for trial in trials)
        self.cost_usd = total(trial.cost_usd for trial in trials)
        self.passed = self.pass_rate >= self.min_pass and not (
            self.baseline and self.baseline.verdict == "worse"
        )


def total(costs: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    parts = list(costs)
    return None if None in parts else sum(part or 0.0 for part in parts)


def _wilson(share: float, count: int) -> tuple[float, float]:
    pull = _Z**2 / count
    centre, half = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max(0.0, (centre - half) / (1 + pull)), min(1.0, (centre + half) / (1 + pull))


def as_junit(report: Report) -> bytes:
    """For CI systems: a test for each case, which fails if any of its trials did."""
    failures = sum(case.passes < case.repeats for case in report.cases)
    counts = {"tests": str(len(report.cases)), "failures": str(failures), "errors": "0"}
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name=report.team)
    for case in report.cases:
        seconds = f"{sum(trial.seconds for trial in case.trials):.3f}"
        test = SubElement(suite, "testcase", classname=report.team, name=case.name, time=seconds)
        if failed := [trial for trial in case.trials if trial.failures]:
            first = failed[0].failures[0]
            lines = [f"{case.passes} of {case.repeats} passed."]
            for trial in failed:
                lines += [f"{failure.kind}: {failure.why}" for failure in trial.failures]
                lines += [trial.path, f"headwaiter runs show {trial.runs[-1]} --db {report.db}"]
            SubElement(test, "failure", type=first.kind.value, message=first.why).text = "\n".join(lines)
    indent(root)
    return _NOT_XML.sub("\ufffd", tostring(root, "unicode")).encode()


@dataclass(slots=True)
class _Baseline:
    cases: list[Score]


def read_baseline(path: Path) -> list[Score]:
    try:
        scores = decode(_Baseline, read_file(path)).cases
    except (orjson.JSONDecodeError, ValidationError):
        scores = []
    if not scores or not all(
        0 <= score.passes <= score.repeats <= 1000 and score.repeats for score in scores
    ):
        raise BadInput(
            f"{path} is not the report of an eval. Make one with `headwaiter eval ... --save {path}`."
        )
    return scores


def compare(before: Sequence[Score], now: Sequence[Score]) -> Comparison:
    old, names = {score.name: score for score in before}, {score.name for score in now}
    pairs = [(old[score.name], score) for score in now if score.name in old]
    changes = [Change(b.name, a.passes / a.repeats, b.passes / b.repeats) for a, b in pairs]
    as_few, as_many = _tails(pairs)
    p_value = min(1.0, 2 * min(as_few, as_many))
    return Comparison(
        worse=[change for change in changes if change.now < change.before],
        better=[change for change in changes if change.now > change.before],
        added=[score.name for score in now if score.name not in old],
        removed=[name for name in old if name not in names],
        p_value=p_value,
        verdict="same" if p_value >= CHANCE else "worse" if as_few < as_many else "better",
    )


def _tails(pairs: list[tuple[Score, Score]]) -> tuple[float, float]:
    """The chances of as few passes now, and of as many, if each case's had been dealt out at random.

    With one trial a case this is McNemar's exact test, and with one case it is Fisher's.
    """
    import numpy as np

    chances, seen = np.ones(1), 0
    for a, b in pairs:
        trials, passes = a.repeats + b.repeats, a.passes + b.passes
        if 0 < passes < trials:
            deals = math.comb(trials, b.repeats)
            ways = (
                math.comb(passes, n) * math.comb(trials - passes, b.repeats - n) for n in range(b.repeats + 1)
            )
            chances, seen = np.convolve(chances, [way / deals for way in ways]), seen + b.passes
    return float(chances[: seen + 1].sum()), float(chances[seen:].sum())
