"""What the frameworks have in common: the plan's shape, and one tuned OpenAI client."""

from typing import Literal

import httpx2
from openai import AsyncOpenAI, DefaultAioHttpClient
from pydantic import BaseModel


class Task(BaseModel):
    id: str
    owner: str
    instruction: str
    after: list[str]


class Plan(BaseModel):
    decision: Literal["delegate", "reply", "ask_human"]
    tasks: list[Task]
    text: str


def openai_client(url: str) -> AsyncOpenAI:
    """On the aiohttp transport, with room and patience enough that a burst neither queues nor times out."""
    transport = DefaultAioHttpClient(limits=httpx2.Limits(max_connections=4096, keepalive_expiry=60))
    return AsyncOpenAI(base_url=url, api_key="mock", http_client=transport, timeout=600, max_retries=0)
