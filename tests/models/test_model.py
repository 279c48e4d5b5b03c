import asyncio
import subprocess
import sys
from base64 import b64encode

import pytest

from headwaiter.errors import BadInput
from headwaiter.models import Gateway, Model, ModelUnavailable
from headwaiter.testing import ScriptedModel, fail
from tests.models.samples import TEXT, text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": " "}, "needs a name"),
        ({"api": "completions"}, "'chat' or 'responses'"),
        ({"tools": True}, "'native' or 'json'"),
        ({"price": 3}, "input, output"),
        ({"price": (1, float("nan"))}, "input, output"),
        ({"max_output_tokens": None}, "whole number"),
        ({"concurrency": 0}, "above 0"),
        ({"timeout": "5"}, "above 0"),
        ({"settings": {"max_tokens": 5}}, "max_output_tokens"),
        ({"extra_body": {"n": 2}}, "leave it out"),
        ({"extra_body": {"x": object()}}, "JSON"),
        ({"headers": {"X": "a\nb"}}, "one line"),
        ({"client": object()}, "AsyncOpenAI"),
        ({"settings": {"service_tier": "priority"}}, "Pass price"),
        ({"fallback": 3}, "a name or a Model"),
    ],
)
def test_a_bad_option_is_refused_with_the_way_out(options, words):
    with pytest.raises(BadInput, match=words):
        Model(**{"name": "m", **options})


def test_only_openai_itself_needs_a_key(monkeypatch):
    local = Model("m", base_url="http://127.0.0.1:8000/v1")
    local.check()
    with pytest.raises(BadInput, match="OPENAI_API_KEY"):
        Model("m", base_url=local.url, fallback="gpt-5").check()
    with pytest.raises(BadInput, match="base_url"):
        Model("m", base_url="localhost:8000").check()
    monkeypatch.setenv("OPENAI_API_KEY", "set-after-the-model-was-made")
    Model.of("gpt-5").check()


async def test_the_environment_gives_the_address_and_the_key(provider, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/")
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment\n")
    provider.says(text("Hi"))
    await ask(Model("m"), TEXT)
    await ask(Model("m", api_key=""), TEXT)
    assert provider.requests[0].path == "/v1/chat/completions"
    assert [r.headers.get("Authorization") for r in provider.requests] == [
        "Bearer from-the-environment",
        None,
    ]


@pytest.mark.parametrize("named", [None, "http://127.0.0.1:1/v1"])
async def test_the_environments_key_is_not_sent_to_another_server(provider, ask, monkeypatch, named):
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment")
    if named:
        monkeypatch.setenv("OPENAI_BASE_URL", named)
    provider.says(text("Hi"))
    other = Model("m", base_url=provider.url)
    await ask(ScriptedModel(fail(500), fallback=other), TEXT)
    assert "Authorization" not in provider.requests[0].headers
    assert "from-the-environment" in other.secrets


def test_the_environments_key_is_for_openai_unless_it_names_another_server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    urls = ["https://eu.api.openai.com/v1", "http://api.openai.com/v1", "https://llm.example/other/v1"]
    assert [Model("m", base_url=url).key for url in urls] == ["k", "", ""]
    monkeypatch.setenv("OPENAI_BASE_URL", "https://llm.example/v1")
    assert [Model("m", base_url=url).key for url in urls] == ["", "", "k"]


async def test_an_address_keeps_its_query_and_its_password(provider, ask):
    provider.says(text("Hi"))
    url = provider.url.replace("//", "//me:p%40ss@") + "/chat/completions?version=1"
    await ask(Model("m", base_url=url, api_key="unused"), TEXT)
    [request] = provider.requests
    assert request.path_qs == "/v1/chat/completions?version=1"
    assert request.headers["Authorization"] == f"Basic {b64encode(b'me:p@ss').decode()}"


async def test_a_redirect_is_not_followed(provider, model, ask):
    provider.says((307, "", {"Location": f"{provider.url}/elsewhere"}), text("Hi"))
    with pytest.raises(ModelUnavailable, match="307"):
        await ask(model(), TEXT)
    assert len(provider.requests) == 1


def test_secrets_are_listed_and_never_shown():
    backup = Model("b", base_url="http://me:password-1@127.0.0.1/v1?key=query-key-1", api_key="none")
    model = Model(
        "a", api_key="api-key-1", headers={"X-Auth": "Token header-1", "X-App": "long-name"}, fallback=backup
    )
    assert set(model.secrets) == {"api-key-1", "header-1", "password-1", "query-key-1"}
    assert repr(model) == "Model('a')"


def test_a_chain_lists_each_fallback_once():
    model = Model("a", fallback=[Model("b", fallback="c"), "c", "d"])
    assert [link.name for link in model.chain] == ["a", "b", "c", "d"]


def test_one_model_serves_one_event_loop_after_another(ledger):
    model = ScriptedModel("Hi", concurrency=1, requests_per_minute=6000)

    async def twice():
        async with Gateway() as gateway:
            return await asyncio.gather(*(gateway.ask(model, TEXT, ledger) for _ in range(2)))

    assert [reply.text for _ in range(2) for reply in asyncio.run(twice())] == ["Hi"] * 4


def test_heavy_libraries_wait_until_they_are_needed():
    script = """
import sys
from headwaiter.models import Model
assert not {"openai", "genai_prices"} & sys.modules.keys()
Model("gpt-5-mini").warm()
assert "openai" not in sys.modules and "genai_prices" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
