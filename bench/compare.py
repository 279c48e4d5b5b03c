"""Headwaiter beside other agent frameworks, on one scripted model. See README.md for the method."""

import json
import os
import platform
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from statistics import median

import click

from bench.measure import percentile, spread, table
from bench.mock import Mock, expected_calls, running_mock
from bench.peers.systems import ROOT, SYSTEMS, System, interpreter, scratch_database, variables
from bench.peers.workload import ANSWER_TOKENS

Figures = dict[str, float]
PATIENCE = 300
"""Seconds that one system gets for one round."""
CALLS_IN_A_ROW = 4
"""The plan, a tool call, a specialist's answer and the write-up."""
COLUMNS = {
    "cpu_ms": "CPU ms a run",
    "storage_kb": "KB stored a run",
    "p99_delay_s": "p99 delay, s",
    "peak_mb": "Peak MB",
    "latency_ms": "ms a run",
    "import_ms": "ms to import",
}


class Failed(Exception):
    """A system did not do the work, so it gets no figure."""


@dataclass(frozen=True)
class Load:
    """A scenario made of standard runs."""

    title: str
    columns: tuple[str, ...]
    rounds: int
    runs: int
    at_once: int
    warm_up: int = 5
    delay: float = 0.0
    answer_tokens: int = ANSWER_TOKENS
    token_gap: float = 0.0
    """Where it is set, the answer is read as a stream."""

    def covers(self, system: System) -> bool:
        return True

    def measure(self, system: System, mock: Mock, postgres: str | None) -> Figures:
        with scratch_database(system, postgres) as (db, size):
            result = self.drive(system, mock, db)
            stored = size()
        if (calls := mock.counts()) != (expected := expected_calls(self.runs)):
            raise Failed(f"It made the calls {calls}, not {expected}.")
        figures = {
            "cpu_ms": result["cpu"] * 1000 / self.runs,
            "latency_ms": median(result["seconds"]) * 1000,
            "p99_delay_s": percentile(result["seconds"], 99) - CALLS_IN_A_ROW * self.delay,
            "peak_mb": result["peak_mb"],
        }
        if db:
            figures["storage_kb"] = stored / 1024 / (self.warm_up + self.runs)
        return {name: figures[name] for name in self.columns if name in figures}

    def drive(self, system: System, mock: Mock, db: str | None) -> dict:
        job = {"module": system.module, "url": mock.url, "db": db, "streamed": self.token_gap > 0}
        job |= {name: getattr(self, name) for name in ("warm_up", "runs", "at_once", "answer_tokens")}
        mock.reset(token_gap=self.token_gap)  # The warm-up has no delay, and is not counted.
        with python(system, "-m", "bench.peers") as process:
            print(json.dumps(job), file=process.stdin, flush=True)
            if "ready\n" in process.stdout:
                mock.reset(delay=self.delay, answer_tokens=self.answer_tokens, token_gap=self.token_gap)
                print("go", file=process.stdin, flush=True)
            output = process.stdout.read()
        return json.loads(output.splitlines()[-1])


@dataclass(frozen=True)
class Import:
    title: str
    columns: tuple[str, ...]
    rounds: int

    def covers(self, system: System) -> bool:
        return system.imports is not None

    def measure(self, system: System, mock: Mock, postgres: str | None) -> Figures:
        program = f"import time; t = time.perf_counter(); {system.imports}; print(time.perf_counter() - t)"
        with python(system, "-c", program) as process:
            output = process.stdout.read()
        return {"import_ms": float(output) * 1000}


Scenario = Load | Import
SCENARIOS: dict[str, Scenario] = {
    "cpu": Load(
        "The standard run: {runs} of them, {at_once} at a time",
        ("cpu_ms", "storage_kb"),
        rounds=3,
        runs=100,
        at_once=50,
        warm_up=10,
    ),
    "burst": Load(
        "{runs} runs at once, {delay:g} s a call: delay over the ideal",
        ("p99_delay_s", "peak_mb"),
        rounds=1,
        runs=500,
        at_once=500,
        delay=1.0,
    ),
    "stream": Load(
        "The standard run with a {answer_tokens}-token streamed answer, {at_once} at a time",
        ("cpu_ms",),
        rounds=3,
        runs=10,
        at_once=10,
        warm_up=2,
        answer_tokens=500,
        token_gap=0.002,
    ),
    "alone": Load("One run alone: the median of {runs}", ("latency_ms",), rounds=3, runs=15, at_once=1),
    "import": Import("Import time", ("import_ms",), rounds=5),
}
QUICK = {
    "cpu": {"runs": 50, "warm_up": 2},
    "burst": {"runs": 20, "at_once": 20, "warm_up": 2, "delay": 0.25},
    "stream": {"runs": 3, "at_once": 3, "token_gap": 0.001},
    "alone": {"runs": 5, "warm_up": 2},
    "import": {},
}


@contextmanager
def python(system: System, *arguments: str) -> Iterator[subprocess.Popen]:
    """A fresh process in the system's environment. Its standard error is ours."""
    command, pipe = [interpreter(system.module), *arguments], subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, env=variables(), stdin=pipe, stdout=pipe, text=True) as process:
        timer = threading.Timer(PATIENCE, process.kill)
        timer.start()
        try:
            yield process
            status = process.wait()
            if status == -signal.SIGKILL:
                raise Failed(f"It was killed: out of memory, or not done in {PATIENCE} s.")
            if status:
                raise Failed(f"It exited with status {status}.")
        finally:
            timer.cancel()
            process.kill()


