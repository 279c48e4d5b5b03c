"""What is learned from reviewers, simulated on CLINC150 with its labels standing in for them.

It calls the functions that the runtime does (`calibrate`, `routes`, `Router`), but makes no runs.

    python -m bench.learning threshold
    python -m bench.learning router
"""

import pickle
import random
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from bench.measure import table
from bench.router import Intents, read_clinc
from bench.routing import make_team
from headwaiter.storage.learning import Answers, Lesson
from headwaiter.supervisor.learning.calibration import LEVELS, calibrate
from headwaiter.supervisor.learning.lessons import GROWTH, routes
from headwaiter.supervisor.learning.thresholds import AUDIT_SHARE, EARLY_AUDIT_SHARE
from headwaiter.text.embedder import load_embedder
from headwaiter.text.requests import is_one_request, is_vague
from headwaiter.text.router import SURE, Router

FIXED = 0.7
REFIT_EVERY = 250
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


@contextmanager
def remembered_vectors(cache: Path | None) -> Iterator[None]:
    embedder = load_embedder()
    known = pickle.loads(cache.read_bytes()) if cache and cache.exists() else {}
    embed = embedder._embed_one
    embedder._embed_one = lambda text: known[text] if text in known else known.setdefault(text, embed(text))
    yield
    if cache:
        cache.write_bytes(pickle.dumps(known))


def requests_of(intents: Intents) -> list[tuple[str, str]]:
    return [(text, name) for name, texts in intents.requests.items() for text in texts]


def answers_of(intents: Intents) -> tuple[Floats, Flags]:
    """The specialist names the intent of each request, out-of-scope ones too, from 10 examples of each."""
    router = Router(routes(make_team(intents, 10, 0, {}).specialists))
    asked = requests_of(intents) + [(text, "") for text in intents.out_of_scope]
    guesses = [(found[0][0], name) for text, name in asked if (found := router.guesses(text))]
    confidence = np.array([guess.confidence for guess, _ in guesses]).round(3)
    return confidence, np.array([guess.tool != name for guess, name in guesses])


