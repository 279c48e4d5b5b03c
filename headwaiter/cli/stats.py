"""`headwaiter runs stats`: the health figures, by version of the team."""

from typing import TYPE_CHECKING

import click
from rich.text import Text

from headwaiter.cli.options import db_option, json_option
from headwaiter.cli.screen import console, print_json, table, text

if TYPE_CHECKING:
    from headwaiter.runtime.health import Health, Threshold, Version


@click.command("stats")
@click.option("--days", type=float, default=7, show_default=True, help="How far back to look.")
@click.option("--team", metavar="NAME", help="Only this team's runs.")
@click.option("--tenant", metavar="NAME", help="Only this tenant's runs.")
@db_option
@json_option
def command(days: float, team: str | None, tenant: str | None, db: str | None, as_json: bool) -> None:
    """Show how each version of a team is doing, against thresholds.

    \b
    Example:
      headwaiter runs stats --days 30
    """
    from headwaiter.cli.stored import with_records
    from headwaiter.runtime.health import measure
    from headwaiter.storage.runs import Scope, storable

    scope = Scope(tenant=tenant and storable(tenant), team=team and storable(team))
    health = with_records(db, lambda records: measure(records.database, scope, days))
    if as_json:
        print_json(health)
    elif not health.versions:
        click.echo(f"No run of the last {days:g} days has ended or waits. Look further back with --days.")
    else:
        for version in health.versions:
            _show(version, health)


def _show(version: "Version", health: "Health") -> None:
    screen = console()
    runs = f"{version.runs:,} run{'s' * (version.runs != 1)}"
    latest = f"{version.last_run_at.astimezone():%Y-%m-%d %H:%M}"
    screen.print(
        text(version.team, "bold") + text(f"  version {version.version}, {runs}, the last at {latest}")
    )
    screen.print(table(["Figure", "Value", "Target", ""], [_row(version, t) for t in health.thresholds]))
    if version.unpriced_runs:
        screen.print(
            f"Runs left out of the cost, as a price is unknown: {version.unpriced_runs:,}.", style="dim"
        )
    if version.runs < health.least_runs:
        screen.print(f"Fewer than {health.least_runs} runs say little.", style="dim")
    screen.print()


def _row(version: "Version", threshold: "Threshold") -> list[object]:
    value = version.figures[threshold.name]
    if value is None:
        return [threshold.label, "-", threshold.target, Text("no data", "dim")]
    crossed = threshold.name in version.crossed
    verdict = Text(f"too {'low' if threshold.good == 'above' else 'high'}", "bold red")
    return [
        threshold.label,
        threshold.spell(value),
        threshold.target,
        verdict if crossed else Text("ok", "green"),
    ]
