"""The floor for relaying text: aiohttp and orjson between a model's stream and a WebSocket, and no more."""

import asyncio
import os

import aiohttp
import orjson
import uvloop
from aiohttp import web

from bench.measure import settle_collector
from bench.peers import workload

PROMPT = workload.brief(workload.GOAL, [workload.finding(desk) for desk in workload.desks()])
ASK = {"model": workload.MODEL, "stream": True, "messages": [{"role": "user", "content": PROMPT}]}


async def main():
    async def relay(request):
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)

        async def send(**event):
            await socket.send_frame(orjson.dumps({"event": event}), aiohttp.WSMsgType.TEXT)

        async for _ in socket:
            async with session.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=ASK) as reply:
                async for line in reply.content:
                    if line.startswith(b"data: {"):
                        for choice in orjson.loads(line[6:])["choices"]:
                            if text := choice["delta"].get("content"):
                                await send(type="text.delta", text=text)
            await send(type="run.finished")
        return socket

    app = web.Application()
    app.router.add_get("/v1/ws", relay)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    settle_collector()
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        print(f"Relaying at http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main())
