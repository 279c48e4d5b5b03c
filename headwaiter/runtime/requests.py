"""Checks what callers send, before anything is stored."""

import re
import secrets
from collections.abc import Sequence
from typing import Any

import orjson

from headwaiter.errors import BadInput
from headwaiter.journal.journal import now
from headwaiter.protocol.events import InboxResolved
from headwaiter.protocol.inbox import Action, Item
from headwaiter.schemas import Validator
from headwaiter.storage.ids import digest
from headwaiter.storage.runs import Key

LONGEST_TEXT = 200_000
LONGEST_NAME = 256
MOST_MESSAGES = 100
LONGEST_SEARCH = 2_000
LARGEST_JSON = 200_000
LARGEST_NUMBER = 2**53
PRIORITIES = range(-9, 10)

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_YES = (
    "yes|y|yeah|yep|yup|sure|ok|okay|confirm|confirmed|i confirm|approve|approved|correct|go ahead|proceed|"
    "do it|oui|ja|sí|si|sim|да|是的?|好的?|对|确认|可以|はい"
)
_PLAIN_YES = re.compile(
    rf"(?:please\W+)?(?:{_YES})(?:[\s,.!，。！]+(?:{_YES}|please|please do|thanks|thank you))*[\s.!。！]*"
)


def text(what: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise BadInput(f"The {what} is empty. Give it as text.")
    short(what, value, LONGEST_TEXT)
    try:
        value.encode()
    except UnicodeEncodeError:
        raise BadInput(f"The {what} is not valid Unicode. Send it as UTF-8.") from None
    return value


def short(what: str, value: str | None, longest: int = LONGEST_NAME) -> None:
    if value and len(value) > longest:
        raise BadInput(f"The {what} has {len(value):,} characters; the limit is {longest:,}. Shorten it.")


def messages(texts: Sequence[str]) -> None:
    """All that were sent to one run. Each of its prompts and open items carries them."""
    if len(texts) > MOST_MESSAGES or sum(map(len, texts)) > LONGEST_TEXT:
        raise BadInput(
            f"A run takes up to {MOST_MESSAGES} messages, of {LONGEST_TEXT:,} characters in all. "
            "Send this as a new goal."
        )


def number(what: str, value: int, least: int) -> None:
    if not (isinstance(value, int) and least <= value <= LARGEST_NUMBER):
        raise BadInput(f"`{what}` must be a whole number from {least} to {LARGEST_NUMBER:,}.")


def name(what: str, value: str | None) -> str | None:
    if value is not None and not (
        isinstance(value, str) and 0 < len(value) <= LONGEST_NAME and value.isprintable()
    ):
        raise BadInput(f"The {what} must be a string of 1 to {LONGEST_NAME} printable characters.")
    return value


def key(given: str | None, owner: Sequence[object], request: Sequence[object]) -> Key | None:
    """The same key is another key for another `owner`."""
    return Key(digest(*owner, given), digest(*request)) if name("idempotency key", given) else None


def json_object(what: str, value: object) -> dict[str, Any]:
    try:
        body = orjson.dumps([[[[value]]]])[4:-4]  # It will be nested inside events.
    except TypeError as error:
        raise BadInput(
            f"The {what} cannot be stored as JSON ({error}). Use plain values, nested at most 250 deep."
        ) from None
    if not isinstance(value, dict) or len(body) > LARGEST_JSON:
        raise BadInput(f"The {what} must be a JSON object of at most {LARGEST_JSON:,} bytes.")
    return dict(orjson.loads(body))


def priority(value: int) -> int:
    if value not in PRIORITIES:
        raise BadInput(f"The priority must be a whole number from {PRIORITIES[0]} to {PRIORITIES[-1]}.")
    return int(value)


def trace(traceparent: str | None) -> tuple[str, str | None]:
    """The trace id, and the caller's `traceparent`. A bad one is ignored, as its standard says."""
    if match := _TRACEPARENT.fullmatch(traceparent or ""):
        return match[1], traceparent
    return secrets.token_hex(16), None


def confirmation(item_id: str, words: str, by: str | None) -> InboxResolved:
    """A plain yes approves. Anything else rejects, in the user's words."""
    yes = len(words) < 80 and _PLAIN_YES.fullmatch(words.strip().casefold())
    action, reason = (Action.APPROVE, None) if yes else (Action.REJECT, words)
    return InboxResolved(item_id=item_id, action=action, text=reason, by=by or "user", decided_at=now())


def decision(
    item: Item, action: str, by: str, words: str | None, arguments: dict[str, Any] | None, owner: str | None
) -> InboxResolved:
    short("name in `by`", by)
    if action not in item.actions:
        raise BadInput(f'This {item.kind} item takes {", ".join(item.actions)}; not "{action}".')
    if action == Action.ANSWER or words:
        words = text("answer" if action == Action.ANSWER else "text", words)
    if action == Action.REASSIGN and owner not in item.details["owners"]:
        raise BadInput(f"Name the new owner, one of: {', '.join(item.details['owners'])}.")
    if arguments is not None:
        editable = (
            item.approver == "reviewer" and "schema" in item.details and not item.details.get("then_ask_user")
        )
        if action != Action.APPROVE or not editable:
            raise BadInput("Only a reviewer who approves a call can edit its arguments.")
        arguments = json_object("arguments", arguments)
        if problem := Validator(item.details["schema"]).problem(arguments):
            raise BadInput(f"These arguments do not fit {item.details['tool']}: {problem}")
    return InboxResolved(
        item_id=item.id,
        action=Action(action),
        by=by,
        decided_at=now(),
        text=words or None,
        arguments=arguments,
        owner=owner if action == Action.REASSIGN else None,
    )
