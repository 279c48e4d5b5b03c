import asyncio
import re

import click
import orjson
from rich.text import Text

from headwaiter.cli.account import account
from headwaiter.cli.groups import LazyGroup
from headwaiter.cli.hints import how_to_decide
from headwaiter.cli.options import db_option, json_option
from headwaiter.cli.picture import STYLES, count, picture, totals, when
from headwaiter.cli.screen import console, line, print_json, put, table, text
from headwaiter.cli.stored import with_records
from headwaiter.errors import BadInput
from headwaiter.protocol.codec import to_json
from headwaiter.protocol.events import Event
from headwaiter.protocol.fold import fold
from headwaiter.protocol.markers import clip
from headwaiter.protocol.state import RunStatus
from headwaiter.protocol.views import Run
from headwaiter.runtime import requests
from headwaiter.runtime.records import Records
from headwaiter.storage.runs import Scope

ELSEWHERE = {
    "stats": "Sum up many runs: outcomes, cost and time.",
    "replay": "Step through a run again, calling nothing.",
    "fork": "Start a new run from a point in an old one.",
    "case": "Turn a run into a test case for `eval`.",
}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "": 86400}

run_argument = click.argument("run_id", metavar="ID")


@click.group("runs", cls=LazyGroup, modules=ELSEWHERE)
def command() -> None:
    """Look into, replay and delete runs.

    \b
    Example:
      headwaiter runs list --status waiting
    """


@command.command("list")
@click.option("--status", type=click.Choice([status.value for status in RunStatus]))
@click.option("--thread", metavar="NAME")
@click.option("--user", metavar="NAME")
@click.option("--tenant", metavar="NAME")
@click.option("--search", metavar="WORDS", help="Only those whose goal has these words.")
@click.option("--limit", type=click.IntRange(1, 10**6), metavar="N", default=50, show_default=True)
@click.option("--after", metavar="ID", help="Go on from this run of an earlier list.")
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
    screen = console()
    if as_json:
        print_json(list(runs))
    elif runs:
        room = max(10, screen.width - 56)
        rows = [
            (run.id, Text(run.status, STYLES.get(run.status, "")), when(run.started_at), clip(run.goal, room))
            for run in runs
        ]
        screen.print(table(["run", "status", "started", "goal"], rows))
    else:
        screen.print("There are no such runs.")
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
    if as_json:
        return print_json(with_records(db, lambda records: records.get(run_id)))

    async def read(records: Records) -> tuple[Run, list[Event]]:
        return await records.get(run_id), await records.history(run_id)

    run, events = with_records(db, read)
    state = fold(events)
    state.status = run.status  # A decision may be stored that no process has acted on yet.
    facts = {"team": run.team, "user": run.user, "thread": run.thread, "version": run.version}
    about = [when(run.started_at), *(f"{name} {value}" for name, value in facts.items() if value)]
    put(text(run.goal, "bold"), text(" · ".join(about), "dim"), "", picture(state), totals(state))
    if said := run.error or run.answer:
        put(text(f"\n{said}", "red" if run.error else ""))
    put(*map(how_to_decide, run.inbox))
    rows = [
        (event.seq, f"{(event.at - run.started_at).total_seconds():.1f} s", words)
        for event, words in account(events)
    ]
    if rows:
        put("", table(["event", "after", "decision"], rows))
    return None


@command.command("events")
@run_argument
@click.option(
    "--after", type=click.IntRange(0, 2**31 - 2), metavar="SEQ", default=0, help="Only later events."
)
@click.option("--follow", is_flag=True, help="Go on until the run ends. With --json, an event a line.")
@db_option
@json_option
def list_events(run_id: str, after: int, follow: bool, db: str | None, as_json: bool) -> None:
    """List a run's events. --json gives them in full.

    \b
    Example:
      headwaiter runs events run_0655f3 --follow
    """
    screen = console()

    def print_event(event: Event) -> None:
        if as_json:
            click.echo(orjson.dumps(event))
        else:
            screen.print(_event_line(event), no_wrap=True, overflow="ellipsis")

    async def keep_up(records: Records) -> None:
        async for update in records.events(run_id, after, through_waits=True):
            if isinstance(update, Event):
                await asyncio.to_thread(print_event, update)

    if follow:
        return with_records(db, keep_up)
    events = with_records(db, lambda records: records.history(run_id, after))
    if as_json:
        return print_json(events)
    for event in events:
        print_event(event)
    return None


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
    return Text.assemble((start, "dim"), (f"{event.type:<15} ", "cyan"), line(words))


_UNTOLD = ("run_id", "seq", "at", "type", "id", "message_id", "call_id", "context_ref", "deadline", "owner")


@command.command("prune")
@click.option(
    "--older-than", metavar="AGE", default="30d", show_default=True, help="Such as 90d, 12h or 30m."
)
@click.option("--tenant", metavar="NAME", help="Only this tenant's.")
@db_option
@json_option
def prune(older_than: str, tenant: str | None, db: str | None, as_json: bool) -> None:
    """Delete old runs that have ended and have no open item.

    \b
    Example:
      headwaiter runs prune --older-than 90d
    """
    if not (age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd]?)", older_than)):
        raise BadInput(f'"{older_than}" is not an age. Write it as 90d, 12h, 30m or 0s.')
    seconds, scope = float(age[1]) * _SECONDS[age[2]], Scope(requests.name("tenant", tenant))
    _deleted(with_records(db, lambda records: records.prune(seconds, scope=scope)), as_json)


@command.command("erase")
@click.option("--user", metavar="NAME", required=True)
@click.option("--tenant", metavar="NAME", default="default", show_default=True)
@db_option
@json_option
def erase(user: str, tenant: str, db: str | None, as_json: bool) -> None:
    """Delete all of one user's runs, threads and memories, for good.

    \b
    Example:
      headwaiter runs erase --user ann
    """
    _deleted(with_records(db, lambda records: records.erase(user, tenant)), as_json)


def _deleted(runs: int, as_json: bool) -> None:
    if as_json:
        print_json({"deleted": runs})
    else:
        click.echo(f"Deleted {count(runs, 'run')}.")
