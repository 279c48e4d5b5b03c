"""Microsoft Agent Framework, with its agents fanned out by `gather` and no workflow engine."""

import asyncio
from contextlib import asynccontextmanager

from agent_framework import Agent, tool
from agent_framework.openai import OpenAIChatCompletionClient

from bench.peers import workload
from bench.peers.shared import Plan, openai_client


@asynccontextmanager
async def system(url, db):
    async with openai_client(url) as client:
        model = OpenAIChatCompletionClient(workload.MODEL, async_client=client)
        planner = Agent(model, workload.PLANNER, default_options={"response_format": Plan})
        writer = Agent(model, workload.WRITER)
        desks = {
            desk: Agent(model, workload.instructions(desk), tools=[*map(tool, workload.tools(desk))])
            for desk in workload.desks()
        }

        async def research(goal):
            plan = (await planner.run(goal)).value
            results = await asyncio.gather(*(desks[task.owner].run(task.instruction) for task in plan.tasks))
            return workload.brief(goal, [result.text for result in results])

        async def run(goal):
            return (await writer.run(await research(goal))).text

        async def stream(goal):
            async for update in writer.run(await research(goal), stream=True):
                yield update.text

        yield run, stream
