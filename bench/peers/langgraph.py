"""LangGraph: `Send` fans out to one subgraph a specialist, with or without a checkpointer."""

import operator
from contextlib import asynccontextmanager
from typing import Annotated, TypedDict
from uuid import uuid4

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Send

from bench.peers import workload
from bench.peers.shared import Plan, openai_client


class State(TypedDict):
    goal: str
    tasks: list[dict]
    findings: Annotated[list[str], operator.add]
    answer: str


def specialist(model, desk):
    """The usual loop of a model and its tools, with the tools bound once."""
    tools = [*map(tool, workload.tools(desk))]
    bound = model.bind_tools(tools)

    async def ask(state):
        return {
            "messages": [await bound.ainvoke([("system", workload.instructions(desk)), *state["messages"]])]
        }

    # Every node and edge is async, since LangGraph sends a plain function to a thread.
    async def tools_or_end(state):
        return "tools" if state["messages"][-1].tool_calls else []

    graph = StateGraph(MessagesState).add_node("ask", ask).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "ask").add_conditional_edges("ask", tools_or_end).add_edge("tools", "ask")
    return graph.compile()


def supervisor(model):
    # Only the write-up is streamed, as in the other peers.
    quiet = model.model_copy(update={"disable_streaming": True, "tags": [TAG_NOSTREAM]})
    planner = quiet.with_structured_output(Plan)
    desks = {desk: specialist(quiet, desk) for desk in workload.desks()}

    async def plan(state):
        made = await planner.ainvoke([("system", workload.PLANNER), ("user", state["goal"])])
        return {"tasks": [task.model_dump() for task in made.tasks]}

    async def fan_out(state):
        return [Send("work", task) for task in state["tasks"]]

    async def work(task):
        done = await desks[task["owner"]].ainvoke({"messages": [("user", task["instruction"])]})
        return {"findings": [done["messages"][-1].content]}

    async def write(state):
        brief = workload.brief(state["goal"], state["findings"])
        return {"answer": (await model.ainvoke([("system", workload.WRITER), ("user", brief)])).content}

    graph = StateGraph(State).add_node(plan).add_node(work).add_node(write)
    return graph.add_edge(START, "plan").add_conditional_edges("plan", fan_out).add_edge("work", "write")


@asynccontextmanager
async def checkpointer(db):
    """Each is imported only by the variant that uses it, so that the others' memory is their own."""
    if db is None:
        yield None
    elif "://" in db:
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

        async with AsyncPostgresSaver.from_conn_string(db) as saver:
            await saver.setup()
            yield saver
    else:
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        async with AsyncSqliteSaver.from_conn_string(db) as saver:
            yield saver


def new_thread():
    return {"configurable": {"thread_id": uuid4().hex}}


@asynccontextmanager
async def system(url, db):
    async with openai_client(url) as client, checkpointer(db) as saver:
        model = ChatOpenAI(
            model=workload.MODEL,
            base_url=url,
            api_key="mock",
            root_async_client=client,
            async_client=client.chat.completions,
        )
        graph = supervisor(model).compile(checkpointer=saver)

        async def run(goal):
            return (await graph.ainvoke({"goal": goal}, new_thread()))["answer"]

        async def stream(goal):
            async for message, where in graph.astream({"goal": goal}, new_thread(), stream_mode="messages"):
                if where["langgraph_node"] == "write":
                    yield message.content

        yield run, stream
