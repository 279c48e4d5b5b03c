"""From a path to bytes, and from bytes to text."""

import io
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import chardet

from headwaiter.errors import BadInput

MAX_BYTES = 200 * 2**20

# Below this the detector is guessing, as with a file that was joined from two encodings.
MIN_CONFIDENCE = 0.005
# Around a table that was copied from a chat.
CODE_FENCE = re.compile(rb"\s*+```\w*+[ \t]*+[\r\n]++(.*[\r\n])```\s*+", re.DOTALL)


def read_file(path: Path) -> bytes:
    """A file's bytes, or standard input's for `-`."""
    try:
        if str(path) == "-":
            return within_limit(sys.stdin.buffer.read(MAX_BYTES + 1), "Standard input")
        with path.open("rb") as file:
            return within_limit(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def within_limit(data: bytes, name: str) -> bytes:
    if len(data) > MAX_BYTES:
        raise BadInput(f"{name} is over the limit of {MAX_BYTES // 2**20} MB. Split it into smaller files.")
    return data


@dataclass(frozen=True, slots=True)
class Text:
    """A text file, decoded as it is read: as one string it could take four times the memory."""

    data: bytes
    encoding: str

    def open(self, newline: str | None = "") -> io.TextIOWrapper:
        # A file that was cut off in the middle of a character shows a mark there.
        return io.TextIOWrapper(io.BytesIO(self.data), self.encoding, "replace", newline)

    def head(self) -> str:
        return self.open().read(200_000)


def decode(data: bytes, name: str) -> Text:
    if fenced := CODE_FENCE.fullmatch(data):
        data = fenced[1]
    found = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=MAX_BYTES,
        compat_names=False,
        no_match_encoding=None,
    )
    if found["encoding"] is None or found["confidence"] < MIN_CONFIDENCE:
        raise BadInput(f"{name} is not text in one known encoding. Save it as CSV UTF-8 or as XLSX.")
    return Text(data, found["encoding"])
