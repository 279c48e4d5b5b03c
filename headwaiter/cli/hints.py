"""Commands to go on with, printed under a result."""

import shlex

import click
from rich.text import Text

from headwaiter.cli.screen import plain
from headwaiter.protocol.inbox import Action, Item


def how_to_decide(item: Item) -> Text:
    action = item.actions[0]
    more = {Action.ANSWER: " TEXT", Action.REASSIGN: " OWNER"}.get(action, "")
    return hint(f"inbox {action} {item.id}{more}", f"or {', '.join(item.actions[1:])}")


def hint(command: str, comment: str = "") -> Text:
    """A command to go on with, on the same database unless that would print a password."""
    context = click.get_current_context(silent=True)
    db = context.params.get("db") if context else None
    same = f" --db {'URL' if '://' in db else shlex.quote(db)}" if db else ""
    whole_line = plain(f"headwaiter {command}{same}{f'  # {comment}' if comment else ''}")
    return Text(whole_line, "dim", no_wrap=True, overflow="ignore")
