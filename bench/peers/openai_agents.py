"""The OpenAI Agents SDK on Chat Completions, with its agents fanned out by `gather`."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial

from agents import Agent, AgentOutputSchema, OpenAIChatCompletionsModel, Runner, function_tool

from bench.peers import workload
from bench.peers.shared import Plan, openai_client


@asynccontextmanager
async def system(url, db):
    async with openai_client(url) as client:
        agent = partial(Agent, model=OpenAIChatCompletionsModel(workload.MODEL, client))
        # Given the bare class, the SDK would build its schema again for every run.
        planner = agent("planner", instructions=workload.PLANNER, output_type=AgentOutputSchema(Plan))
        writer = agent("writer", instructions=workload.WRITER)
        desks = {
            desk: agent(
                desk,
                instructions=workload.instructions(desk),
                tools=[*map(function_tool, workload.tools(desk))],
            )
            for desk in workload.desks()
        }

        async def research(goal):
            plan = (await Runner.run(planner, goal)).final_output
            results = await asyncio.gather(
                *(Runner.run(desks[task.owner], task.instruction) for task in plan.tasks)
            )
            return workload.brief(goal, [result.final_output for result in results])

        async def run(goal):
            return (await Runner.run(writer, await research(goal))).final_output

        async def stream(goal):
            async for event in Runner.run_streamed(writer, await research(goal)).stream_events():
                if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                    yield event.data.delta

        yield run, stream
