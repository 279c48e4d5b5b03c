"""Sentence embeddings from a small ONNX model that runs in this process."""

import os
import re
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from headwaiter.errors import Unavailable
from headwaiter.text.engines import Network, installed_engine
from headwaiter.text.hub import DEFAULT_MODEL, find_model

Vectors = NDArray[np.float32]

MAX_TOKENS = 256
MAX_CHARACTERS = 16 * MAX_TOKENS

_LATIN = "a-zA-Z\u00c0-\u024f\u1e00-\u1eff"
_LATIN_WORD = re.compile(f"[{_LATIN}]+")
_FOREIGN_WORD = re.compile(rf"[^\W\d_{_LATIN}]{{1,2}}")

_loading = threading.Lock()
_loaded: dict[str, "Embedder"] = {}


class Embedder:
    """Turns texts into unit vectors whose dot product says how alike they are. Thread-safe."""

    def __init__(self, tokenizer: Path, network: Network) -> None:
        self._network = network
        self._tokenizer = Tokenizer.from_file(str(tokenizer)).compile()
        self._multilingual = "[UNK]" not in self._tokenizer.tokenize("退款", padding=None)
        probe = self._embed_one("Which model is this?")
        self.dimensions = len(probe)
        #: Differs between models, so that stored vectors are never compared with another model's.
        self.fingerprint = probe[:8].tobytes().hex()

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One row a text. Only a text's first 256 tokens count."""
        vectors = np.empty((len(texts), self.dimensions), dtype=np.float32)
        # One at a time: int8 activations are scaled over a whole batch, so a row would depend on its
        # neighbours, and on one thread batches are no faster.
        for row, text in enumerate(texts):
            vectors[row] = self._embed_one(text)
        return vectors

    def reads(self, text: str) -> float:
        """The share of a text that the model can read. To an English one, all Chinese looks alike."""
        text = text[:MAX_CHARACTERS]
        foreign = 0 if self._multilingual else len(_FOREIGN_WORD.findall(text))
        return 1 - foreign / (foreign + len(_LATIN_WORD.findall(text))) if foreign else 1.0

    def _embed_one(self, text: str) -> Vectors:
        text = text[:MAX_CHARACTERS].encode(errors="replace").decode()  # The tokenizer refuses surrogates.
        encoding = self._tokenizer.encode(text, padding=None, truncation=Truncation(max_length=MAX_TOKENS))
        ids = np.array([encoding.ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean: Vectors = self._network(inputs)[0].mean(axis=0)
        return mean / np.linalg.norm(mean)


def load_embedder() -> Embedder:
    """The process's one embedder. It blocks, and downloads the model the first time."""
    source = os.environ.get("HEADWAITER_EMBEDDINGS") or DEFAULT_MODEL
    with _loading:
        if source not in _loaded:
            _loaded[source] = _open(source)
        return _loaded[source]


def _open(source: str) -> Embedder:
    engine = installed_engine()
    tokenizer, weights = find_model(source, engine.weights)
    try:
        return Embedder(tokenizer, engine.load(weights))
    except (OSError, ValueError) as error:
        raise Unavailable(
            f"The embedding model in {tokenizer.parent} cannot be read. "
            "Delete it and get it again, or set HEADWAITER_EMBEDDINGS to another."
        ) from error
