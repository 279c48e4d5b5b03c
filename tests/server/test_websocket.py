import asyncio
import json
import socket as sockets

import pytest
from websockets import ConnectionClosed, InvalidStatus

from headwaiter.runtime.records import Records
from headwaiter.storage import keys
from tests.server.harness import eventually, on_every_database, seqs, served, text_of
from tests.server.teams import Story


async def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            await socket.frame()
    return closed.value.rcvd.code


async def test_many_runs_share_a_connection_and_each_result_comes_before_its_events(server):
    async with server.socket() as socket:
        for id in range(100):
            await socket.raw.send(json.dumps({"id": id, "op": "start", "goal": f"number {id}"}))
        goals, events, finished = {}, {}, 0
        while finished < 100:
            frame = await socket.frame()
            if "result" in frame:
                goals[frame["result"]["id"]], events[frame["result"]["id"]] = frame["id"], []
            else:
                events[frame["event"]["run_id"]].append(frame["event"])
                finished += frame["event"]["type"] == "run.finished"
    for run_id, own in events.items():
        assert seqs(own) == list(range(1, own[-1]["seq"] + 1))
        assert text_of(own) == f"You said: number {goals[run_id]}"


async def test_a_browser_signs_in_by_its_first_frame_and_confirms_in_words(server, desk):
    async with server.socket(None) as socket:
        assert (await socket.ok("auth", key=await server.token("ann")))["user"] == "ann"
        run = await socket.ok("start", goal="move", thread="t")
        events = await socket.until("run.waiting")
        assert events[-1]["answer"] == "Move to 1 Sample Road?"
        assert (await socket.ok("start", goal="yes", thread="t"))["id"] == run["id"]
        events += await socket.until("run.finished")
    assert seqs(events) == sorted(set(seqs(events))) and desk.written == ["move"]


async def test_a_socket_that_does_not_sign_in_is_closed(server, monkeypatch):
    for first in ('{"op": "auth", "key": "wrong"}', '{"op": "start", "goal": "hi"}', "{", b"binary"):
        async with server.socket(None) as socket:
            await socket.raw.send(first)
            assert await close_code(socket) == 1008
    monkeypatch.setattr("headwaiter.server.websocket.AUTH_SECONDS", 0.01)
    async with server.socket(None) as socket:
        assert await close_code(socket) == 1008
    with pytest.raises(InvalidStatus, match="401"):
        async with server.socket("wrong"):
            pass
    assert await server.runtime.runs() == []


async def test_malformed_frames_get_errors_and_leave_the_connection_and_its_runs_alone(server, desk):
    async with server.socket() as socket:
        await socket.ok("start", goal="hold")
        await socket.until("tool.started")
        deep = '{"id": ' + "[" * 70 + "]" * 70 + "}"
        frames = [
            "{",
            "7",
            b"\x00",
            "{}",
            '{"op": []}',
            '{"op": "dance"}',
            '{"op": "start", "goal": 7}',
            deep,
        ]
        for frame in frames:
            await socket.raw.send(frame)
            assert (await socket.frame())["error"]["status"] in (400, 422)
        nested = json.loads('{"a": ' * 100 + "1" + "}" * 100)
        assert "64 deep" in (await socket.ask("start", goal="hi", context=nested))["error"]["detail"]
        desk.release.set()
        assert (await socket.until("run.finished"))[-1]["answer"] == "Held."


async def test_a_frame_over_a_megabyte_closes_the_connection_but_not_its_run(server, desk):
    async with server.socket() as socket:
        run = await socket.ok("start", goal="hold")
        await socket.raw.send('{"id": "fits", "op": "me"}'.ljust(2**20))
        while (await socket.frame()).get("id") != "fits":
            pass
        with pytest.raises(ConnectionClosed):
            await socket.raw.send(" " * (2**20 + 1))
            while True:
                await socket.frame()
        assert socket.raw.close_code == 1009
    desk.release.set()
    assert (await server.runtime.wait(run["id"])).status == "done"


