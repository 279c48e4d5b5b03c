"""The floor: the same ten calls with aiohttp and orjson, and no validation, limits or storage."""

import asyncio
from contextlib import asynccontextmanager

import aiohttp
import orjson

from bench.peers import workload

JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
PLAN = {"type": "json_schema", "json_schema": {"name": "plan", "schema": {"type": "object"}}}


def describe(function):
    hints = function.__annotations__
    properties = {name: {"type": JSON_TYPES[hint]} for name, hint in hints.items() if name != "return"}
    parameters = {"type": "object", "properties": properties, "required": [*properties]}
    described = {"name": function.__name__, "description": function.__doc__, "parameters": parameters}
    return {"type": "function", "function": described}


def chat(system, user):
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


@asynccontextmanager
async def system(url, db):
    functions = {tool.__name__: tool for desk in workload.desks() for tool in workload.tools(desk)}
    offered = {desk: [*map(describe, workload.tools(desk))] for desk in workload.desks()}
    headers = {"Authorization": "Bearer mock", "Content-Type": "application/json"}
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, headers=headers, raise_for_status=True) as session:

        def post(messages, **options):
            body = orjson.dumps({"model": workload.MODEL, "messages": messages, **options})
            return session.post(f"{url}/chat/completions", data=body)

        async def ask(messages, **options):
            async with post(messages, **options) as response:
                return orjson.loads(await response.read())["choices"][0]["message"]

        async def work(task):
            messages = chat(workload.instructions(task["owner"]), task["instruction"])
            while "tool_calls" in (reply := await ask(messages, tools=offered[task["owner"]])):
                messages.append(reply)
                for call in reply["tool_calls"]:
                    function, arguments = functions[call["function"]["name"]], call["function"]["arguments"]
                    result = orjson.dumps(await function(**orjson.loads(arguments))).decode()
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            return reply["content"]

        async def research(goal):
            plan = orjson.loads((await ask(chat(workload.PLANNER, goal), response_format=PLAN))["content"])
            return chat(
                workload.WRITER, workload.brief(goal, await asyncio.gather(*map(work, plan["tasks"])))
            )

        async def run(goal):
            return (await ask(await research(goal)))["content"]

        async def stream(goal):
            async with post(await research(goal), stream=True) as response:
                async for line in response.content:
                    if line.startswith(b"data: {"):
                        for choice in orjson.loads(line[6:])["choices"]:
                            yield choice["delta"].get("content", "")

        yield run, stream
