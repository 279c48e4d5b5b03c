"""`headwaiter serve` as a process: killed, stopped, short of disk, and given bad requests."""

import asyncio
import json
import os
import re
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from websockets import ConnectionClosed

from headwaiter.client import Client
from headwaiter.errors import BadInput
from tests.cli.harness import headwaiter
from tests.server.harness import ADMIN, Process, eventually, seqs, served, text_of
from tests.server.teams import PRIVATE, Story

DESK, STORY = "tests.server.teams:team", "tests.server.teams:story"


async def keys_command(*arguments):
    printed = await asyncio.to_thread(headwaiter, "keys", *arguments)
    assert printed.status == 0, printed.err
    return printed.out


async def test_the_first_key_is_shown_once_and_keys_are_managed_beside_a_running_server(db, tmp_path):
    with Process(DESK, db, tmp_path, env={"HEADWAITER_API_KEY": ""}) as server:
        assert server.url.startswith("http://127.0.0.1:")
        admin, link = re.search(r"(hw_\w+)\n.*/#key=(\w+)", server.out.read_text()).groups()
        assert [(await server.ok("GET /v1/me", key=key))["role"] for key in (admin, link)] == ["admin"] * 2
        assert (await server.call("GET /v1/me", key=None)).status == 401

        made = json.loads(await keys_command("create", "--tenant=acme", "--db", db, "--json"))
        run = await server.run("refund anns-own-words", key=made["key"])
        await server.call("GET /v1/runs?search=anns-own-words", key=made["key"])
        await server.call("GET /anns-own-words", key=made["key"])
        await keys_command("revoke", made["id"], "--db", db)
        assert (await server.call("GET /v1/me", key=made["key"])).status == 401
        listed = await keys_command("list", "--db", db)
        assert re.search(rf"{made['id']} +acme +client .* revoked", listed)

        server.process.terminate()
        assert server.process.wait() == 0
        server.start()
        assert "hw" not in server.out.read_text()

    log = server.log.read_text()
    lines = [json.loads(line) for line in log.splitlines()]
    assert {line.get("trace_id") for line in lines if line.get("run_id") == run["id"]} == {run["trace_id"]}
    assert "anns-own-words" not in log and PRIVATE not in log
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("*.db*") if file.is_file())
    for secret in (admin, link, made["key"]):
        assert secret not in log + listed and secret.encode() not in stored


async def test_a_server_killed_mid_stream_gives_reconnecting_clients_each_event_once(db, tmp_path):
    with Process(STORY, db, tmp_path, env={"STORY_PAUSES": "1"}) as server:
        async with server.socket() as socket:
            run = await socket.ok("start", goal="Tell me")
            events, updates = await socket.until("text.delta"), []
        async with Client(server.url, ADMIN) as client:
            async for update in client.events(run["id"]):
                updates.append(update)
                if update.type == "text.delta" and server.env.pop("STORY_PAUSES", None):
                    server.kill()
                    restarting = asyncio.create_task(asyncio.to_thread(server.start))
            await restarting
        async with server.socket() as socket:
            await socket.ok("subscribe", run_id=run["id"], after=seqs(events)[-1])
            events += await socket.until("run.finished")

    every = list(range(1, events[-1]["seq"] + 1))
    assert seqs(events) == [update.seq for update in updates if hasattr(update, "seq")] == every
    since_reset = updates[[update.type for update in updates].index("text.reset") :]
    assert text_of(events) == "".join(u.text for u in since_reset if u.type == "text.delta") == Story.WHOLE


