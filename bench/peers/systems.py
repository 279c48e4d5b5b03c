"""The systems that are compared, and where each runs: its interpreter, its variables and its database."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit
from uuid import uuid4

ROOT = Path(__file__).parents[2]
ENVS = ROOT / "bench" / ".envs"
REQUIREMENTS = Path(__file__).parent / "requirements"


@dataclass(frozen=True)
class System:
    title: str
    module: str
    """Names its file here, its requirements and its environment."""
    store: Literal["sqlite", "postgres"] | None = None
    imports: str | None = None
    """What a program that uses it starts with, where that is timed."""


SYSTEMS = {
    "headwaiter": System(
        "Headwaiter", "ours", "sqlite", imports="from headwaiter import Team, Specialist, Runtime, tool"
    ),
    "agent-framework": System("Microsoft Agent Framework", "agent_framework"),
    "agno": System("Agno", "agno"),
    "openai-agents": System("OpenAI Agents SDK", "openai_agents"),
    "pydantic-ai": System("Pydantic AI", "pydantic_ai"),
    "langgraph": System(
        "LangGraph",
        "langgraph",
        imports="from langgraph.graph import StateGraph; from langchain_openai import ChatOpenAI",
    ),
    "langgraph-sqlite": System("LangGraph with SQLite", "langgraph", "sqlite"),
    "langgraph-postgres": System("LangGraph with PostgreSQL", "langgraph", "postgres"),
    "headwaiter-postgres": System("Headwaiter with PostgreSQL", "ours", "postgres"),
    "bare": System("Bare aiohttp (the floor)", "bare"),
}

# A developer's own keys, exporters and proxies must neither change a figure nor carry anything out.
NOT_INHERITED = ("OPENAI_", "AZURE_", "HEADWAITER_", "OTEL_", "LANGCHAIN_", "LANGSMITH_", "LOGFIRE_", "AGNO_")
SETTINGS = {
    "PYTHONDONTWRITEBYTECODE": "",  # Or every import would be timed with its compilation.
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "ENABLE_INSTRUMENTATION": "false",
    "AGNO_TELEMETRY": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
}


def variables() -> dict[str, str]:
    return SETTINGS | {
        name: value
        for name, value in os.environ.items()
        if name not in SETTINGS and not name.startswith(NOT_INHERITED) and not name.upper().endswith("_PROXY")
    }


@cache
def interpreter(module: str) -> str:
    """The Python that runs a system. A peer's environment is built again whenever a pin changes."""
    if module == "ours":
        return sys.executable
    env = ENVS / module
    python, stamp = str(env / "bin" / "python"), env / "pins.txt"
    pins = sys.version + "".join(
        (REQUIREMENTS / f"{name}.txt").read_text() for name in ("bare", "shared", module)
    )
    if not stamp.exists() or stamp.read_text() != pins:
        print(f"Installing {module} in {env.relative_to(ROOT)}", file=sys.stderr)
        shutil.rmtree(env, ignore_errors=True)
        for command in install_commands(str(env), python, str(REQUIREMENTS / f"{module}.txt")):
            subprocess.run(command, stdout=sys.stderr, check=True)
        # Compiles its bytecode, which would otherwise count against the first round.
        subprocess.run([python, "-c", f"import bench.peers.{module}"], cwd=ROOT, env=variables(), check=True)
        stamp.write_text(pins)
    return python


def install_commands(env: str, python: str, requirements: str) -> list[list[str]]:
    if uv := shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent):
        return [
            [uv, "venv", "--quiet", "--python", sys.executable, env],
            [uv, "pip", "install", "--quiet", "--python", python, "-r", requirements],
        ]
    return [
        [sys.executable, "-m", "venv", env],
        [python, "-m", "pip", "install", "--quiet", "-r", requirements],
    ]


@contextmanager
def scratch_database(system: System, postgres: str | None) -> Iterator[tuple[str | None, Callable[[], int]]]:
    """An empty database of the system's kind, and a function that gives its size in bytes."""
    if system.store is None:
        yield None, lambda: 0
    elif system.store == "sqlite":
        ENVS.mkdir(exist_ok=True)
        # Not the usual temporary folder, which may be in memory, where waiting for the disk is free.
        with tempfile.TemporaryDirectory(dir=ENVS, prefix="db-") as folder:
            yield f"{folder}/runs.db", lambda: sum(file.stat().st_size for file in Path(folder).rglob("*"))
    else:
        name = f"bench_{uuid4().hex}"
        server = urlsplit(postgres)
        url = f"{server.scheme}://{server.netloc}/{name}?{server.query}".removesuffix("?")
        size = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"
        asyncio.run(query(postgres, f"CREATE DATABASE {name}"))
        try:
            yield url, lambda: asyncio.run(query(url, size))
        finally:
            asyncio.run(query(postgres, f"DROP DATABASE {name} WITH (FORCE)"))


async def query(url: str, sql: str) -> Any:
    import asyncpg  # An extra, which only --postgres needs.

    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(sql)
    finally:
        await connection.close()
