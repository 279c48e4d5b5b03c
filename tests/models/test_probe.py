from headwaiter.models import Model
from headwaiter.models.probe import probe
from headwaiter.testing import ScriptedModel, call, fail
from tests.models.samples import end, part, text

WEATHER = call("get_weather", city="Paris")


def problems(findings):
    return [(finding.what, finding.fix) for finding in findings if not finding.ok]


async def test_a_capable_model_has_nothing_to_fix():
    findings = await probe(ScriptedModel(WEATHER, write_up="Hello", capital={"city": "Paris"}))
    assert [finding.ok for finding in findings] == [True] * 4


async def test_a_server_that_ignores_tools_is_told_to_use_json():
    model = ScriptedModel(
        lambda asked: WEATHER if asked.calls_as_json else "Sunny", capital={"city": "Paris"}
    )
    [(what, fix)] = problems(await probe(model))
    assert "ignores native tools" in what
    assert fix == 'Use Model("scripted", tools="json").'


async def test_a_model_that_only_chats_fails_each_check():
    whats = [what for what, _ in problems(await probe(ScriptedModel("Hello", price=None)))]
    assert [word in what for word, what in zip(("tool", "schema", "price"), whats, strict=True)] == [True] * 3


async def test_a_fallback_does_not_hide_a_refused_key():
    [(what, fix)] = problems(await probe(ScriptedModel(fail(401), fallback=ScriptedModel("Hello"))))
    assert "refused the API key" in what
    assert "OPENAI_API_KEY" in fix


async def test_a_failure_is_not_taken_for_ignored_tools():
    model = ScriptedModel(lambda asked: fail(503) if asked.tools else "Hello", capital={"city": "Paris"})
    [(what, _)] = problems(await probe(model))
    assert "When given a tool, it is failing" in what


async def test_a_model_that_reasons_first_and_needs_the_schema_shown_passes(provider, model):
    def reply(body):
        if "tools" not in body:
            return text('{"city":"Paris"}' if "city" in body["messages"][0]["content"] else "Paris")
        if body["max_tokens"] < 200:
            return [part("get_weather", '{"ci'), end("length")]
        return [part("get_weather", '{"city":"Paris"}'), end()]

    provider.says(reply)
    findings = await probe(model())
    assert not problems(findings)
    assert "with the schema in the prompt" in findings[2].what


async def test_a_missing_key_is_a_finding():
    [(_, fix)] = problems(await probe(Model("gpt-5-mini")))
    assert "no API key" in fix