async def test_subscriptions_are_limited_and_unsubscribing_makes_room(server, monkeypatch):
    monkeypatch.setattr("headwaiter.server.subscriptions.MOST_SUBSCRIPTIONS", 2)
    ids = [(await server.run("refund"))["id"] for _ in range(3)]
    async with server.socket() as socket:
        for id in (*ids[:2], ids[0]):
            await socket.ok("subscribe", run_id=id)
        assert (await socket.ask("subscribe", run_id=ids[2]))["error"]["status"] == 429
        assert (await socket.ask("start", goal="hi"))["error"]["status"] == 429
        await socket.ok("unsubscribe", run_id=ids[0])
        await socket.ok("subscribe", run_id=ids[2])
        socket.unread.clear()
        for id in (ids[0], ids[2]):
            await server.ok(f"POST /v1/runs/{id}/cancel")
        assert ids[0] not in {event["run_id"] for event in await socket.until("run.finished")}


async def test_requests_that_wait_are_limited_and_do_not_stop_the_socket_being_read(server, monkeypatch):
    monkeypatch.setattr("headwaiter.server.websocket.MOST_WAITS", 70)
    run = await server.ok("POST /v1/runs", {"goal": "hold"})
    async with server.socket() as socket:
        for _ in range(70):
            await socket.raw.send(json.dumps({"id": "waits", "op": "get", "run_id": run["id"], "wait": 3600}))
        assert (await socket.ask("get", run_id=run["id"], wait=1))["error"]["status"] == 429
        await socket.ok("cancel", run_id=run["id"])
        assert [(await socket.frame())["result"]["status"] for _ in range(70)] == ["cancelled"] * 70


async def test_a_subscription_that_will_never_see_the_end_says_so(server):
    done, waiting = await server.run("hi"), await server.run("refund", user="ann")
    async with server.socket() as socket:
        await socket.ok("subscribe", run_id=done["id"], after=999)
        assert await socket.frame() == {"unsubscribed": done["id"]}
        await socket.ok("subscribe", run_id=waiting["id"])
        await socket.until("run.waiting")
        await server.ok("POST /v1/erase", {"user": "ann"})
        assert (await socket.frame())["error"]["code"] == "not_found"


async def test_a_client_that_drops_mid_answer_gets_each_event_once_and_the_whole_text(db):
    story = Story()
    async with served(story.team(), db) as server:
        async with server.socket() as socket:
            run = await socket.ok("start", goal="Tell me")
            before = await socket.until("text.delta")
            socket.raw.transport.abort()
        async with server.socket() as socket:
            await socket.ok("subscribe", run_id=run["id"], after=seqs(before)[-1])
            after = await socket.until("text.delta")
            assert text_of(after) == story.beginning
            story.go_on.set()
            after += await socket.until("run.finished")
    assert seqs(before + after) == list(range(1, after[-1]["seq"] + 1))
    assert text_of(after) == after[-1]["answer"] == Story.WHOLE


async def test_cancelling_mid_answer_keeps_the_text_and_hangs_up_on_the_model(db):
    story = Story()
    async with (
        story.model.serve() as model,
        served(story.team(model.model()), db) as server,
        server.socket() as socket,
    ):
        run = await socket.ok("start", goal="Tell me")
        await socket.until("text.delta")
        await socket.ok("cancel", run_id=run["id"])
        end = (await socket.until("run.finished"))[-1]
        await story.hung_up.wait()
    assert (end["status"], end["answer"]) == ("cancelled", story.beginning)


