"""The examples that `headwaiter demo` runs and `headwaiter init` copies: each folder that has a `tour.py`."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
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
    ignores: Sequence[str] = ()
    """Environment variables that would lead the demo out of its temporary folder."""
    command: Sequence[str] = ()
    """For an example with no team: the arguments of `headwaiter`, run in a copy of its folder."""


def names() -> list[str]:
    return sorted(path.parent.name for path in FOLDER.glob("*/tour.py"))


def tour_of(name: str) -> Tour:
    if name not in names():
        raise BadInput(f'There is no example "{name}". Choose one of: {", ".join(names())}.')
    tour: Tour = import_module(f"headwaiter.examples.{name}.tour").tour
    return tour


def copy(name: str, folder: Path) -> None:
    """Nothing is copied if any file would be overwritten."""
    files = {folder / path: content for path, content in _files(name)}
    try:
        if taken := [path for path in files if path.exists()]:
            raise BadInput(f"{taken[0]} already exists, so nothing was copied. Name another folder.")
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise BadInput(f"{folder} cannot be written: {error.strerror}. Name another folder.") from None


def _files(name: str) -> Iterator[tuple[Path, bytes]]:
    """In the copy, the example's modules are neighbours of a script, and no longer part of a package."""
    home, package = FOLDER / name, f"headwaiter.examples.{name}.".encode()
    for path in sorted(home.rglob("*")):
        inside = path.relative_to(home)
        hidden = inside.parts[0].startswith((".", "__"))
        if path.is_file() and not hidden and path.name != "tour.py":
            yield inside, path.read_bytes().replace(package, b"")
