import asyncio
import json
from contextlib import nullcontext
from types import SimpleNamespace

import openai
import pytest

from headwaiter.models import Gateway, ModelUnavailable, Request, Shape, ToolOutput, User
from headwaiter.testing import ScriptedModel, call, calls, fail, finish, plan, task

ANYTHING = {"type": "object"}
TOOLS = (Shape("get", "", ANYTHING), Shape("finish", "", ANYTHING))
TASK = User("Some context.\nYour task:\nFind order 7.")
WRITE_UP = Request("Write.", [User("Go")])


def specialist(name, *turns):
    return Request(f'You are the specialist "{name}".', [TASK, *turns], TOOLS)


def structured(name):
    return Request("Think.", [User("Go")], output=Shape(name, "", ANYTHING))


def made(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.calls]


def ignore(*_, **__):
    pass


@pytest.fixture
async def ask():
    meter = SimpleNamespace(
        reserve=lambda *_: asyncio.sleep(0), settle=ignore, fail=ignore, waiting=nullcontext
    )
    async with Gateway() as gateway:
        yield lambda model, request, listener=None: gateway.ask(model, request, meter, listener)


@pytest.mark.parametrize("served", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("tools", ["native", "json"])
async def test_one_script_plays_the_same_over_every_route(ask, served, api, tools):
    scripted = ScriptedModel(
        plan=plan(task("t1", "orders", "Find order 7.")),
        orders=[calls(call("get", name=7), call("get", name=8)), finish("Delivered.")],
        write_up="It has been delivered. " * 9,
        api=api,
        tools=tools,
    )
    async with scripted.serve() as server:
        model = server.model() if served else scripted
        assert json.loads((await ask(model, structured("plan"))).text)["tasks"][0]["owner"] == "orders"
        first = await ask(model, specialist("orders"))
        results = [
            ToolOutput(c.id, f'<data source="get">\nresult {n}\n</data>') for n, c in enumerate(first.calls)
        ]
        second = await ask(model, specialist("orders", first, *results))
        assert (await ask(model, WRITE_UP)).text == "It has been delivered. " * 9

    assert made(first) == [("get", {"name": 7}), ("get", {"name": 8})]
    assert [*made(second)[0][1].items()] == [
        ("status", "done"),
        ("suggest", None),
        ("confidence", 0.9),
        ("evidence", ["result 1"]),
        ("answer", "Delivered."),
    ]
    assert [(asked.kind, asked.specialist, asked.step) for asked in scripted.requests] == [
        ("plan", None, 0),
        ("specialist", "orders", 0),
        ("specialist", "orders", 1),
        ("write_up", None, 0),
    ]
    assert scripted.requests[2].tools == ["get", "finish"]
    assert scripted.requests[2].results == [result.text for result in results]


async def test_with_no_tool_result_the_evidence_is_the_instruction(ask):
    reply = await ask(ScriptedModel(orders=finish("Done.")), specialist("orders"))
    assert made(reply)[0][1]["evidence"] == ["Find order 7."]


async def test_a_list_keeps_no_state_and_repeats_its_last_reply(ask):
    model = ScriptedModel(orders=[call("get", n=0), call("get", n=1)])
    first = await ask(model, specialist("orders"))
    assert made(await ask(model, specialist("orders"))) == made(first)
    assert made(await ask(model, specialist("orders", first, first, first))) == [("get", {"n": 1})]


async def test_a_failure_in_a_list_happens_once_unless_it_is_last(ask):
    model = ScriptedModel(orders=[fail(429, retry_after=0), call("get"), fail(401, "Revoked")])
    async with model.serve() as server:
        first = await ask(server.model(), specialist("orders"))
        assert len(model.requests) == 2
        for _ in range(2):
            with pytest.raises(ModelUnavailable, match="Revoked"):
                await ask(server.model(), specialist("orders", first))


async def test_the_script_answers_whatever_has_no_entry(ask):
    async def script(asked):
        return {"kind": asked.kind}

    model = ScriptedModel(script, review={"passed": True}, specialists={"review": call("get")})
    assert (await ask(model, structured("labels"))).text == '{"kind":"labels"}'
    assert (await ask(model, structured("review"))).text == '{"passed":true}'
    assert made(await ask(model, specialist("review"))) == [("get", {})]


async def test_a_request_with_no_reply_says_what_to_script(ask):
    with pytest.raises(ModelUnavailable, match=r"ScriptedModel\(billing=\.\.\.\)"):
        await ask(ScriptedModel(orders=finish("Done.")), specialist("billing"))


@pytest.mark.parametrize("served", [False, True])
async def test_a_script_controls_when_each_piece_arrives(ask, served):
    heard = asyncio.Queue()

    async def slowly(asked):
        yield "One"
        yield f" after {await heard.get()}"

    scripted = ScriptedModel(write_up=slowly)
    async with scripted.serve() as server:
        reply = await ask(
            server.model() if served else scripted, WRITE_UP, SimpleNamespace(text=heard.put_nowait)
        )
    assert reply.text == "One after One"


def test_openais_own_client_reads_the_server():
    def use(url):
        with openai.OpenAI(base_url=url, api_key="none", _strict_response_validation=True) as client:
            chat = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
            with client.chat.completions.stream(**chat) as stream:
                yield stream.get_final_completion().choices[0].message.content
            yield client.chat.completions.create(**chat).choices[0].message.content
            with client.responses.stream(model="m", input="Hi") as stream:
                yield stream.get_final_response().output_text
            yield client.responses.create(model="m", input="Hi").output_text

    async def serve():
        async with ScriptedModel("Hello").serve() as server:
            return await asyncio.to_thread(list, use(server.url))

    assert asyncio.run(serve()) == ["Hello"] * 4