async def test_a_reader_that_has_stalled_delays_nobody_queues_nothing_and_loses_nothing(server):
    ids = [(await server.run(goal))["id"] for goal in ("look " + "x" * 190_000, "refund")]
    narrow = sockets.socket()
    narrow.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 4096)
    narrow.connect(("127.0.0.1", server.port))
    async with server.socket(sock=narrow, max_queue=1) as stalled:
        await stalled.ok("subscribe", run_id=ids[1])
        events = await stalled.until("run.waiting")
        for id in range(300):  # 57 MB of replies
            await stalled.raw.send(json.dumps({"id": id, "op": "subscribe", "run_id": ids[0], "after": 999}))
        transport = await eventually(backed_up)

        item = (await server.runtime.inbox())[0]
        await server.ok(f"POST /v1/inbox/{item.id}", {"action": "approve"})
        assert (await server.ok(f"GET /v1/runs/{ids[1]}?wait=60"))["status"] == "done"
        assert transport.get_write_buffer_size() < 2**20

        while events[-1]["type"] != "run.finished":
            events += [frame["event"]] if "event" in (frame := await stalled.frame()) else []
    assert seqs(events) == list(range(1, events[-1]["seq"] + 1))


def backed_up():
    transports = asyncio.get_running_loop()._transports.values()
    return next((each for each in transports if each.get_write_buffer_size() > 2**16), None)


@on_every_database
async def test_a_watcher_hears_items_open_and_close_whichever_process_decides(server, db):
    earlier = await server.run("refund")
    async with server.socket(await server.key("reviewer")) as socket:
        assert (await socket.ok("watch_inbox"))["data"] == earlier["inbox"]
        await server.run("move", user="ann")
        run = await server.run("refund")
        assert (await socket.frame())["event"]["item"] == run["inbox"][0]

        async with Records(db) as elsewhere:
            await elsewhere.resolve(earlier["inbox"][0]["id"], "reject", text="No.", by="night-shift")
        closed = (await socket.frame())["event"]
        assert (closed["type"], closed["run_id"], closed["by"]) == (
            "inbox.resolved",
            earlier["id"],
            "night-shift",
        )

        await server.ok(f"POST /v1/runs/{run['id']}/cancel")
        closed = (await socket.frame())["event"]
        assert (closed["type"], closed["item_id"]) == ("inbox.withdrawn", run["inbox"][0]["id"])


@on_every_database
async def test_keys_and_tokens_work_on_every_server_until_revoked_open_sockets_included(server, desk, db):
    id, key = await server.runtime.database.write(lambda sql: keys.create(sql, "acme", keys.Role.CLIENT))
    token = await server.token("ann", key=key)
    async with (
        served(desk.team(), db) as second,
        second.socket(key) as by_key,
        second.socket(token) as by_token,
        second.socket() as bystander,
    ):
        await by_token.ok("subscribe", run_id=(await server.run("look", key=token))["id"])
        await server.runtime.database.write(lambda sql: keys.revoke(sql, id))
        assert [(await second.call("GET /v1/me", key=each)).status for each in (key, token)] == [401, 401]
        assert [await close_code(each) for each in (by_key, by_token)] == [1008, 1008]
        await bystander.ok("me")


@on_every_database
async def test_erasing_a_user_closes_their_sockets_and_withdraws_their_items_on_every_server(server, db):
    ann, bob = await server.token("ann"), await server.token("bob")
    run = await server.run("refund", user="ann")
    async with server.socket(ann) as erased, server.socket(bob) as bystander, server.socket() as watcher:
        await watcher.ok("watch_inbox")
        async with Records(db) as elsewhere:
            await elsewhere.erase("ann")
        assert await close_code(erased) == 1008
        about = {"run_id": run["id"], "item_id": run["inbox"][0]["id"]}
        assert await watcher.until("inbox.withdrawn") == [{"type": "inbox.withdrawn", **about}]
        await bystander.ok("me")


async def test_a_token_expires_and_its_socket_with_it(server):
    token = await server.token("ann", expires_in=1)
    async with server.socket(None) as socket:
        await socket.ask("auth", key=token)
        assert await close_code(socket) == 1008

    async def refused():
        return (await server.call("GET /v1/me", key=token)).status == 401

    await eventually(refused)


async def test_one_user_cannot_take_all_the_sockets(server, monkeypatch):
    monkeypatch.setattr("headwaiter.server.gate.STAYS_A_USER", 1)
    async with server.socket(await server.token("ann")) as first:
        await first.ok("me")
        async with server.socket(await server.token("ann")) as second:
            assert await close_code(second) == 1013
