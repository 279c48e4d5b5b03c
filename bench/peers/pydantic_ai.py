"""Pydantic AI on Chat Completions, with its agents fanned out by `gather`."""

import asyncio
from contextlib import asynccontextmanager

from pydantic_ai import Agent, NativeOutput
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from bench.peers import workload
from bench.peers.shared import Plan, openai_client


@asynccontextmanager
async def system(url, db):
    async with openai_client(url) as client:
        model = OpenAIChatModel(workload.MODEL, provider=OpenAIProvider(openai_client=client))
        planner = Agent(model, instructions=workload.PLANNER, output_type=NativeOutput(Plan))
        writer = Agent(model, instructions=workload.WRITER)
        desks = {
            desk: Agent(model, instructions=workload.instructions(desk), tools=workload.tools(desk))
            for desk in workload.desks()
        }

        async def research(goal):
            plan = (await planner.run(goal)).output
            results = await asyncio.gather(*(desks[task.owner].run(task.instruction) for task in plan.tasks))
            return workload.brief(goal, [result.output for result in results])

        async def run(goal):
            return (await writer.run(await research(goal))).output

        async def stream(goal):
            async with writer.run_stream(await research(goal)) as result:
                async for text in result.stream_text(delta=True, debounce_by=None):
                    yield text

        yield run, stream
