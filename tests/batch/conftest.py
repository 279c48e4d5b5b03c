import pytest


@pytest.fixture
def no_embedder(monkeypatch, tmp_path):
    """A job with a model goes on by spelling alone, which keeps long ones quick."""
    monkeypatch.setenv("HEADWAITER_EMBEDDINGS", str(tmp_path / "missing"))
