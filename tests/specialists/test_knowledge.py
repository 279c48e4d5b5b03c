import asyncio

import pytest

from headwaiter import Runtime, Specialist, Team, knowledge, tool
from headwaiter.errors import BadInput

POLICY = (
    "# Refund policy\n\nRefunds reach your card in 5 days.\n\n# Opening hours\n\nWe are open nine to five."
)


@tool(examples=["I want a refund"])
async def refund() -> None:
    """Refund an order."""


@pytest.fixture
def team(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "help").mkdir()
    (tmp_path / "help/policy.md").write_text(POLICY)
    docs = Specialist("docs", "The help pages", [knowledge("help")])
    return Team("desk", [docs, Specialist("billing", "Refunds", [refund])])


async def test_the_tool_returns_passages_with_their_sources_or_none(team):
    async with knowledge("help", name="search_help").open() as (search,):
        found = await asyncio.to_thread(search, query="when do you open?")
        nothing = await asyncio.to_thread(search, query="boil an egg")
    assert (search.name, search.read_only) == ("search_help", True)
    assert found == [{"source": "policy.md", "heading": "Opening hours", "text": "We are open nine to five."}]
    assert nothing == []


async def test_with_no_model_a_question_gets_the_best_passage_and_a_wish_gets_the_tool(team):
    async with Runtime(team) as runtime:
        question, wish = await runtime.run("What is your refund policy?"), await runtime.run("Refund me")
    assert question.answer == "Refunds reach your card in 5 days.\n\nSource: policy.md"
    assert wish.inbox[0].details["tool"] == "refund"


@pytest.mark.parametrize("goal", ["Who painted the Mona Lisa?", "Search the documents for zebras"])
async def test_with_no_model_what_the_documents_lack_goes_to_a_person(team, goal):
    assert (await team.run(goal)).status == "waiting"


async def test_a_missing_folder_is_refused_at_the_start():
    with pytest.raises(BadInput, match="nowhere is not a folder"):
        await Team("desk", [Specialist("docs", "Help", [knowledge("nowhere")])]).run("Hello")