def learn(confidence: Floats, wrong: Flags, max_error: float, answers: int, seed: int) -> float:
    """The threshold after so many answers. Reviewers see those under it, and the audits."""
    chance, threshold, share = np.random.default_rng(seed), FIXED, EARLY_AUDIT_SHARE
    levels = np.array([0, *LEVELS])[np.searchsorted(LEVELS, confidence, side="right")]
    seen: Counter[tuple[float, bool | None]] = Counter()
    for _ in range(answers // REFIT_EVERY):
        drawn = chance.integers(len(confidence), size=REFIT_EVERY)
        judged = (confidence[drawn] < threshold) | (chance.random(REFIT_EVERY) < share)
        seen.update(zip(levels[drawn].tolist(), np.where(judged, wrong[drawn], None).tolist(), strict=True))
        found = calibrate([Answers(*key, times) for key, times in seen.items()], max_error, FIXED)
        threshold, share = found.threshold, AUDIT_SHARE if found.learned else EARLY_AUDIT_SHARE
    return threshold


def outcome(confidence: Floats, wrong: Flags, threshold: float) -> tuple[float, float]:
    """The real error of unreviewed answers, and the share escalated."""
    passes = confidence >= threshold
    return float(wrong[passes].mean()) if passes.any() else 0.0, 1 - float(passes.mean())


def thresholds(intents: Intents, answers: int, seeds: int) -> bool:
    stated, wrong = answers_of(intents)
    # Like a language model, it says 0.85 or more whatever it knows, in round figures.
    kinds = {"as it is": stated, "overconfident": (0.85 + 0.15 * stated).round(2)}
    rows, met = [], True
    for kind, confidence in kinds.items():
        for max_error in (0.1, 0.05, 0.02):
            choices = [outcome(confidence, wrong, threshold) for threshold in [*np.unique(confidence), 2]]
            best = min(escalated for error, escalated in choices if error <= max_error)
            learned = [learn(confidence, wrong, max_error, answers, seed) for seed in range(seeds)]
            errors, escalated = np.array([outcome(confidence, wrong, each) for each in learned]).T
            kept, extra = int((errors <= max_error).sum()), escalated.mean() - best
            good = kept >= 0.9 * seeds and extra <= 0.15
            met &= good
            figures = [errors.mean(), escalated.mean(), best, *outcome(confidence, wrong, FIXED)]
            shares = [f"{figure:.1%}" for figure in figures]
            rows.append([kind, f"{max_error:.0%}", f"{kept}/{seeds}", *shares, "met" if good else "MISSED"])
    header = ["Specialist", "max_error", "Seeds under it", "Error", "Escalated", "Best in hindsight"]
    print(table([*header, "Error at 0.7", "Escalated at 0.7", "Targets"], rows))
    return met


def teach(intents: Intents, goals: int, seed: int) -> tuple[Router, Router, int]:
    """The router before and after. A goal that it is unsure of, or sends astray, gets its true owner."""
    specialists = make_team(intents, 3, seed, {}).specialists
    owners = {name: domain for domain, names in intents.domains.items() for name in names}
    given = {text for s in specialists for tool in s.ready_tools for text in tool.examples}
    pool = [(text, name) for name, texts in intents.examples.items() for text in texts if text not in given]
    first = router = Router(routes(specialists))
    lessons: list[Lesson] = []
    fitted = 0
    for text, name in random.Random(seed).sample(pool, goals):
        if not is_one_request(text) or is_vague(text):
            continue
        if not (match := router.match(text)) or match.owner != owners[name]:
            lessons.append(Lesson(text, owners[name], name))
        if len(lessons) > (1 + GROWTH) * fitted:
            router, fitted = Router(routes(specialists, lessons)), len(lessons)
    return first, router, fitted


class Trial:
    """A router's guesses on held-out goals, so that any threshold can be tried on them."""

    def __init__(self, router: Router, intents: Intents) -> None:
        owners = {name: domain for domain, names in intents.domains.items() for name in names}

        def guesses(text: str) -> list[tuple[float, str]]:
            found = router.guesses(text) if is_one_request(text) else []
            return [(guess.confidence, guess.owner) for guess, _ in found]

        self._inside = [(guesses(text), owners[name]) for text, name in requests_of(intents)]
        self._outside = [guesses(text) for text in intents.out_of_scope]

    def at(self, least: float) -> tuple[float, float, float]:
        """In scope: the share not routed, and the accuracy of the rest. Out of scope: the share routed."""

        def owner(guesses: Sequence[tuple[float, str]]) -> str | None:
            return next((owner for confidence, owner in guesses if confidence >= least), None)

        right = [found == truth for guesses, truth in self._inside if (found := owner(guesses))]
        strays = statistics.mean(bool(owner(guesses)) for guesses in self._outside)
        return 1 - len(right) / len(self._inside), statistics.mean(right), strays

    def as_accurate_as(self, other: "Trial") -> float:
        """The lowest threshold at which it is right as often as the other is by default."""
        accuracy = other.at(SURE)[1]
        return next(step / 100 for step in range(1, 100) if self.at(step / 100)[1] >= accuracy)


def routing(intents: Intents, validation: Intents, goals: int, seeds: int) -> bool:
    found: dict[str, list[tuple[float, ...]]] = {}
    for seed in range(seeds):
        first, last, lessons = teach(intents, goals, seed)
        before, after = Trial(first, intents), Trial(last, intents)
        tried = {
            f"After {goals:,} goals": SURE,
            "Refitted on val": Trial(last, validation).as_accurate_as(Trial(first, validation)),
            "Refitted in hindsight": after.as_accurate_as(before),
        }
        found.setdefault("At the start", []).append((0, SURE, *before.at(SURE)))
        for name, least in tried.items():
            found.setdefault(name, []).append((lessons, least, *after.at(least)))
    means = {name: np.mean(rows, axis=0) for name, rows in found.items()}
    rows = [[name, f"{m[0]:.0f}", f"{m[1]:.2f}", *(f"{x:.1%}" for x in m[2:])] for name, m in means.items()]
    print(table(["", "Lessons", "Threshold", "Need a plan", "Right owner", "Out of scope, routed"], rows))
    start, *later = (mean[2] for mean in means.values())
    print("Plans left, of those at the start (target 0.5):", ", ".join(f"{x / start:.2f}" for x in later))
    return bool(2 * later[0] <= start)  # The runtime does not refit its threshold.


@click.command(help=__doc__)
@click.argument("what", type=click.Choice(["threshold", "router"]))
@click.option(
    "--data", type=click.Path(exists=True, file_okay=False, path_type=Path), default="../shared/data"
)
@click.option("--split", type=click.Choice(["test", "val"]), default="test", help="Tune on val only.")
@click.option("--answers", default=10_000, help="How many the threshold is learned from.")
@click.option("--goals", default=2_000, help="How many the router learns from.")
@click.option("--seeds", type=click.IntRange(1), help="[default: 100 for threshold, 3 for router]")
@click.option("--cache", type=click.Path(dir_okay=False, path_type=Path), help="A file to keep vectors in.")
def main(
    what: str, data: Path, split: str, answers: int, goals: int, seeds: int | None, cache: Path | None
) -> None:
    intents = read_clinc(data, split)
    with remembered_vectors(cache):
        if what == "threshold":
            met = thresholds(intents, answers, seeds or 100)
        else:
            met = routing(intents, read_clinc(data, "val"), goals, seeds or 3)
    raise SystemExit(0 if met else 1)


if __name__ == "__main__":
    main()
