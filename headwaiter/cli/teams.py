"""Finds and starts a user's team, and puts what is wrong with it into a line."""

import os
import sys
import traceback
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from headwaiter.cli.screen import count
from headwaiter.errors import BadInput, HeadwaiterError
from headwaiter.runtime.records import ALL, Records
from headwaiter.runtime.runtime import Runtime, outdated
from headwaiter.storage.runs import Scope
from headwaiter.supervisor.loop import Supervisor
from headwaiter.team import Team

NO_MODEL = (
    "No language model is in use: requests are matched to tools by their descriptions and examples, and "
    "the rest go to a person. To use one, set HEADWAITER_MODEL and OPENAI_API_KEY."
)
MOST_ITEMS_CHECKED = 1000
"""Starting must not take longer as the inbox grows."""
_HOW_TO_NAME = "Name a team as FILE.py, FILE.py:NAME or MODULE:NAME."
_OURS = Path(__file__).parents[1]


def load_team(name: str) -> Team:
    """As uvicorn finds an app: `support.py:team`, `support:team`, or `support.py`."""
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


def _import(place: str) -> ModuleType:
    is_module = all(part.isidentifier() for part in place.split(".")) and not place.endswith(".py")
    if not is_module and not os.path.isfile(place):
        raise BadInput(f'There is no file "{place}". {_HOW_TO_NAME}')
    sys.path.insert(0, str(Path.cwd()))
    try:
        return import_module(place) if is_module else _import_file(Path(place).resolve())
    except HeadwaiterError:
        raise
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's own code, which may raise anything
        if isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
            raise BadInput(f'There is no module "{place}" here. {_HOW_TO_NAME}') from None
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


@contextmanager
def starting(name: str) -> Iterator[None]:
    try:
        yield
    except (HeadwaiterError, ExceptionGroup):
        raise
    except Exception as error:  # noqa: BLE001 - the team's lifespan is the user's own code
        raise BadInput(f'Team "{name}" did not start. {describe(error)}') from None


@asynccontextmanager
async def opened(runtime: Runtime) -> AsyncIterator[Runtime]:
    async with AsyncExitStack() as stack:
        with starting(runtime.team.name):
            await stack.enter_async_context(runtime)
        yield runtime


async def out_of_date(records: Records, supervisor: Supervisor, scope: Scope = ALL) -> list[str]:
    """A line for each tool that reviewers are asked to approve, and that a deploy has since taken away."""
    items = await records.inbox(limit=MOST_ITEMS_CHECKED, scope=scope)
    found = Counter(why for item in items if (why := outdated(item, supervisor)))
    more = " or more" if items.next else ""
    return [f"Out of date in the inbox, {count(times, 'item')}{more}: {why}" for why, times in found.items()]


def describe(error: BaseException) -> str:
    """What the user's code raised, and the last line of their own that it passed through."""
    theirs = [
        f" ({Path(frame.filename).name}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<", str(_OURS), sys.prefix, sys.base_prefix))
    ]
    where = theirs[-1] if theirs and not isinstance(error, SyntaxError) else ""
    return f"{type(error).__name__}: {error}{where}"
