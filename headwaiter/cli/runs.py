"""`runs`: look into stored runs, and delete them."""

import asyncio
import re
from collections.abc import Iterator

import click
import orjson
from rich.console import RenderableType
from rich.text import Text

from headwaiter.cli.account import account
from headwaiter.cli.options import db_option, json_option, option, run_argument, tenant_option
from headwaiter.cli.picture import STYLES, whole
from headwaiter.cli.program import LazyGroup
from headwaiter.cli.screen import clipped, console, count, line, print_json, put, result, table, text, when
from headwaiter.cli.stored import with_records
from headwaiter.errors import BadInput
from headwaiter.protocol.codec import to_json
from headwaiter.protocol.events import Event
from headwaiter.protocol.fold import fold
from headwaiter.protocol.markers import clip
from headwaiter.protocol.state import RunStatus
from headwaiter.protocol.views import Run
from headwaiter.runtime import requests
from headwaiter.runtime.health import Health, Threshold, Version, measure
from headwaiter.runtime.records import Records
from headwaiter.storage.runs import Scope, storable

ELSEWHERE = {
    "replay": ("revisiting", "Step through a run again, calling nothing."),
    "fork": ("revisiting", "Start a new run from a point in an old one."),
    "case": ("revisiting", "Turn a run into a test case for `eval`."),
}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "": 86400}
_UNTOLD = ("run_id", "seq", "at", "type", "id", "message_id", "call_id", "context_ref", "deadline", "owner")


@click.group("runs", cls=LazyGroup, elsewhere=ELSEWHERE)
def command() -> None:
    """Look into, replay and delete runs.

    \b
    Example:
      headwaiter runs list --status waiting
    """


@command.command("list")
@option("--status", type=click.Choice([status.value for status in RunStatus]))
@option("--thread", metavar="NAME")
@option("--user", metavar="NAME")
@tenant_option
@option("--search", metavar="WORDS", help="Only those whose goal has these words.")
@option("--limit", type=click.IntRange(1, 10**6), metavar="N", default=50)
@option("--after", metavar="ID", help="Go on from this run of an earlier list.")
@db_option
@json_option
def list_runs(limit: int, db: str | None, as_json: bool, **only: str | None) -> None:
    """List runs, newest first.

    \b
    Example:
      headwaiter runs list --status waiting
    """
    scope = Scope(only.pop("tenant"), only.pop("user"))
    runs = with_records(db, lambda records: records.runs(limit=limit, scope=scope, **only))
    room = max(10, console().width - 56)
    rows = [
        (run.id, Text(run.status, STYLES.get(run.status, "")), when(run.started_at), clip(run.goal, room))
        for run in runs
    ]
    listed = table(["run", "status", "started", "goal"], rows) if runs else "There are no such runs."
    result(as_json, list(runs), [listed])
    if runs.next:
        click.echo(f"There are more: add --after {runs.next}", err=True)


@command.command("show")
@run_argument
@db_option
@json_option
def show_run(run_id: str, db: str | None, as_json: bool) -> None:
    """Show a run's tasks, calls, answer and decisions.

    \b
    Example:
      headwaiter runs show run_0655f3
    """

    async def read(records: Records) -> tuple[Run, list[Event]]:
        return await records.get(run_id), [] if as_json else await records.history(run_id)

    run, events = with_records(db, read)
    result(as_json, run, _story(run, events))


def _story(run: Run, events: list[Event]) -> Iterator[RenderableType]:
    state = fold(events)
    state.status = run.status  # A decision may be stored that no process has acted on yet.
    yield from whole(run, state)
    rows = [
        (event.seq, f"{(event.at - run.started_at).total_seconds():.1f} s", words)
        for event, words in account(events)
    ]
    if rows:
        yield from ("", table(["event", "after", "decision"], rows))


@command.command("events")
@run_argument
@option("--after", type=click.IntRange(0, 2**31 - 2), metavar="SEQ", default=0, help="Only later events.")
@option("--follow", is_flag=True, help="Go on until the run ends. With --json, an event a line.")
@db_option
@json_option
def list_events(run_id: str, after: int, follow: bool, db: str | None, as_json: bool) -> None:
    """List a run's events. --json gives them in full.

    \b
    Example:
      headwaiter runs events run_0655f3 --follow
    """

    async def keep_up(records: Records) -> None:
        async for update in records.events(run_id, after, through_waits=True):
            if isinstance(update, Event) and as_json:
                await asyncio.to_thread(print_json, update, one_line=True)
            elif isinstance(update, Event):
                await asyncio.to_thread(put, _event_line(update))

    if follow:
        with_records(db, keep_up)
    else:
        events = with_records(db, lambda records: records.history(run_id, after))
        result(as_json, events, map(_event_line, events))


