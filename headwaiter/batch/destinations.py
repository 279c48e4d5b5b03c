"""Where a job's output and report go. A bad place is refused before the job is paid for. All of it blocks."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from headwaiter.errors import BadInput, Unavailable

File = str | os.PathLike[str]

FORMATS = {
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "jsonl": "application/jsonl",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


def format_of(out: File) -> str:
    if (suffix := Path(out).suffix[1:].lower().replace("ndjson", "jsonl")) not in FORMATS:
        raise BadInput(f"Cannot tell the format of {out} from its name. End it in .{', .'.join(FORMATS)}.")
    return suffix


def check_destinations(out: File | None, report: File | None, *inputs: object) -> None:
    """Those of `inputs` that are paths must not be written over, by any name."""
    taken = [Path(given) for given in inputs if isinstance(given, str | os.PathLike)]
    for path in map(Path, filter(None, (out, report))):
        _check_place(path, taken)
        taken.append(path)
    if out:
        format_of(out)
    # Or a slip of the hand would put a page in place of a table.
    if report and Path(report).suffix.lower() not in (".html", ".htm"):
        raise BadInput(f"The report is a web page, and {report} is not named like one. End it in .html.")


def downloads(out: File | None, report: File | None, *inputs: object) -> dict[str, Callable[[bytes], None]]:
    """How to save what each of a job's routes returns."""
    check_destinations(out, report, *inputs)
    routes = {"report": report, f"output?format={out and format_of(out)}": out}
    return {route: partial(save, Path(path)) for route, path in routes.items() if path}


def save(path: Path, data: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(data)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` once the block has ended well."""
    target = path.resolve()
    try:
        # Such a folder is removed even if the program exits while this thread is still writing.
        with tempfile.TemporaryDirectory(prefix=".headwaiter-", dir=target.parent) as folder:
            yield (scratch := Path(folder, "unfinished"))
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, scratch)  # a private file stays private
            scratch.replace(target)
    except OSError as error:
        raise Unavailable(
            f"Cannot write {path}: {error.strerror}. Close it if it is open, or choose another place."
        ) from error


def _check_place(path: Path, taken: list[Path]) -> None:
    if str(path) == "-":
        raise BadInput("Results are written to files, not to standard output. Give a file's name.")
    try:
        if any(_same_file(path, other) for other in taken):
            raise BadInput(f"Writing {path} would replace a file that this job uses. Choose another name.")
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} is a folder or a device. Give the name of a file.")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def _same_file(one: Path, other: Path) -> bool:
    return one.resolve() == other.resolve() or (one.exists() and other.exists() and one.samefile(other))
