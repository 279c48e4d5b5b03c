"""The ways in which a team's author steers the supervisor."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field

from headwaiter.errors import BadInput
from headwaiter.models import Model


@dataclass
class Rule:
    """A goal in which `pattern` is found, in any letter case, gets this `reply` or goes to this `owner`."""

    pattern: str | re.Pattern[str]
    _: KW_ONLY
    reply: str | None = None
    owner: str | None = None
    compiled: re.Pattern[str] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if (self.reply is None) == (self.owner is None):
            raise BadInput(f"Rule({self.pattern!r}) needs either reply= or owner=.")
        try:
            pattern = self.pattern
            self.compiled = re.compile(pattern, re.IGNORECASE) if isinstance(pattern, str) else pattern
        except re.error as error:
            raise BadInput(f"Rule({self.pattern!r}) is not a regular expression: {error}.") from None


@dataclass
class Step:
    """One task of a fixed plan."""

    id: str
    owner: str
    after: Sequence[str] = ()
    instruction: str = ""


@dataclass
class Reviewer:
    """A separate model call that holds each answer, with its evidence, to these criteria."""

    criteria: str
    model: str | Model | None = None