def _event_line(event: Event) -> Text:
    fields = to_json(event)
    for inner in ("message", "item"):
        if inner in fields:
            fields = fields[inner] | {"type": None, inner: fields[inner].get("type")}
    told = {
        name: value
        for name, value in fields.items()
        if name not in _UNTOLD and value not in (None, [], {}, "")
    }
    words = " ".join(f"{name}={orjson.dumps(value).decode()[:400]}" for name, value in told.items())
    start = f"{event.seq:>4} {event.at.astimezone():%H:%M:%S} "
    return clipped(Text.assemble((start, "dim"), (f"{event.type:<15} ", "cyan"), line(words)))


@command.command()
@option("--days", type=float, default=7, help="How far back to look.")
@option("--team", metavar="NAME", help="Only this team's runs.")
@tenant_option
@db_option
@json_option
def stats(days: float, team: str | None, tenant: str | None, db: str | None, as_json: bool) -> None:
    """Show how each version of a team is doing, against thresholds.

    \b
    Example:
      headwaiter runs stats --days 30
    """
    scope = Scope(tenant=tenant and storable(tenant), team=team and storable(team))
    health = with_records(db, lambda records: measure(records.database, scope, days))
    none = f"No run of the last {days:g} days has ended or waits. Look further back with --days."
    result(
        as_json, health, [part for version in health.versions for part in _figures(version, health)] or [none]
    )


def _figures(version: Version, health: Health) -> Iterator[RenderableType]:
    about = (
        f"  version {version.version}, {count(version.runs, 'run')}, the last on {when(version.last_run_at)}"
    )
    yield text(version.team, "bold") + text(about)
    yield table(["Figure", "Value", "Target", ""], [_figure(version, each) for each in health.thresholds])
    if version.unpriced_runs:
        yield text(f"Runs left out of the cost, as a price is unknown: {version.unpriced_runs:,}.", "dim")
    if version.runs < health.least_runs:
        yield text(f"Fewer than {health.least_runs} runs say little.", "dim")
    yield ""


def _figure(version: Version, threshold: Threshold) -> list[object]:
    value = version.figures[threshold.name]
    if value is None:
        return [threshold.label, "-", threshold.target, Text("no data", "dim")]
    verdict = Text("ok", "green")
    if threshold.name in version.crossed:
        verdict = Text(f"too {'low' if threshold.good == 'above' else 'high'}", "bold red")
    return [threshold.label, threshold.spell(value), threshold.target, verdict]


@command.command("prune")
@option("--older-than", metavar="AGE", default="30d", help="Such as 90d, 12h or 30m.")
@tenant_option
@db_option
@json_option
def prune(older_than: str, tenant: str | None, db: str | None, as_json: bool) -> None:
    """Delete old runs that have ended and have no open item, and old jobs.

    \b
    Example:
      headwaiter runs prune --older-than 90d
    """
    if not (age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd]?)", older_than)):
        raise BadInput(f'"{older_than}" is not an age. Write it as 90d, 12h, 30m or 0s.')
    seconds, scope = float(age[1]) * _SECONDS[age[2]], Scope(requests.name("tenant", tenant))
    runs = with_records(db, lambda records: records.prune(seconds, scope=scope))
    result(as_json, {"deleted": runs}, [f"Deleted {count(runs, 'run')}."])


@command.command("erase")
@option("--user", metavar="NAME", required=True)
@option("--tenant", metavar="NAME", default="default")
@db_option
@json_option
def erase(user: str, tenant: str, db: str | None, as_json: bool) -> None:
    """Delete one user's runs, threads, memories and rows of jobs, for good.

    \b
    Example:
      headwaiter runs erase --user ann
    """
    runs = with_records(db, lambda records: records.erase(user, tenant))
    result(as_json, {"deleted": runs}, [text(f"Erased {user} from {count(runs, 'run')}.")])
