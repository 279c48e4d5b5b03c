"""The errors that callers see. Each message names the cause and the way out."""

import shlex
import sys


class HeadwaiterError(Exception):
    """Something that the caller can put right. `code` is stable; the message is for people."""

    code = "error"


class BadInput(HeadwaiterError, ValueError):
    """A team, goal, file or option cannot be used as it is."""

    code = "bad_input"


class NotFound(HeadwaiterError, LookupError):
    """There is no such thing, or it belongs to someone else."""

    code = "not_found"


class Conflict(HeadwaiterError):
    """Too late: the item is decided, or the run has ended."""

    code = "conflict"


class Unauthorized(HeadwaiterError):
    """The key or token is missing, unknown, expired or revoked."""

    code = "unauthorized"


class Forbidden(HeadwaiterError):
    """The caller's role does not allow this."""

    code = "forbidden"


class Busy(HeadwaiterError):
    """The queue is full, or the caller is over its rate. Nothing was accepted."""

    code = "busy"

    def __init__(self, message: str, retry_after: float = 1) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unavailable(HeadwaiterError):
    """The database, the server or a download cannot be reached or written. Nothing was accepted."""

    code = "unavailable"


def missing_extra(what: str, extra: str) -> BadInput:
    """The command names the extra's own packages, so it works however Headwaiter was installed."""
    from importlib.metadata import requires
    from importlib.util import find_spec

    wanted = [line for line in requires("headwaiter") or () if line.endswith(f"extra == '{extra}'")]
    packages = " ".join(f'"{line.partition(";")[0]}"' for line in wanted)
    python = shlex.quote(sys.executable)
    install = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    return BadInput(f'{what} needs the "{extra}" extra. Add it with: {install} {packages}')


def unwrap(error: BaseException) -> BaseException:
    """The first real error: a task group wraps whatever is raised inside it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
