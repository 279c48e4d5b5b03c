"""`inbox`: see and decide what waits for a person."""

from collections.abc import Callable, Iterator
from typing import Any

import click
import orjson
from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from headwaiter.cli.keyboard import reviewer_name
from headwaiter.cli.options import db_option, json_option, option, tenant_option
from headwaiter.cli.picture import card, how_to_decide
from headwaiter.cli.screen import hint, line, result, text, when
from headwaiter.cli.stored import with_records
from headwaiter.errors import BadInput
from headwaiter.protocol.inbox import Action, Approver, Item, Kind
from headwaiter.protocol.views import Run
from headwaiter.runtime.records import Records
from headwaiter.storage.runs import Scope

item_argument = click.argument("item_id", metavar="ID")


@click.group()
def inbox() -> None:
    """See and decide what waits for a person.

    It needs no team. A decision is stored, and a running server or the next `resume` acts on it.

    \b
    Example:
      headwaiter inbox list
    """


@inbox.command("list")
@option("--kind", type=click.Choice([kind.value for kind in Kind]), metavar="KIND", help="Only this kind.")
@tenant_option
@option("--confirmations", is_flag=True, help="What users, not reviewers, have yet to confirm.")
@db_option
@json_option
def list_items(
    kind: str | None, tenant: str | None, confirmations: bool, db: str | None, as_json: bool
) -> None:
    """List the open items: the most urgent first, then the oldest.

    \b
    Example:
      headwaiter inbox list --kind approval
    """
    approver: Approver = "user" if confirmations else "reviewer"
    items = with_records(db, lambda records: records.inbox(kind=kind, approver=approver, scope=Scope(tenant)))
    result(as_json, list(items), _listed(items) if items else [f"Nothing waits for a {approver}."])


def _listed(items: list[Item]) -> Iterator[RenderableType]:
    for item in items:
        yield Text.assemble((item.id, "bold"), (f"  {item.kind}  ", "yellow"), (when(item.opened_at), "dim"))
        yield Padding.indent(Text(line(item.summary)), 2)


@inbox.command("show")
@item_argument
@db_option
@json_option
def show_item(item_id: str, db: str | None, as_json: bool) -> None:
    """Show an item in full, with the goal that led to it.

    \b
    Example:
      headwaiter inbox show item_0655f3
    """

    async def read(records: Records) -> tuple[Item, Run]:
        item = await records.item(item_id)
        return item, await records.get(item.run_id)

    item, run = with_records(db, read)
    asked = text(f"{run.user or 'A user'} asked {run.team}, {when(run.started_at)}:", "dim")
    ways_on = how_to_decide(item), hint(f"runs show {run.id}")
    result(as_json, item, [asked, text(run.goal), card(item), *ways_on])


def _decision(action: Action, about: str, example: str, *parameters: Callable[..., Any]) -> None:
    def decide(item_id: str, by: str | None, db: str | None, as_json: bool, **given: Any) -> None:
        by = by or reviewer_name()
        run = with_records(db, lambda records: records.resolve(item_id, action, by=by, **given))
        stored = f"Stored: {action}. A running server acts on it now. Otherwise:"
        result(as_json, run, [stored, hint("resume TEAM")])

    by_option = option("--by", metavar="NAME", help="Who decided.  [default: your login name]")
    for parameter in reversed([item_argument, *parameters, by_option, db_option, json_option]):
        decide = parameter(decide)
    example = f"headwaiter inbox {action} item_0655f3 {example}".strip()
    inbox.command(action.value, help=f"{about}\n\n\b\nExample:\n  {example}")(decide)


def _json(context: click.Context, parameter: click.Parameter, value: str | None) -> Any:
    try:
        return None if value is None else orjson.loads(value)
    except orjson.JSONDecodeError as error:
        raise BadInput(f"--arguments is not JSON ({error}). Give all of them as one object.") from None


_decision(
    Action.APPROVE,
    "Let a call run, or let an answer stand.",
    """--arguments '{"order_id": "#W2378156", "amount": 20}'""",
    option("--arguments", metavar="JSON", callback=_json, help="Run the call with these instead."),
)
_decision(
    Action.REJECT,
    "Refuse a call or an answer. TEXT tells the specialist why.",
    '"It was refunded last week."',
    click.argument("text", required=False),
)
_decision(
    Action.ANSWER,
    "Give the result yourself, or say that a write in doubt did happen.",
    '"It ships on Monday."',
    click.argument("text"),
)
_decision(Action.REASSIGN, "Give the task to another specialist.", "billing", click.argument("owner"))
_decision(Action.RETRY, "Try again with fresh limits, or say that a write in doubt did not happen.", "")
_decision(Action.CANCEL, "Cancel the item's run.", "")
