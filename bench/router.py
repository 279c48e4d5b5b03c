"""The router alone, on many small teams drawn at random from CLINC150 and BANKING77.

A tool is an intent: its name in words, and a few training requests as examples. Besides its own requests
each team is sent ones from the same domains that none of its tools serves, and ones out of scope.

    python -m bench.router          the figures, on the test splits
    python -m bench.router --fit    the weights of text/router.py, on the training and validation splits
"""

import csv
import functools
import random
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import orjson

from headwaiter.text.embedder import load_embedder
from headwaiter.text.router import Route, Router, Signs

EXAMPLES = (0, 1, 3, 10)
# Teams drawn, specialists, tools each, and requests that are served.
SHAPES = {
    "one tool": (25, (1, 1), (1, 1), 18),
    "2 to 12 tools": (40, (1, 3), (2, 4), 36),
    "3 to 10 banking tools": (25, (1, 1), (3, 10), 36),
    "32 tools": (8, (4, 4), (8, 8), 210),
    "150 tools": (2, (10, 10), (15, 15), 1500),
}
#: In fitting, an unserved request counts for this much, which makes them about a quarter of the traffic.
UNSERVED_WEIGHT = 0.6


@dataclass
class Intents:
    domains: dict[str, list[str]]
    examples: dict[str, list[str]]
    requests: dict[str, list[str]]
    out_of_scope: list[str]


def by_label(rows: Iterable[list[str]]) -> dict[str, list[str]]:
    texts = defaultdict(list)
    for text, label in rows:
        texts[label].append(text)
    return texts


def read_clinc(data: Path, split: str) -> Intents:
    rows = orjson.loads((data / "clinc150/data_full.json").read_bytes())
    outside = rows["oos_test"] if split == "test" else rows["oos_train"] + rows["oos_val"]
    domains = orjson.loads((data / "clinc150/domains.json").read_bytes())
    return Intents(domains, by_label(rows["train"]), by_label(rows[split]), [text for text, _ in outside])


def read_banking(data: Path, split: str, out_of_scope: list[str]) -> Intents:
    def read(name: str) -> dict[str, list[str]]:
        with (data / f"banking77/{name}.csv").open(newline="", encoding="utf-8") as file:
            return by_label(list(csv.reader(file))[1:])

    train = read("train")
    requests = read("test") if split == "test" else {label: texts[20:] for label, texts in train.items()}
    return Intents(
        {"bank": list(train)}, {label: texts[:20] for label, texts in train.items()}, requests, out_of_scope
    )


def trials(intents: Intents, shape: str, examples: int) -> Iterator[tuple[Router, str, str]]:
    """A team's router, a request, and what the request is: a tool's name, "unserved" or "outside"."""
    teams, specialists, tools, served = SHAPES[shape]
    chance = random.Random(f"{shape} {examples}")
    for _ in range(teams):
        domains = chance.sample(list(intents.domains), chance.randint(*specialists))
        owners = {
            tool: domain
            for domain in domains
            for tool in chance.sample(intents.domains[domain], chance.randint(*tools))
        }
        router = Router(
            [
                Route(owner, tool, [tool.replace("_", " "), *chance.sample(intents.examples[tool], examples)])
                for tool, owner in owners.items()
            ]
        )
        others = [tool for domain in domains for tool in intents.domains[domain] if tool not in owners]
        pools = (
            ([(text, tool) for tool in owners for text in intents.requests[tool]], served),
            ([(text, "unserved") for tool in others for text in intents.requests[tool]], served // 3),
            ([(text, "outside") for text in intents.out_of_scope], min(served // 3, 200)),
        )
        for pool, count in pools:
            for text, truth in chance.sample(pool, min(count, len(pool))):
                yield router, text, truth


def fit(sources: dict[str, Intents]) -> None:
    from sklearn.linear_model import LogisticRegression

    signs, right, weights = [], [], []
    for shape, intents in sources.items():
        for examples in EXAMPLES:
            for router, text, truth in trials(intents, shape, examples):
                guess, reasons = router.guesses(text)[0]
                signs.append(reasons)
                right.append(guess.tool == truth)
                weights.append(1 if truth in intents.requests else UNSERVED_WEIGHT)
    model = LogisticRegression(C=100, max_iter=1000).fit(signs, right, sample_weight=weights)
    print(f"WEIGHTS = {Signs(*model.coef_[0].round(2).tolist())}\nBIAS = {model.intercept_[0]:.2f}")


def measure(sources: dict[str, Intents]) -> None:
    print("| Team | Examples a tool | Handled | Right tool | Unserved refused | Out of scope refused |")
    for shape, intents in sources.items():
        for examples in EXAMPLES:
            outcomes = defaultdict(list)
            for router, text, truth in trials(intents, shape, examples):
                tool = match.tool if (match := router.match(text)) else None
                if truth in ("unserved", "outside"):
                    outcomes[truth].append(tool is None)
                else:
                    outcomes["handled"].append(tool is not None)
                    outcomes["right"] += [tool == truth] if tool else []
            columns = (outcomes[name] for name in ("handled", "right", "unserved", "outside"))
            shares = " | ".join(f"{statistics.mean(column):.0%}" if column else "" for column in columns)
            print(f"| {shape} | {examples} | {shares} |", flush=True)


@click.command(help=__doc__)
@click.option(
    "--data", type=click.Path(exists=True, file_okay=False, path_type=Path), default="../shared/data"
)
@click.option("--fit", "fitting", is_flag=True, help="Print new weights instead of the figures.")
def main(data: Path, fitting: bool) -> None:
    # The teams share their texts, and embedding is nearly all of the time.
    embedder = load_embedder()
    embedder._embed_one = functools.cache(embedder._embed_one)
    split = "val" if fitting else "test"
    clinc = read_clinc(data, split)
    banking = read_banking(data, split, clinc.out_of_scope)
    sources = {shape: banking if "banking" in shape else clinc for shape in SHAPES}
    (fit if fitting else measure)(sources)


if __name__ == "__main__":
    main()
