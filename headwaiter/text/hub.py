"""Finds an embedding model's two files: in a folder, in Hugging Face's cache, or by download."""

import sys
from collections.abc import Sequence
from pathlib import Path

from headwaiter.errors import Unavailable

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = "tokenizer.json"


def find_model(source: str, weights: Sequence[str]) -> tuple[Path, Path]:
    """Its tokenizer, and the first of these weights that it has."""
    folder = Path(source).expanduser()
    if folder.is_dir() or source.startswith((".", "~")) or folder.is_absolute():
        return _in_folder(folder, weights)
    return _in_cache(source, weights) or _download(source, weights)


def _in_folder(folder: Path, names: Sequence[str]) -> tuple[Path, Path]:
    for name in names:
        if (folder / name).is_file() and (folder / TOKENIZER).is_file():
            return folder / TOKENIZER, folder / name
    raise Unavailable(
        f"{folder} does not hold {TOKENIZER} and model.onnx. "
        f"Point HEADWAITER_EMBEDDINGS at a copy of {DEFAULT_MODEL}, or unset it to download one."
    )


def _in_cache(repository: str, names: Sequence[str]) -> tuple[Path, Path] | None:
    from huggingface_hub import try_to_load_from_cache

    tokenizer = try_to_load_from_cache(repository, TOKENIZER)
    for name in names:
        weights = try_to_load_from_cache(repository, name)
        if isinstance(tokenizer, str) and isinstance(weights, str):
            return Path(tokenizer), Path(weights)
    return None


def _download(repository: str, names: Sequence[str]) -> tuple[Path, Path]:
    import httpx2
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import RemoteEntryNotFoundError

    print(f"Downloading the embedding model {repository}, once.", file=sys.stderr)
    try:
        # With no network this fails at once, where a download would try again for half a minute.
        get_hf_file_metadata(hf_hub_url(repository, TOKENIZER))
        tokenizer = Path(hf_hub_download(repository, TOKENIZER))
        for name in names:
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
