"""Sentence embeddings from a small ONNX model that runs in this process."""

import os
import re
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from headwaiter.errors import Unavailable

Vectors = NDArray[np.float32]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = "tokenizer.json"
# In order of preference: int8 weights are twice as fast and a quarter of the download.
WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
MAX_TOKENS = 256
MAX_CHARACTERS = 16 * MAX_TOKENS

_LATIN = "a-zA-Z\u00c0-\u024f\u1e00-\u1eff"
_LATIN_WORD = re.compile(f"[{_LATIN}]+")
_FOREIGN_WORD = re.compile(rf"[^\W\d_{_LATIN}]{{1,2}}")

_loading = threading.Lock()
_loaded: dict[str, "Embedder"] = {}


class Embedder:
    """Turns texts into unit vectors whose dot product says how alike they are. Thread-safe."""

    def __init__(self, tokenizer: Path, weights: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # No thread pool: its idle threads spin, and callers bring threads of their own.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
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
    try:
        from onnxruntime.capi import onnxruntime_pybind11_state as onnx_errors
    except ModuleNotFoundError:
        raise Unavailable(
            "The embedding model needs onnxruntime, which had no build for Python 3.15 at this release. "
            "Try `pip install onnxruntime`, or use Python 3.11 to 3.14."
        ) from None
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
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import RemoteEntryNotFoundError

    print(f"Downloading the embedding model {repository}, once.", file=sys.stderr)
    try:
        # With no network this fails at once, where a download would try again for half a minute.
        get_hf_file_metadata(hf_hub_url(repository, TOKENIZER))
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
