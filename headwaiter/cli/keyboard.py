"""Reads what a person types, while the event loop goes on with its runs."""

import getpass
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from typing import BinaryIO

import click

from headwaiter.cli.interrupts import afterwards
from headwaiter.errors import BadInput
from headwaiter.protocol.inbox import Action, Item
from headwaiter.runtime.records import Records
from headwaiter.specialists.invoke import invoke

_FOR_EVER = 1e8
_WORDS = {Action.REJECT: "Why (optional)? ", Action.ANSWER: "Your answer: "}


def is_attended() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


async def typed(prompt: str) -> str | None:
    """None at the end of the input."""
    with _terminal_restored():
        answer: str | None = await invoke(_read, _FOR_EVER, prompt)
    return answer


def _read(prompt: str) -> str | None:
    if not is_attended():
        return raw.decode(errors="replace").strip() if (raw := _pipe().readline()) else None
    with suppress(ImportError):
        import readline  # noqa: F401 - it gives `input` editing and a history
    try:
        return input(prompt).strip()
    except EOFError:
        click.echo()
        return None


@cache
def _pipe() -> BinaryIO:
    """Not `sys.stdin`: Python flushes that at exit, and aborts if a thread still waits inside it."""
    return open(sys.stdin.fileno(), "rb", closefd=False)


def _terminal_restored() -> AbstractContextManager[None]:
    """Ctrl-C leaves the reading thread behind, with the terminal's echo turned off."""
    if sys.platform == "win32" or not is_attended():
        return nullcontext()
    import termios

    settings = termios.tcgetattr(sys.stdin)
    return afterwards(lambda: termios.tcsetattr(sys.stdin, termios.TCSANOW, settings))


def reviewer_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return "reviewer"


async def decide(records: Records, item: Item) -> bool:
    """Ask until there is a decision that the item takes. False if the person leaves it for later."""
    while said := await typed(f"{', '.join(item.actions)}, or Enter to leave it: "):
        fitting = [action for action in item.actions if action.startswith(said.lower())]
        meant = {"y": Action.APPROVE, "yes": Action.APPROVE, "n": Action.REJECT, "no": Action.REJECT}
        action = fitting[0] if len(fitting) == 1 else meant.get(said.lower())
        if action not in item.actions:
            continue
        assert action
        words = await typed(_WORDS[action]) if action in _WORDS else None
        owner = await typed("New owner: ") if action is Action.REASSIGN else None
        try:
            await records.resolve(item.id, action, text=words, owner=owner, by=reviewer_name())
        except BadInput as error:
            click.echo(error)
        else:
            return True
    return False
