"""Finds a team as uvicorn finds an app: `support.py:team`, `support:team`, or `support.py`."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from headwaiter.errors import BadInput, HeadwaiterError
from headwaiter.team import Team

_OURS = Path(__file__).parents[1]


def load_team(name: str) -> Team:
    place, _, attribute = name.rpartition(":")
    if not place or not attribute.isidentifier():
        place, attribute = name, "team"
    if os.path.isfile(Path(place, "team.py")) and not os.path.exists(Path(place, "__init__.py")):
        place = str(Path(place, "team.py"))  # A folder that `init` made.
    module = _import(place)
    team = getattr(module, attribute, None)
    if isinstance(team, Team):
        return team
    problem = f'has no "{attribute}"' if team is None else f'has a {type(team).__name__} as "{attribute}"'
    teams = [f"{place}:{key}" for key, value in vars(module).items() if isinstance(value, Team)]
    way_out = f"Try {' or '.join(teams)}." if teams else f"Define it there: {attribute} = Team(...)."
    raise BadInput(f"{place} {problem}. {way_out}")


@contextmanager
def starting(team: Team) -> Iterator[None]:
    try:
        yield
    except (HeadwaiterError, ExceptionGroup):
        raise
    except Exception as error:  # noqa: BLE001 - the team's lifespan is the user's own code
        raise BadInput(f'Team "{team.name}" did not start. {describe(error)}') from None


def _import(place: str) -> ModuleType:
    is_module = all(part.isidentifier() for part in place.split(".")) and not place.endswith(".py")
    if not is_module and not os.path.isfile(place):
        raise BadInput(f'There is no file "{place}". Name a team as FILE.py, FILE.py:NAME or MODULE:NAME.')
    sys.path.insert(0, str(Path.cwd()))
    try:
        # What the module prints must not mix with a command's JSON.
        with redirect_stdout(sys.stderr):
            return import_module(place) if is_module else _import_file(Path(place).resolve())
    except HeadwaiterError:
        raise
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's own code, which may raise anything
        if isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
            way_out = "Name a team as FILE.py, FILE.py:NAME or MODULE:NAME."
            raise BadInput(f'There is no module "{place}" here. {way_out}') from None
        raise BadInput(f"{place} does not import. {describe(error)}") from None


def _import_file(path: Path) -> ModuleType:
    """As `python FILE` would see it, except that a file of a package keeps its relative imports."""
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    sys.path[:0] = dict.fromkeys([str(path.parent), str(root)])
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    if loaded := sys.modules.get(name):
        if getattr(loaded, "__file__", None) == str(path):
            return loaded
        name += "_team"  # A file called email.py must not replace the standard library's.
    loader = SourceFileLoader(name, str(path))
    spec = spec_from_loader(name, loader)
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    loader.exec_module(module)
    return module


def describe(error: BaseException) -> str:
    """What the user's code raised, and the last line of their own that it passed through."""
    theirs = [
        f" ({Path(frame.filename).name}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<", str(_OURS), sys.prefix, sys.base_prefix))
    ]
    where = theirs[-1] if theirs and not isinstance(error, SyntaxError) else ""
    return f"{type(error).__name__}: {error}{where}"
