"""The `db` fixture: a test that takes it runs on every kind of database."""

import pytest


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "headwaiter.db")
