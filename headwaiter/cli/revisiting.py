"""`runs replay`, `runs fork` and `runs case`: new uses for a stored run."""

import re
import sys
from collections.abc import Iterator

import click
from rich.text import Text

from headwaiter.cli.account import account
from headwaiter.cli.attending import at_work, report, show
from headwaiter.cli.interrupts import run_command
from headwaiter.cli.options import Exit, db_option, json_option, option, run_argument
from headwaiter.cli.screen import hint, line, plain, print_json, result, text
from headwaiter.cli.stored import with_records
from headwaiter.cli.teams import load_team, starting
from headwaiter.evals.harvest import as_yaml, case_from
from headwaiter.evals.replay import Replay, replay
from headwaiter.evals.transcript import Exchange, transcript
from headwaiter.protocol.markers import clip
from headwaiter.protocol.views import Run
from headwaiter.runtime.forks import Past
from headwaiter.runtime.records import Records
from headwaiter.specialists.references import spell

BRIEFLY = 600


@click.command("replay")
@run_argument
@option("--team", "team_name", metavar="TEAM", help="Run this team's code on the recorded replies.")
@option("--full", is_flag=True, help="Cut nothing short. With --team, show the system prompts too.")
@db_option
@json_option
def replay_run(run_id: str, team_name: str | None, full: bool, db: str | None, as_json: bool) -> None:
    """Step through a stored run: what each model saw and said. No model or tool is called.

    With --team it also shows where today's code departs from the run, and then exits 1.

    \b
    Example:
      headwaiter runs replay run_0655f3 --team team.py
    """
    past = with_records(db, lambda records: records.past(run_id))
    exchanges, played = list(transcript(past)), None
    if team_name:
        team = load_team(team_name)
        with starting(team.name):
            played = run_command(replay(past, team))
    found = {"run_id": run_id, "version": past.state.version, "steps": exchanges, "today": played}
    result(as_json, found, _steps(past, exchanges, played, full))
    sys.exit(Exit.FAILED if played and played.departure else Exit.DONE)


def _steps(past: Past, exchanges: list[Exchange], played: Replay | None, full: bool) -> Iterator[Text]:
    systems = dict(played.systems) if played and full else {}
    steps = [(each.seq, Text("\n").join(_step(each, systems, full))) for each in exchanges]
    steps += [(event.seq, _heading(event.seq, words, "")) for event, words in account(past.events)]
    if end := past.state.finished:
        ending = f"It ended {end.status}: {end.answer or end.error or ''}"
        steps.append((end.seq, _heading(end.seq, ending, "bold")))
    yield text(past.state.started.goal, "bold")
    yield from (step for _, step in sorted(steps, key=lambda numbered: numbered[0]))
    if played:
        yield from _verdict(played, past.state.version)


def _heading(seq: int, words: str, style: str) -> Text:
    return Text.assemble((f"\n{seq:>3} ", "dim"), (line(words), style))


def _step(exchange: Exchange, systems: dict[str, str], full: bool) -> Iterator[Text]:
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


def _verdict(played: Replay, version: str) -> Iterator[Text]:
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


@click.command()
@run_argument
@option("--at", type=int, metavar="SEQ", required=True, help="The last event to keep.")
@option("--team", "team_name", metavar="TEAM", help="Run it here, not on a server or the next `resume`.")
@db_option
@json_option
def fork(run_id: str, at: int, team_name: str | None, db: str | None, as_json: bool) -> None:
    """Go on from an earlier event of a run, as a new run under today's team.

    A fork is real: it calls models and tools. A write that its parent has made needs approval to be made
    again. `runs replay` and `runs events` show the numbers for --at.

    \b
    Example:
      headwaiter runs fork run_0655f3 --at 7 --team team.py
    """
    if team_name is None:
        run = with_records(db, lambda records: _fork(records, run_id, at))
        result(as_json, run, [hint("resume TEAM", "unless a server is running")])
        return
    team = load_team(team_name)

    async def carry_on() -> Exit:
        async with at_work(team, db) as runtime:
            return await report(runtime, (await _fork(runtime, run_id, at)).id, as_json)

    sys.exit(run_command(carry_on()))


async def _fork(records: Records, run_id: str, at: int) -> Run:
    run = await records.fork(run_id, at)
    forked = (await records.state(run.id)).forked
    await show(f"Forked as {run.id}.")
    if forked and forked.writes:
        made = (
            f"  {spell(write['tool'], write['arguments'])}: {write['outcome']}" for write in forked.writes
        )
        warning = "Its parent has already made these writes. To repeat one needs approval."
        await show(text("\n".join([warning, *made]), "yellow"))
    return run


@click.command("case")
@run_argument
@db_option
@json_option
def print_case(run_id: str, db: str | None, as_json: bool) -> None:
    """Print a run as a case for `eval`, to append to a YAML file of cases.

    A run that went well expects the same owners and tools again. One that got a thumbs-down or a
    correction expects something better. The case holds the user's words and context: read it before you
    share it.

    \b
    Example:
      headwaiter runs case run_0655f3 >> cases.yaml
    """
    case = case_from(with_records(db, lambda records: records.past(run_id)))
    if as_json:
        print_json(case)
    else:
        # The file that it is appended to may not end in a line break.
        click.echo(f"\n{as_yaml(case)}".encode(), nl=False)
