import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click
from rich.text import Text

from headwaiter.cli.account import account
from headwaiter.cli.groups import Exit
from headwaiter.cli.options import db_option, json_option
from headwaiter.cli.screen import aside, line, plain, print_json, put, text
from headwaiter.cli.stored import with_records
from headwaiter.cli.teams import load_team, starting
from headwaiter.protocol.markers import clip
from headwaiter.runtime.blocking import run_to_end

if TYPE_CHECKING:
    from headwaiter.evals.replay import Replay
    from headwaiter.evals.transcript import Exchange

BRIEFLY = 600


@click.command("replay")
@click.argument("run_id", metavar="ID")
@click.option("--team", "team_name", metavar="TEAM", help="Run this team's code on the recorded replies.")
@click.option("--full", is_flag=True, help="Cut nothing short. With --team, show the system prompts too.")
@db_option
@json_option
def command(run_id: str, team_name: str | None, full: bool, db: str | None, as_json: bool) -> None:
    """Step through a stored run: what each model saw and said. No model or tool is called.

    With --team it also shows where today's code departs from the run, and then exits 1.

    \b
    Example:
      headwaiter runs replay run_0655f3 --team team.py
    """
    from headwaiter.evals.replay import replay
    from headwaiter.evals.transcript import transcript

    past = with_records(db, lambda records: records.past(run_id))
    exchanges, played = list(transcript(past)), None
    with aside(as_json):
        if team_name:
            team = load_team(team_name)
            with starting(team):
                played = run_to_end(replay(past, team))
        if as_json:
            print_json({"run_id": run_id, "version": past.state.version, "steps": exchanges, "today": played})
        else:
            systems = dict(played.systems) if played and full else {}
            steps = [(each.seq, Text("\n").join(_step(each, systems, full))) for each in exchanges]
            steps += [(event.seq, _heading(event.seq, words, "")) for event, words in account(past.events)]
            put(
                text(past.state.started.goal, "bold"),
                *(step for _, step in sorted(steps, key=lambda s: s[0])),
            )
            if end := past.state.finished:
                put(_heading(end.seq, f"It ended {end.status}: {end.answer or end.error or ''}", "bold"))
            if played:
                put(*_verdict(played, past.state.version))
    sys.exit(Exit.FAILED if played and played.departure else Exit.DONE)


def _heading(seq: int, words: str, style: str) -> Text:
    return Text.assemble((f"\n{seq:>3} ", "dim"), (line(words), style))


def _step(exchange: "Exchange", systems: dict[str, str], full: bool) -> Iterator[Text]:
    def quoted(label: str, words: str, style: str) -> Text:
        shown = plain(words if full else clip(words, BRIEFLY)).replace("\n", "\n         ")
        return Text.assemble((f"    {label:<5}", "cyan"), (shown, style))

    yield _heading(exchange.seq, f"{exchange.who} ({exchange.model or 'no language model'})", "bold")
    if system := systems.pop(exchange.who, None):
        yield quoted("told", system, "dim")
    for words in exchange.saw:
        yield quoted("saw", words if full else re.sub(r"</?data\b.*>\n?", "", words).strip(), "dim")
    if exchange.said.text:
        yield quoted("said", exchange.said.text, "")
    for call in exchange.said.calls:
        yield quoted("said", f"{call.name}({call.arguments})", "")


def _verdict(played: "Replay", version: str) -> Iterator[Text]:
    if found := played.departure:
        yield text(f"\nToday's team departs at event {found.seq}, in {found.who}.", "bold red")
        yield text(f"  then: {line(clip(found.then, BRIEFLY))}\n  now:  {line(clip(found.now, BRIEFLY))}")
    elif until := played.until:
        yield text(
            f"\nToday's team does the same up to event {until.seq}, where {until.what}. "
            "A replay cannot act that out, so the rest is not compared.",
            "bold yellow",
        )
    else:
        yield text("\nOn the same replies, today's team does the same.", "bold green")
    if played.version != version:
        yield text(
            "Its prompts, tools or models have changed, so it might get other replies: `runs fork` asks.",
            "dim",
        )
