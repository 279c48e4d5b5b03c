import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache

from headwaiter.errors import Unavailable
from headwaiter.text import embedder, engines
from headwaiter.text.embedder import load_embedder
from headwaiter.text.features import Ngrams
from headwaiter.text.hub import DEFAULT_MODEL

LOAD = """
from headwaiter.errors import Unavailable
from headwaiter.text.embedder import load_embedder
try:
    print(load_embedder().dimensions)
except Unavailable as error:
    print(error)
"""


def load_without_network(**environment):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment["HF_ENDPOINT"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        return subprocess.run(
            [sys.executable, "-c", LOAD],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=True,
        )


def test_texts_that_mean_the_same_are_close():
    parcel, delivery, recipe = load_embedder().embed(
        ["Where is my parcel?", "Track a delivery", "Bake bread"]
    )
    assert parcel @ delivery > parcel @ recipe + 0.2


def test_a_vector_does_not_depend_on_its_neighbours_or_its_thread():
    texts = ["refund", "a much longer text " * 30, "退款"]
    with ThreadPoolExecutor(3) as pool:
        alone = np.concatenate(list(pool.map(lambda text: load_embedder().embed([text]), texts)))
    assert np.array_equal(load_embedder().embed(texts), alone)


def test_empty_huge_and_broken_texts_get_unit_vectors():
    vectors = load_embedder().embed(["", "word " * 1_000_000, "half \ud83d an emoji", "\0"])
    assert vectors.dtype == np.float32
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)


def test_the_english_model_knows_what_it_cannot_read():
    reads = load_embedder().reads
    assert [reads("Où est my order?"), reads("我的订单"), reads("Где заказ"), reads("iPhone 退款")] == [
        1,
        0,
        0,
        0.5,
    ]


def test_a_downloaded_model_loads_quietly_without_the_network():
    load_embedder()
    process = load_without_network()
    assert (process.stdout, process.stderr) == ("384\n", "")


def test_no_network_for_the_first_download_is_one_clear_line(tmp_path):
    process = load_without_network(HF_HUB_CACHE=str(tmp_path))
    assert "could not be downloaded" in process.stdout
    assert process.stderr == f"Downloading the embedding model {DEFAULT_MODEL}, once.\n"


def test_a_model_comes_from_a_folder(monkeypatch):
    default = load_embedder()
    folder = Path(try_to_load_from_cache(DEFAULT_MODEL, "tokenizer.json")).parent
    monkeypatch.setenv("HEADWAITER_EMBEDDINGS", str(folder))
    assert load_embedder() is not default
    assert load_embedder().fingerprint == default.fingerprint


@pytest.fixture
def only_tract(monkeypatch):
    """As on a Python that has no onnxruntime."""
    monkeypatch.setattr(engines, "find_spec", lambda name: name == "tract")
    monkeypatch.setattr(embedder, "_loaded", {})


def test_without_onnxruntime_texts_get_nearly_the_same_vectors(request):
    texts = ["Where is my parcel?", "a much longer text " * 100, ""]
    usual = load_embedder().embed(texts)
    request.getfixturevalue("only_tract")
    assert np.all((load_embedder().embed(texts) * usual).sum(axis=1) > 0.95)


@pytest.mark.parametrize("engine", ["own_environment", "only_tract"])
@pytest.mark.parametrize(
    ("files", "message"), [([], "does not hold"), (["tokenizer.json", "model.onnx"], "cannot be read")]
)
def test_a_folder_without_a_sound_model_is_refused(tmp_path, monkeypatch, request, engine, files, message):
    request.getfixturevalue(engine)
    for name in files:
        (tmp_path / name).write_text("not a model")
    monkeypatch.setenv("HEADWAITER_EMBEDDINGS", str(tmp_path))
    with pytest.raises(Unavailable, match=message):
        load_embedder()


def test_ngrams_see_through_a_typo_and_discount_what_they_never_saw():
    ngrams = Ngrams(["refund", "delivery"])
    likeness = (
        ngrams.transform(["REFUND", "refnud", "refund xylophone", "zzz"]) @ ngrams.transform(["refund"]).T
    )
    same, typo, diluted, unknown = likeness.toarray().ravel()
    assert same == pytest.approx(1)
    assert 0 == unknown < typo < diluted < 0.7
