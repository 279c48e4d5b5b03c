"""Agno, with its agents fanned out by `gather` and no database."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial

from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.run.agent import RunContentEvent
from agno.tools import tool

from bench.peers import workload
from bench.peers.shared import Plan, openai_client


@asynccontextmanager
async def system(url, db):
    async with openai_client(url) as client:
        agent = partial(Agent, model=OpenAIChat(workload.MODEL, async_client=client), telemetry=False)
        planner = agent(instructions=workload.PLANNER, output_schema=Plan)
        writer = agent(instructions=workload.WRITER)
        desks = {
            desk: agent(instructions=workload.instructions(desk), tools=[*map(tool, workload.tools(desk))])
            for desk in workload.desks()
        }

        async def research(goal):
            plan = (await planner.arun(goal)).content
            results = await asyncio.gather(*(desks[task.owner].arun(task.instruction) for task in plan.tasks))
            return workload.brief(goal, [result.content for result in results])

        async def run(goal):
            return (await writer.arun(await research(goal))).content

        async def stream(goal):
            async for event in writer.arun(await research(goal), stream=True):
                if isinstance(event, RunContentEvent) and event.content:
                    yield event.content

        yield run, stream
