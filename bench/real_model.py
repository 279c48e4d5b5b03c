"""Runs on a real, very small language model: each must end or reach a person, with valid messages.

The model is far too weak to serve customers, which makes it a good source of replies that nobody scripted.
"""

import asyncio
import json
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from bench.measure import spread, table
from headwaiter import Limits, Model, Runtime, Specialist, Team, ToolError, tool
from headwaiter.protocol.codec import to_json
from headwaiter.schemas import validator

HOST = "127.0.0.1"
Store = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Outcome:
    status: str
    items: list[str]
    """The kinds of its open inbox items."""
    messages: int
    invalid: list[str]
    tool_results: int
    """Calls that ran and returned a record from the store."""
    right: bool
    """It ended with an answer that has the order's true status in it."""
    model_calls: int
    seconds: float


@contextmanager
def serving(script: Path, size: str) -> Iterator[str]:
    """Start the model's server on a free loopback port, and give its base URL once it is ready."""
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([script, size, str(port), "--threads", "1"], **quiet) as server:
        try:
            while not is_ready(port):
                with suppress(subprocess.TimeoutExpired):
                    raise RuntimeError(f"{script} ended with status {server.wait(0.2)}.")
            yield f"http://{HOST}:{port}/v1"
        finally:
            server.kill()


def is_ready(port: int) -> bool:
    with closing(HTTPConnection(HOST, port, timeout=10)) as connection, suppress(OSError):
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def make_team(url: str, store: Store, *, planned: bool, steps: int = 4) -> Team:
    @tool(read_only=True)
    async def get_order(order_id: str) -> dict[str, str]:
        """Look up the status of an order by its id."""
        order = store["orders"].get("#" + order_id.removeprefix("#"))
        if order is None:
            raise ToolError("There is no such order.", hint="Copy the id from the user's message.")
        return {"order_id": order["order_id"], "status": order["status"]}

    @tool(read_only=True)
    async def list_products() -> list[str]:
        """List the products that the shop sells."""
        return [product["name"] for product in store["products"].values()]

    specialists = [Specialist("orders", "Order status and delivery", tools=[get_order])]
    if planned:
        specialists.append(Specialist("products", "What the shop sells", tools=[list_products]))
    model = Model(
        "smollm2",
        base_url=url,
        api_key="",
        tools="json",
        price=(0, 0),
        context_window=8192,
        max_output_tokens=160,
        timeout=600,
        settings={"temperature": 0},
    )
    # On a busy machine a step can take minutes, and a timeout would say nothing about the model.
    limits = Limits(steps=steps, tasks=3, deadline=600)
    return Team("shop", specialists=specialists, model=model, limits=limits)


async def ask_about(orders: list[dict[str, Any]], team: Team, db: str) -> list[Outcome]:
    async with Runtime(team, db=db) as runtime:
        return [await ask_once(runtime, order) for order in orders]


async def ask_once(runtime: Runtime, order: dict[str, Any]) -> Outcome:
    started = time.perf_counter()
    run = await runtime.run(f"What is the status of my order {order['order_id']}?")
    events = to_json(await runtime.history(run.id))
    messages = [event["message"] for event in events if event["type"] == "message"]
    return Outcome(
        status=run.status,
        items=[item.kind for item in run.inbox],
        messages=len(messages),
        invalid=[problem for message in messages if (problem := validator("message").problem(message))],
        tool_results=sum(event["type"] == "tool.finished" and event["outcome"] == "ok" for event in events),
        right=run.status == "done" and order["status"] in (run.answer or "").lower(),
        model_calls=run.usage.model_calls,
        seconds=time.perf_counter() - started,
    )


def read_store(data: Path) -> Store:
    return json.loads((data / "tau2-retail/db.json").read_bytes())


def summary(outcomes: list[Outcome]) -> dict[str, object]:
    kinds = Counter(kind for outcome in outcomes for kind in outcome.items)
    return {
        "Runs": len(outcomes),
        "Ended": sum(outcome.status == "done" for outcome in outcomes),
        "With the true status": sum(outcome.right for outcome in outcomes),
        "Reached a person": sum(outcome.status == "waiting" for outcome in outcomes),
        "Inbox items": ", ".join(f"{count} {kind}" for kind, count in kinds.most_common()),
        "Failed": sum(outcome.status == "failed" for outcome in outcomes),
        "Got a tool's result": sum(outcome.tool_results > 0 for outcome in outcomes),
        "Messages": sum(outcome.messages for outcome in outcomes),
        "Invalid messages": sum(len(outcome.invalid) for outcome in outcomes),
        "Model calls": sum(outcome.model_calls for outcome in outcomes),
        "Seconds a run": spread([outcome.seconds for outcome in outcomes]),
    }


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), default="../shared/data")
@click.option("--server", type=click.Path(exists=True, path_type=Path), default="../shared/tools/local-model")
@click.option("--size", type=click.Choice(["135M", "360M", "1.7B"]), default="360M", show_default=True)
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True, help="Runs for each team.")
def main(data: Path, server: Path, size: str, runs: int) -> None:
    store = read_store(data)
    orders = list(store["orders"].values())[:runs]
    with serving(server.resolve(), size) as url, TemporaryDirectory() as folder:
        alone, planned = (
            summary(
                asyncio.run(ask_about(orders, make_team(url, store, planned=planned), f"{folder}/runs.db"))
            )
            for planned in (False, True)
        )
    rows = [(name, alone[name], planned[name]) for name in alone]
    click.echo(table([f"SmolLM2 {size}", "One specialist", "Two and a planner"], rows))


if __name__ == "__main__":
    main()