@dataclass
class Outcome:
    """What one system did in one scenario."""

    rounds: dict[str, list[float]] = field(default_factory=dict)
    failure: str | None = None


def play(
    name: str, scenario: Scenario, keys: list[str], mock: Mock, postgres: str | None
) -> dict[str, Outcome]:
    """Every system runs once before any runs again, so that a slow spell of the machine falls on all."""
    outcomes = {key: Outcome() for key in keys if scenario.covers(SYSTEMS[key])}
    for number in range(1, scenario.rounds + 1):
        for key, outcome in outcomes.items():
            if outcome.failure:
                continue
            print(f"{name}, round {number} of {scenario.rounds}: {key}", file=sys.stderr)
            try:
                for column, value in scenario.measure(SYSTEMS[key], mock, postgres).items():
                    outcome.rounds.setdefault(column, []).append(value)
            except Failed as failure:
                outcomes[key] = Outcome(failure=str(failure))
    return outcomes


def ratios(outcomes: dict[str, Outcome], key: str) -> Figures:
    """Headwaiter's median over this system's, with PostgreSQL on both sides where this one uses it."""
    ours = outcomes.get(
        "headwaiter-postgres" if SYSTEMS[key].store == "postgres" else "headwaiter", Outcome()
    )
    return {
        column: median(ours.rounds[column]) / median(values)
        for column, values in outcomes[key].rounds.items()
        if column in ours.rounds
    }


def as_markdown(scenario: Scenario, outcomes: dict[str, Outcome]) -> str:
    header = ["System"]
    for column in scenario.columns:
        header += [COLUMNS[column], "Ours ÷ this"]
    rows, notes = [], []
    for key, outcome in outcomes.items():
        row, ratio = [SYSTEMS[key].title], ratios(outcomes, key)
        for column in scenario.columns:
            row.append(spread(outcome.rounds[column]) if column in outcome.rounds else "")
            row.append(f"{ratio[column]:.2f}" if column in ratio else "")
        if outcome.failure:
            row[1] = "failed"
            notes.append(f"{SYSTEMS[key].title} failed. {outcome.failure}")
        rows.append(row)
    rounds = f"median and range of {scenario.rounds} rounds" if scenario.rounds > 1 else "one round"
    title = f"### {scenario.title.format(**vars(scenario))} ({rounds})"
    return "\n\n".join([title, table(header, rows), *notes])


def as_data(scenario: Scenario, outcomes: dict[str, Outcome]) -> dict:
    systems = {
        key: vars(outcome)
        | {"median": {column: median(values) for column, values in outcome.rounds.items()}}
        | {"ratio": ratios(outcomes, key)}
        for key, outcome in outcomes.items()
    }
    return vars(scenario) | {"title": scenario.title.format(**vars(scenario)), "systems": systems}


def chosen(option: str, given: str | None, known: list[str]) -> list[str]:
    names = given.split(",") if given else known
    if unknown := [name for name in names if name not in known]:
        raise click.UsageError(f'{option} has no "{unknown[0]}". Choose from {", ".join(known)}.')
    return names


@click.command(epilog="Example: python -m bench.compare --only cpu --systems headwaiter,langgraph")
@click.option("--only", metavar="A,B", help=f"Scenarios: {', '.join(SCENARIOS)}.")
@click.option("--systems", metavar="A,B", help=f"Systems: {', '.join(SYSTEMS)}.")
@click.option("--rounds", type=click.IntRange(1), help="Rounds of each scenario, in place of its own number.")
@click.option("--quick", is_flag=True, help="One small round of each: a check, not figures to quote.")
@click.option(
    "--postgres", metavar="URL", help="Add the PostgreSQL variants. Each round makes and drops a database."
)
@click.option("--json", "as_json", is_flag=True, help="Print every round's figures as JSON.")
def main(only, systems, rounds, quick, postgres, as_json) -> None:
    """Time Headwaiter beside other agent frameworks. Exits 1 if a system fails to do the work."""
    names = chosen("--only", only, [*SCENARIOS])
    keys = chosen("--systems", systems, [*SYSTEMS])
    if not postgres:
        if systems and any(SYSTEMS[key].store == "postgres" for key in keys):
            raise click.UsageError("The PostgreSQL variants need a server. Add --postgres URL.")
        keys = [key for key in keys if SYSTEMS[key].store != "postgres"]
    try:
        for key in keys:
            interpreter(SYSTEMS[key].module)
    except subprocess.CalledProcessError as error:
        raise click.ClickException(f"Could not set up {key}. Leave it out with --systems.") from error

    machine = (
        f"{os.cpu_count()} CPUs, {platform.system()} {platform.machine()}, Python {platform.python_version()}"
    )
    data, failed = {}, False
    if not as_json:
        print(f"A scripted model on loopback. {machine}.")
    with running_mock() as mock:
        for name in names:
            scenario = replace(SCENARIOS[name], rounds=1, **QUICK[name]) if quick else SCENARIOS[name]
            scenario = replace(scenario, rounds=rounds or scenario.rounds)
            outcomes = play(name, scenario, keys, mock, postgres)
            failed |= any(outcome.failure for outcome in outcomes.values())
            data[name] = as_data(scenario, outcomes)
            if outcomes and not as_json:
                print(f"\n{as_markdown(scenario, outcomes)}", flush=True)
    if as_json:
        print(json.dumps({"machine": machine, "model": "scripted", "scenarios": data}, indent=2))
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
