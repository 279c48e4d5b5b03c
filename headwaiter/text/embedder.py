"""Sentence embeddings from a small ONNX model that runs in this process."""

import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.capi import onnxruntime_pybind11_state as onnx_errors
from tokenizers import Tokenizer, Truncation

from headwaiter.errors import Unavailable

Vectors = NDArray[np.float32]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = "tokenizer.json"
# In order of preference: int8 weights are twice as fast and a quarter of the download.
WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
MAX_TOKENS = 256
MAX_CHARACTERS = 16 * MAX_TOKENS

_loading = threading.Lock()
_loaded: dict[str, "Embedder"] = {}


class Embedder:
    """Turns texts into unit vectors whose dot product says how alike they are. Thread-safe."""

    def __init__(self, tokenizer: Path, weights: Path) -> None:
        options = onnxruntime.SessionOptions()
        # No thread pool: its idle threads spin, and callers bring threads of their own.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._tokenizer = Tokenizer.from_file(str(tokenizer)).compile()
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

    def _embed_one(self, text: str) -> Vectors:
        text = text[:MAX_CHARACTERS].encode(errors="replace").decode()  # The tokenizer refuses surrogates.
        encoding = self._tokenizer.encode(text, padding=None, truncation=Truncation(max_length=MAX_TOKENS))
        ids = np.array([encoding.ids], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {name: known[name] for name in self._inputs})[0][0]
        mean: Vectors = tokens.mean(axis=0)
        return mean / np.linalg.norm(mean)


def load_embedder() -> Embedder:
    """The process's one embedder. It blocks, and downloads the model the first time."""
    source = os.environ.get("HEADWAITER_EMBEDDINGS") or DEFAULT_MODEL
    with _loading:
        if source not in _loaded:
            _loaded[source] = _open(source)
        return _loaded[source]


def _open(source: str) -> Embedder:
    folder = Path(source).expanduser()
    is_path = folder.is_dir() or source.startswith((".", "~")) or folder.is_absolute()
    tokenizer, weights = _in_folder(folder) if is_path else _in_cache(source) or _download(source)
    try:
        return Embedder(tokenizer, weights)
    except (OSError, ValueError, onnx_errors.InvalidProtobuf, onnx_errors.Fail) as error:
        raise Unavailable(
            f"The embedding model in {tokenizer.parent} cannot be read. "
            "Delete it and get it again, or set HEADWAITER_EMBEDDINGS to another."
        ) from error


def _in_folder(folder: Path) -> tuple[Path, Path]:
    for name in WEIGHTS:
        if (folder / name).is_file() and (folder / TOKENIZER).is_file():
            return folder / TOKENIZER, folder / name
    raise Unavailable(
        f"{folder} does not hold {TOKENIZER} and model.onnx. "
        f"Point HEADWAITER_EMBEDDINGS at a copy of {DEFAULT_MODEL}, or unset it to download one."
    )


def _in_cache(repository: str) -> tuple[Path, Path] | None:
    from huggingface_hub import try_to_load_from_cache

    tokenizer = try_to_load_from_cache(repository, TOKENIZER)
    for name in WEIGHTS:
        weights = try_to_load_from_cache(repository, name)
        if isinstance(tokenizer, str) and isinstance(weights, str):
            return Path(tokenizer), Path(weights)
    return None


def _download(repository: str) -> tuple[Path, Path]:
    import httpx2
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    print(f"Downloading the embedding model {repository}, once.", file=sys.stderr)
    try:
        tokenizer = Path(hf_hub_download(repository, TOKENIZER))
        for name in WEIGHTS:
            try:
                return tokenizer, Path(hf_hub_download(repository, name))
            except RemoteEntryNotFoundError:
                continue
    except (OSError, ValueError, httpx2.HTTPError) as error:
        raise Unavailable(
            f"The embedding model {repository} could not be downloaded from Hugging Face. "
            "Check the name and the network, or set HEADWAITER_EMBEDDINGS to a folder that holds a copy."
        ) from error
    raise Unavailable(f"{repository} has no ONNX weights. Set HEADWAITER_EMBEDDINGS to a model that has.")
