"""The examples that `headwaiter demo` runs and `headwaiter init` copies: each folder that has a `tour.py`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from importlib import import_module
from pathlib import Path

from headwaiter.errors import BadInput

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Scene:
    """One goal. The scenes of a tour share a thread, so "yes" in one confirms what the last one asked."""

    goal: str
    title: str = ""
    """What to watch for. A scene without one continues the last."""
    _: KW_ONLY
    add: str | None = None
    """Sent once the first task has finished, while the run is under way."""
    approve: bool = False
    """The demo plays a reviewer who approves each call."""
    answer: str | None = None
    """The demo plays a reviewer who answers this."""


@dataclass(frozen=True)
class Tour:
    about: str
    scenes: Sequence[Scene] = ()
    """Played to `team` in the example's `team.py`."""
    _: KW_ONLY
    needs_model: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables to set for the demo. `{scratch}` is a folder that is deleted after it."""
    command: Sequence[str] = ()
    """For an example with no team: the arguments of `headwaiter`, run in a copy of its folder."""


def names() -> list[str]:
    return sorted(path.parent.name for path in FOLDER.glob("*/tour.py"))


def tour_of(name: str) -> Tour:
    if name not in names():
        raise BadInput(f'There is no example "{name}". Choose one of: {", ".join(names())}.')
    tour: Tour = import_module(f"headwaiter.examples.{name}.tour").tour
    return tour
