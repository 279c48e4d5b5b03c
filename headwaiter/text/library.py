"""A folder of documents made searchable. What is slow to work out is kept on disk, a file a document."""

import hashlib
import logging
import os
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import chardet
import numpy as np
import orjson

from headwaiter.errors import BadInput
from headwaiter.text.embedder import Vectors, load_embedder
from headwaiter.text.passages import FORMATS, Passage, split_passages
from headwaiter.text.search import Search

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 20_000_000
MAX_PASSAGES = 200_000
#: Up to this many files are checked for changes before every search; more, only every so many seconds.
FEW_FILES, RECHECK_SECONDS = 200, 30
#: Raise it when passages are cut or stored differently.
VERSION = 1


class _Document(NamedTuple):
    stamp: str  # changes when the file does
    passages: list[Passage]
    vectors: Vectors


class Library:
    """The documents under `folder`, with their index under `store`. Thread-safe; every method blocks."""

    def __init__(self, folder: Path, store: Path) -> None:
        self._embedder = load_embedder()
        self._folder = folder.resolve()
        self._store = store / _digest(f"{VERSION} {self._embedder.fingerprint} {self._folder}")
        self._documents: dict[str, _Document] = {}
        self._index: tuple[list[Passage], Search] = [], Search([])
        self._refreshing = threading.Lock()
        self._check_at = 0.0

    def __len__(self) -> int:
        return len(self._index[0])

    def search(self, query: str, limit: int, strictness: float = 1) -> list[Passage]:
        """The passages that fit the query, best first."""
        if time.monotonic() >= self._check_at:
            self.refresh()
        passages, search = self._index
        return [passages[position] for position in search.find(query, limit, strictness)]

    def refresh(self) -> int:
        """Catch up with the folder, and return how many passages had to be embedded."""
        with self._refreshing:
            stamps, embedded = self._stamps(), 0
            if stamps != {source: document.stamp for source, document in self._documents.items()}:
                embedded = self._rebuild(stamps)
            self._check_at = time.monotonic() + (RECHECK_SECONDS if len(stamps) > FEW_FILES else 0)
            return embedded

    def _stamps(self) -> dict[str, str]:
        stamps = {}
        for parent, folders, names in os.walk(self._folder):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
                # A link must not publish a file from outside the folder.
                outside = path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(self._folder)
                if path.suffix.lower() in FORMATS and not outside and path.is_file():
                    status = path.stat()
                    if status.st_size > MAX_FILE_BYTES:
                        raise BadInput(
                            f"{path} is over {MAX_FILE_BYTES // 10**6} MB. Split it or move it out."
                        )
                    source = path.relative_to(self._folder).as_posix()
                    stamps[source] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if not stamps:
            raise BadInput(f"{self._folder} has no documents. Add files that end in {', '.join(FORMATS)}.")
        return stamps

    def _rebuild(self, stamps: dict[str, str]) -> int:
        old = {source: self._documents.get(source) or self._load(source) for source in stamps}
        changed, total = {}, 0
        for source in stamps:
            if old[source].stamp != stamps[source]:
                changed[source] = self._read(source, most=MAX_PASSAGES - total + 1)
            total += len(changed.get(source, old[source].passages))
            if total > MAX_PASSAGES:
                raise BadInput(
                    f"{self._folder} has more than the limit of {MAX_PASSAGES:,} passages. Split it."
                )

        documents, embedded = dict(old), 0
        for source, passages in changed.items():
            known = dict(zip(old[source].passages, old[source].vectors, strict=True))
            new = [passage for passage in passages if passage not in known]
            known.update(zip(new, self._embedder.embed([passage.searched for passage in new]), strict=True))
            vectors = np.array([known[passage] for passage in passages], dtype=np.float32)
            documents[source] = _Document(
                stamps[source], passages, vectors.reshape(-1, self._embedder.dimensions)
            )
            self._save(source, documents[source])
            embedded += len(new)
        for name in {entry.name for entry in self._store.glob("*.index")} - set(map(_entry, stamps)):
            (self._store / name).unlink(missing_ok=True)

        passages = [passage for document in documents.values() for passage in document.passages]
        vectors = np.concatenate([document.vectors for document in documents.values()])
        self._index = passages, Search([passage.searched for passage in passages], vectors)
        self._documents = documents
        return embedded

    def _read(self, source: str, most: int) -> list[Passage]:
        try:
            content = (self._folder / source).read_bytes()
        except OSError as error:
            raise BadInput(
                f"{error.filename} cannot be read: {error.strerror}. Fix it or move it out."
            ) from error
        encoding = chardet.detect(content, encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"]
        text = content.decode(encoding, errors="replace") if encoding else ""
        return split_passages(os.fsencode(source).decode(errors="replace"), text, most)

    def _load(self, source: str) -> _Document:
        """An entry is a line of JSON and then the vectors. One that is missing or damaged is made again."""
        width = self._embedder.dimensions
        try:
            line, _, raw = (self._store / _entry(source)).read_bytes().partition(b"\n")
            stamp, passages = orjson.loads(line)
            vectors = np.frombuffer(raw, dtype=np.float32).reshape(len(passages), width)
        except (OSError, ValueError):
            return _Document("", [], np.empty((0, width), dtype=np.float32))
        return _Document(stamp, [Passage(**fields) for fields in passages], vectors)

    def _save(self, source: str, document: _Document) -> None:
        try:
            self._store.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._store, delete=False) as file:
                file.write(orjson.dumps([document.stamp, document.passages]) + b"\n")
                file.write(document.vectors.tobytes())
            os.replace(file.name, self._store / _entry(source))
        except OSError as error:
            log.warning("%s will be indexed again at the next start: %s", source, error)


def _entry(source: str) -> str:
    return f"{_digest(source)}.index"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]
