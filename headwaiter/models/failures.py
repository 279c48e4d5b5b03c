"""Why an attempt failed, read from the many ways in which servers say so."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from enum import StrEnum
from typing import Any

import orjson


class Cause(StrEnum):
    RATE_LIMIT = "rate_limit"
    SERVER = "server_error"
    CONNECTION = "connection"
    TIMEOUT = "timeout"
    BAD_REPLY = "bad_reply"
    AUTH = "auth"
    QUOTA = "quota"
    NOT_FOUND = "not_found"
    BAD_REQUEST = "bad_request"
    CONTEXT = "context_too_long"
    FILTER = "content_filter"
    CUT_OFF = "cut_off"
    """The reply reached its cap, and the server calls that an error or goes on. It is kept as it is."""


PASSING = {Cause.RATE_LIMIT, Cause.SERVER, Cause.CONNECTION, Cause.TIMEOUT, Cause.BAD_REPLY}
# Even within a stream, these come before the model has run.
TURNED_AWAY = {Cause.RATE_LIMIT, Cause.AUTH, Cause.QUOTA, Cause.NOT_FOUND, Cause.BAD_REQUEST, Cause.CONTEXT}

# What happened, and the way out.
WORDING = {
    Cause.RATE_LIMIT: ("is over its rate limit", "Set requests_per_minute, or add a fallback."),
    Cause.SERVER: ("is failing", "Try again later, or add a fallback."),
    Cause.CONNECTION: ("cannot be reached", "Check base_url and the network."),
    Cause.TIMEOUT: ("went silent", "Raise its timeout if it is only slow."),
    Cause.BAD_REPLY: ("sent a broken reply", "Check that base_url is an OpenAI-compatible API."),
    Cause.AUTH: (
        "refused the API key",
        "Check api_key, or OPENAI_API_KEY, which goes only to OPENAI_BASE_URL or else OpenAI.",
    ),
    Cause.QUOTA: ("is out of quota", "Check the account's billing and limits."),
    Cause.NOT_FOUND: ("was not found", "Check its name, and base_url, which usually ends in /v1."),
    Cause.BAD_REQUEST: ("refused the request", "Check its settings."),
    Cause.CONTEXT: ("cannot fit the prompt in its window", "Set context_window to its real size."),
    Cause.FILTER: ("refused the content", "Reword the request."),
}

# Statuses are too coarse, and differ between servers, so the words come first. The first match wins.
BY_WORDS = {
    # The model wrote something that its own server could not parse. Another sample may do.
    r"tool_use_failed|json_validate_failed|output_parse_failed|failed to parse input at"
    r"|error parsing tool call|validation error for list\[function.*json_invalid": Cause.BAD_REPLY,
    r"model output limit was reached": Cause.CUT_OFF,
    # Groq's way to say that this one prompt can never pass its tokens-a-minute limit.
    r"request too large": Cause.CONTEXT,
    # Gemini and DashScope word a limit for the minute like a spent quota. Only the details tell.
    r"PerDay": Cause.QUOTA,
    r"PerMinute|per.min\b|per.minute|#token-limit": Cause.RATE_LIMIT,
    r"insufficient.(quota|balance|credit|funds)|exceeded.(your.)?current.quota|billing.(hard.limit|not.active)"
    r"|credit balance|budget.(has been )?exceeded|spend(ing)?.limit|arrearage|余额不足": Cause.QUOTA,
    r"context.(length|window|size|limit)|(prompt|input) (is )?too long|input token count.*exceeds"
    r"|max_model_len|range of input length|maximum (model|prompt) length|reduce the length|token limit: "
    r"|prompt token count.*exceeds|prompt exceeds max|inputs. tokens \+": Cause.CONTEXT,
    r"content.?(filter|policy|management|exists risk)|ResponsibleAI|data.?inspection.?failed|invalid_prompt"
    r"|policy_violation|bio_policy|PROHIBITED_CONTENT|requires moderation": Cause.FILTER,
    r"invalid.api.key|api.key.(not valid|invalid|expired)|incorrect api key": Cause.AUTH,
    r"rate.?limit|too.many.requests": Cause.RATE_LIMIT,
}
BY_STATUS = {
    401: Cause.AUTH,
    402: Cause.QUOTA,
    403: Cause.AUTH,
    404: Cause.NOT_FOUND,
    405: Cause.NOT_FOUND,
    408: Cause.SERVER,
    409: Cause.SERVER,
    413: Cause.CONTEXT,
    424: Cause.SERVER,
    429: Cause.RATE_LIMIT,
    498: Cause.SERVER,
    499: Cause.SERVER,
}
# A proxy gave up waiting, and the model behind it may have gone on.
GAVE_UP = {504, 524}
LONGEST_ERROR = 8192
WAIT_IN_WORDS = re.compile(
    r"(?:again|retry) (?:in|after) (?:(\d+)h)?(?:(\d+)m)?(\d+(?:\.\d+)?) ?(ms|s)", re.IGNORECASE
)


class Failure(Exception):
    """One attempt went wrong. `charged` means that the provider may have done the work."""

    def __init__(
        self, cause: Cause, detail: str, *, charged: bool = True, said: str = "", wait: float | None = None
    ) -> None:
        super().__init__(detail)
        self.cause = cause
        self.detail = detail
        self.charged = charged
        self.said = said
        """The server's whole error, if it sent one."""
        self.wait = wait

    @property
    def what(self) -> str:
        """What the model did, to follow its name in a sentence."""
        return f"{WORDING[self.cause][0]} ({self.detail})"

    @property
    def way_out(self) -> str:
        return WORDING[self.cause][1]


def refused(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    """The failure that an HTTP error stands for."""
    try:
        error = orjson.loads(body)
    except orjson.JSONDecodeError:
        error = body.decode(errors="replace").strip()
        if error.startswith("<"):
            # A proxy's page says nothing about the request, whatever words are on it.
            error = "a web page"
    failure = reported(error, status)
    failure.detail = f"HTTP {status}: {failure.detail}".removesuffix(": ")
    failure.charged = status in GAVE_UP or failure.cause is Cause.BAD_REPLY
    if (wait := _retry_after(headers)) is not None:
        failure.wait = wait
    return failure


def reported(error: Any, status: int | None = None) -> Failure:
    """The failure that an error object stands for. Within a stream, its own code is its status."""
    said = (error if isinstance(error, str) else orjson.dumps(error).decode())[:LONGEST_ERROR]
    if status is None:
        code = re.search(r'"(?:code|status)":"?([45]\d\d)\b', said)
        status = int(code[1]) if code else 400 if "invalid_request" in said else 500
    cause = next((c for words, c in BY_WORDS.items() if re.search(words, said, re.IGNORECASE)), None)
    cause = cause or BY_STATUS.get(status, Cause.SERVER if status >= 500 else Cause.BAD_REQUEST)
    wait = None
    if found := WAIT_IN_WORDS.search(said):
        hours, minutes, rest, unit = found.groups("0")
        wait = int(hours) * 3600 + int(minutes) * 60 + float(rest) / (1000 if unit == "ms" else 1)
    return Failure(cause, _message(error) or said, said=said, wait=wait)


def _message(error: Any) -> str:
    while error and isinstance(error, dict | list):
        if isinstance(error, list):
            error = error[0]
        elif isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
            # OpenRouter's own message is only "Provider returned error".
            error = metadata["raw"]
        else:
            error = error.get("message") or error.get("error") or error.get("detail")
    return error if isinstance(error, str) else ""


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) / per_second
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0, mktime_tz(date) - time.time()) if date else None
