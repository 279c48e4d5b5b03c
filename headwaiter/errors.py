"""The errors that callers see. Each message names the cause and the way out."""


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


def unwrap(error: BaseException) -> BaseException:
    """The first real error: a task group wraps whatever is raised inside it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
