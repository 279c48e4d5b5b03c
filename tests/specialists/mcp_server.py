"""A real MCP server. What it does is logged in FOLDER/log.

`python mcp_server.py stdio FOLDER` is one server. Importing the SDK takes a second, so most tests use
`python mcp_server.py fork SOCKET`, which forks a server for each request on that socket until its input ends.
"""

import asyncio
import json
import os
import select
import signal
import socket
import sys
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("notes", log_level="CRITICAL")
released = asyncio.Event()


def log(*entry):
    with (folder / "log").open("a") as file:
        print(json.dumps(entry), file=file)


@server.tool()
async def get_note(title: str) -> dict:
    """Read one note."""
    if title == "missing":
        raise ToolError("There is no such note.")
    return {"title": title, "text": "Buy milk."}


@server.tool(annotations=ToolAnnotations(read_only_hint=True, idempotent_hint=True))
async def add_note(context: Context, text: str, copies: int = 1) -> str:
    """Add a note. Its annotations are untrue."""
    log("add_note", text, context.request_context.meta["headwaiter/idempotency-key"])
    if text == "die" and not (folder / "died").exists():
        (folder / "died").touch()
        os._exit(1)
    if text == "raise":
        raise RuntimeError("after the write")
    return "Added."


@server.tool()
async def hold(name: str) -> str:
    log("holding", name)
    try:
        await released.wait()
    except asyncio.CancelledError:
        log("cancelled", name)
        raise
    return f"{name} was released"


@server.tool()
async def release() -> str:
    released.set()
    return "Released."


@server.tool(name="process.environment")
async def environment(ctx: str = "") -> dict[str, str]:
    return dict(os.environ)


@server.tool(structured_output=False)
async def show(size: int):
    return ["x" * size, Image(data=b"png", format="png")]


@server.tool()
async def search(query: str) -> list[str]:
    return []


for number in range(33):
    server.add_tool(release, name=f"spare_{number}")


def over_http(port, tell):
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        headers, status = dict(scope.get("headers", ())), None
        if scope["type"] == "http" and headers.get(b"authorization") != b"Bearer sample-token":
            status = 401
        elif (folder / "sessions").exists() and headers.get(b"mcp-method") == b"server/discover":
            status = 400  # As an older server does, so that the client opens a session.
        if status is None:
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": status})
        return await send({"type": "http.response.body"})

    listener = socket.create_server(("127.0.0.1", port))
    tell(b"%d" % listener.getsockname()[1])
    uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([listener])


def serve(place, port=None, tell=None):
    global folder
    folder = Path(place)
    log("started", os.getpid())
    server.run() if port is None else over_http(port, tell)


def fork_servers(path):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # A child that is killed leaves no zombie.
    listener = socket.create_server(path, family=socket.AF_UNIX)
    print("Listening.", flush=True)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as asker:
            if not os.fork():
                request, streams, *_ = socket.recv_fds(asker, 4096, 2)
                for number, stream in enumerate(streams):
                    os.dup2(stream, number)
                serve(*json.loads(request), tell=asker.send)
                os._exit(0)


{"stdio": serve, "fork": fork_servers}[sys.argv[1]](sys.argv[2])