async def test_sigterm_tells_clients_to_come_back_and_the_run_goes_on_at_the_next_start(db, tmp_path):
    with Process(STORY, db, tmp_path, env={"STORY_PAUSES": "1"}) as server:
        async with server.socket() as socket:
            run = await socket.ok("start", goal="Tell me")
            await socket.until("text.delta")
            polling = asyncio.create_task(server.run("Tell me too"))

            async def both_started():
                return len((await server.ok("GET /v1/runs"))["data"]) == 2

            await eventually(both_started)
            server.process.terminate()
            with pytest.raises(ConnectionClosed, match="1012"):
                await socket.until("run.finished")
        accepted = await polling
        assert server.process.wait() == 0
        del server.env["STORY_PAUSES"]
        server.start()
        assert (await server.call("GET /v1/me", headers={"Long": "x" * 9000})).status == 400
        for each in (run, accepted):
            assert (await server.ok(f"GET /v1/runs/{each['id']}?wait=60"))["answer"] == Story.WHOLE
    assert {json.loads(line)["level"] for line in server.log.read_text().splitlines()} == {"info"}


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's file-size limit")
async def test_a_full_disk_is_a_503_that_loses_nothing_and_passes_when_there_is_room(db, tmp_path):
    with Process(DESK, db, tmp_path) as server:
        room = Path(f"{db}-wal").stat().st_size + 600_000
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        accepted = []
        while (reply := await server.call("POST /v1/runs", {"goal": "look"})).status == 202:
            accepted.append(reply.json["id"])
        assert accepted and (reply.status, reply.headers["Retry-After"]) == (503, "1")

        async def readiness_is(status):
            return (await server.call("GET /readyz")).status == status

        await eventually(lambda: readiness_is(503))
        assert (await server.call("GET /healthz")).status == 200
        await server.ok(f"GET /v1/runs/{accepted[-1]}")

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        await eventually(lambda: readiness_is(200))
        accepted.append((await server.run("look"))["id"])
        for id in accepted:
            assert (await server.ok(f"GET /v1/runs/{id}?wait=60"))["answer"] == "It has shipped."
        assert len((await server.ok("GET /v1/runs?limit=1000"))["data"]) == len(accepted)


async def test_a_log_that_nobody_reads_holds_up_neither_requests_nor_the_exit(db, tmp_path):
    os.mkfifo(tmp_path / "serve.log")
    unread = os.open(tmp_path / "serve.log", os.O_RDONLY | os.O_NONBLOCK)
    with open(tmp_path / "serve.log", "wb", buffering=0) as pipe, suppress(BlockingIOError):
        os.set_blocking(pipe.fileno(), False)
        while True:
            os.write(pipe.fileno(), b"\n" * 4096)
    with Process(DESK, db, tmp_path) as server:
        for _ in range(10):
            await server.ok("GET /v1/me")
        server.process.terminate()
        assert server.process.wait() == 0
    os.close(unread)


async def test_schemathesis_finds_no_server_error_and_no_reply_that_breaks_the_document(desk, db, tmp_path):
    desk.release.set()
    async with served(desk.team(), db, rate=100_000) as server:
        await server.run("refund")
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
            *(f"-HAuthorization: Bearer {ADMIN}", "--request-timeout=60"),
            "--checks=not_a_server_error,response_schema_conformance,content_type_conformance",
            *("--phases=fuzzing", "--max-examples=8", "--generation-deterministic"),
        ]
        done = await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]


async def test_a_second_server_says_that_the_port_is_taken(server, desk, db):
    with pytest.raises(BadInput, match=r"already in use.*--port\."):
        async with served(desk.team(), db, port=server.port):
            pass


async def test_reload_serves_the_changed_team_even_as_a_background_job(db, tmp_path):
    def write(reply):
        team = f'Team("t", [Specialist("s", "All")], ScriptedModel(), rules=[Rule("hi", reply="{reply}")])'
        imports = (
            "from headwaiter import Rule, Specialist, Team\nfrom headwaiter.testing import ScriptedModel"
        )
        (tmp_path / "mine.py").write_text(f"{imports}\nteam = {team}\n")

    write("Before.")
    deaf = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    with Process("mine.py", db, tmp_path, "--reload", cwd=tmp_path, preexec_fn=deaf) as server:
        try:
            assert (await server.run("hi"))["answer"] == "Before."
            write("And after.")
            (server.url,) = await eventually(lambda: re.findall(r" at (\S+)\n", server.out.read_text())[1:])
            assert (await server.run("hi"))["answer"] == "And after."
        finally:
            server.process.terminate()
            server.process.wait()


def test_the_served_demo_prints_a_link_that_signs_in_even_where_a_key_is_set(db):
    command = [sys.executable, "-m", "headwaiter", "demo", "--serve", "--port", "0"]
    env = os.environ | {"HEADWAITER_API_KEY": ADMIN}
    with subprocess.Popen(
        command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            assert "/#key=hwt_" in next(line for line in demo.stdout if line.startswith("Console"))
        finally:
            demo.terminate()
