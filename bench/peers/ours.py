"""Headwaiter, with its defaults: the journal on disk, validation and limits."""

from contextlib import asynccontextmanager

from bench.standard import make_team
from headwaiter import Runtime


@asynccontextmanager
async def system(url, db):
    async with Runtime(make_team(url), db=db) as runtime:

        async def run(goal):
            return (await runtime.run(goal)).answer

        async def stream(goal):
            started = await runtime.start(goal)
            async for event in runtime.events(started.id):
                if event.type == "text.delta":
                    yield event.text

        yield run, stream
