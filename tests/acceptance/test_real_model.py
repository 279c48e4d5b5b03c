import pytest

from bench.real_model import ask_about, make_team, read_store, serving
from headwaiter import Model
from headwaiter.models.probe import probe

# The first run on a machine fetches the server and the model.
pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def url(shared):
    with serving(shared / "tools/local-model", "135M") as url:
        yield url


@pytest.fixture
def store(shared):
    return read_store(shared / "data")


async def test_runs_on_a_tiny_real_model_end_or_reach_a_person(url, store, tmp_path):
    orders, db = list(store["orders"].values()), str(tmp_path / "runs.db")
    outcomes = await ask_about(orders[:1], make_team(url, store, planned=True, steps=2), db)
    # Each run takes many seconds, so a second order is asked about only if no tool has been called yet.
    for order in orders[:2]:
        outcomes += await ask_about([order], make_team(url, store, planned=False, steps=2), db)
        if outcomes[-1].tool_results:
            break

    for outcome in outcomes:
        assert outcome.status == "done" or (outcome.status == "waiting" and outcome.items)
        assert "model_unavailable" not in outcome.items
        assert outcome.invalid == []
    assert any(outcome.messages and outcome.tool_results for outcome in outcomes)


async def test_the_probe_finds_that_native_tools_are_ignored(url):
    findings = await probe(Model("smollm2", base_url=url, price=(0, 0), settings={"temperature": 0}))
    assert [finding.fix for finding in findings if not finding.ok] == ['Use Model("smollm2", tools="json").']
