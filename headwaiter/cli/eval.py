"""`eval`: a team's score on a file of cases."""

import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import orjson
from rich.progress import Progress
from rich.text import Text

from headwaiter.cli.interrupts import run_command
from headwaiter.cli.options import Exit, json_option, option, team_argument
from headwaiter.cli.screen import console, dollars, hint, line, put, result, text
from headwaiter.cli.teams import NO_MODEL, load_team, starting
from headwaiter.errors import BadInput
from headwaiter.evals.cases import Case, read_cases
from headwaiter.evals.report import Comparison, Outcome, Report, as_junit, read_baseline
from headwaiter.evals.running import evaluate, new_database
from headwaiter.team import Team

MOST_SHOWN = 25

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("eval")
@team_argument
@click.argument("cases_file", metavar="CASES", type=_FILE)
@option(
    "--min-pass",
    type=click.FloatRange(0, 1),
    default=0.9,
    metavar="SHARE",
    help="Exit 1 under this pass rate.",
)
@option("--baseline", type=_FILE, help="An earlier report. Exit 1 if worse than it by more than chance.")
@option("--save", type=_FILE, help="Write the report as JSON, for a later --baseline.")
@option("--junit", type=_FILE, help="Write the report as JUnit XML.")
@option(
    "--repeat",
    "repeats",
    type=click.IntRange(1, 100),
    default=1,
    metavar="K",
    help="Try each case K times, for pass^k.",
)
@option("--judge", metavar="MODEL", help="The model that judges.  [default: the team's]")
@option("--concurrency", type=click.IntRange(1, 1000), default=16, metavar="N")
@option("--perform-writes", is_flag=True, help="Really call write tools. Only against a sandbox.")
@json_option
def command(
    team_name: str,
    cases_file: Path,
    baseline: Path | None,
    save: Path | None,
    junit: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Score a team on a YAML or JSON Lines file of cases.

    The runs go to a database of their own, and notify nobody. Writes are recorded, and not performed.

    \b
    Example:
      headwaiter eval team.py cases.yaml --save before.json
      headwaiter eval team.py cases.yaml --baseline before.json
    """
    cases = read_cases(cases_file)
    settings["baseline"] = read_baseline(baseline) if baseline else None
    for path in filter(None, (save, junit)):
        if not path.parent.is_dir() or path.resolve() == cases_file.resolve():
            raise BadInput(
                f"The report cannot go to {path}. Name a file of its own, in a folder that exists."
            )
    report = _evaluate(load_team(team_name), cases, settings)
    result(as_json, report, _shown(report))
    if save:
        _write(save, orjson.dumps(report, option=orjson.OPT_INDENT_2))
    if junit:
        _write(junit, as_junit(report))
    sys.exit(Exit.DONE if report.passed else Exit.FAILED)


def _evaluate(team: Team, cases: list[Case], settings: dict[str, Any]) -> Report:
    if not team.models():
        put(text(f"{NO_MODEL}\n", "dim"), stderr=True)
    screen = console(stderr=True)
    with (
        Progress(console=screen, transient=True, disable=not screen.is_terminal) as progress,
        starting(team.name),
    ):
        bar = progress.add_task("Cases", total=len(cases) * settings["repeats"])
        return run_command(
            evaluate(team, cases, new_database(), on_trial=lambda: progress.advance(bar), **settings)
        )


def _write(path: Path, data: bytes) -> None:
    try:
        path.write_bytes(data)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}. Name another file.") from None


def _shown(report: Report) -> Iterator[Text]:
    failed = [case for case in report.cases if case.passes < case.repeats]
    for case in failed[:MOST_SHOWN]:
        yield from _failure(case, report.db)
    if len(failed) > MOST_SHOWN:
        yield text(
            f"{len(failed) - MOST_SHOWN:,} more cases failed: --json, --save and --junit have them all.\n"
        )
    yield from (Text.assemble((f"{name:<13}", "dim"), line(value)) for name, value in _figures(report))
    if report.baseline:
        yield from _changes(report.baseline)
    if report.passed:
        yield text(f"\nPassed: the pass rate is at least {report.min_pass:.4g}.", "bold green")
    elif report.pass_rate < report.min_pass:
        yield text(f"\nFailed: the pass rate is under {report.min_pass:.4g}.", "bold red")
    else:
        yield text("\nFailed: it is worse than the baseline by more than chance.", "bold red")


def _failure(case: Outcome, db: str) -> Iterator[Text]:
    trial = next(trial for trial in case.trials if trial.failures)
    times = f"  (passed {case.passes} of {case.repeats})" if case.repeats > 1 else ""
    yield Text.assemble(("✗ ", "red"), (line(case.name), "bold"), times)
    for failure in trial.failures:
        yield Text.assemble((f"  {_spaced(failure.kind)}: ", "red"), line(failure.why))
    yield text(f"  {line(trial.path)}", "dim")
    yield hint(f"runs show {trial.runs[-1]} --db {shlex.quote(db)}")
    yield Text()


def _figures(report: Report) -> Iterator[tuple[str, str]]:
    trials, repeats = [trial for case in report.cases for trial in case.trials], report.cases[0].repeats
    passes, (low, high) = sum(case.passes for case in report.cases), report.interval
    yield (
        "Pass rate",
        f"{report.pass_rate:.1%}, {passes:,} of {len(trials):,} (95% interval {low:.0%} to {high:.0%})",
    )
    if repeats > 1:
        yield f"pass^{repeats}", f"{report.pass_all:.1%} of cases passed every time"
    if kinds := Counter(kind for trial in trials for kind in {failure.kind: 1 for failure in trial.failures}):
        yield "Failures", ", ".join(f"{_spaced(kind)} {times:,}" for kind, times in kinds.most_common())
    if report.right_tool_rate is not None:
        yield "Right tools", f"{report.right_tool_rate:.1%} of the expected calls were made"
    yield "Escalated", f"{report.escalation_rate:.1%} went to a person"
    each = report.model_calls / len(trials)
    yield "Model calls", f"{report.model_calls:,} ({each:.1f} a case), {dollars(report.cost_usd)}"
    if report.judge_calls:
        yield "Judge calls", f"{report.judge_calls:,}, {dollars(report.judge_cost_usd)}"


def _changes(found: Comparison) -> Iterator[Text]:
    verdict = "within chance" if found.verdict == "same" else f"{found.verdict} by more than chance"
    counts = f"{len(found.worse)} worse, {len(found.better)} better"
    others = ""
    if found.added or found.removed:
        others = f" Not compared: {len(found.added)} new, {len(found.removed)} gone."
    yield text(f"\nAgainst the baseline: {counts}; {verdict} (p = {found.p_value:.2g}).{others}")
    for word, style, changes in (("worse ", "red", found.worse), ("better", "green", found.better)):
        for change in changes[:MOST_SHOWN]:
            yield Text.assemble(
                (f"  {word} ", style), f"{change.before:>4.0%} → {change.now:<4.0%} ", line(change.name)
            )


def _spaced(kind: str) -> str:
    return kind.replace("_", " ")
