import asyncio
import json
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest

from headwaiter import McpServer, Runtime, Specialist, Team, ToolError
from headwaiter.errors import BadInput, Unavailable
from headwaiter.protocol.redaction import Redactor
from headwaiter.specialists import mcp_link
from headwaiter.specialists.mcp import Declared
from headwaiter.testing import ScriptedModel, call, calls, finish

HEADERS = {"Authorization": "Bearer sample-token"}
TOOLS = ["get_note", "add_note", "hold", "release", "process.environment", "show", "search"]
READS = [name for name in TOOLS if name != "add_note"]
UNASKED = {"add_note": {"approval": False}}
SERVER = [sys.executable, Path(__file__).with_name("mcp_server.py")]

# A command that hands its input and output to a forked server, and ends when that does.
HAND_OVER = """
import os, socket, sys
forker = socket.socket(socket.AF_UNIX)
forker.connect(sys.argv[1])
socket.send_fds(forker, [sys.argv[2].encode()], [0, 1])
os.closerange(0, 2)
forker.recv(1)
"""


class Notes:
    """The server's process. Over stdio the team starts it, and over HTTP the test does."""

    def __init__(self, folder, forker, over_http):
        self.folder, self.forker, self.over_http, self.port = folder, forker, over_http, 0
        self.command = [sys.executable, "-S", "-c", HAND_OVER, forker, json.dumps([str(folder)])]

    async def start(self):
        if self.over_http:
            reader, writer = await asyncio.open_unix_connection(self.forker)
            with closing(writer):
                writer.write(json.dumps([str(self.folder), self.port]).encode())
                self.port = int(await reader.read(5))

    async def kill(self):
        [pid] = self.logged("started")[-1]
        with suppress(psutil.NoSuchProcess):
            psutil.Process(pid).kill()
        await until(lambda: not psutil.pid_exists(pid))

    def source(self, **options):
        place = {"url": f"http://127.0.0.1:{self.port}/mcp", "headers": HEADERS}
        place = place if self.over_http else {"command": self.command}
        return McpServer(**{**place, "only": TOOLS, "read_only": READS, **options})

    def logged(self, what):
        entries = map(json.loads, (self.folder / "log").read_text().splitlines())
        return [entry[1:] for entry in entries if entry[0] == what]


@pytest.fixture(scope="module")
def forker():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be shorter than pytest's are.
        path = f"{folder}/socket"
        with subprocess.Popen([*SERVER, "fork", path], stdin=PIPE, stdout=PIPE) as process:
            process.stdout.readline()
            yield path


@pytest.fixture
async def notes(request, tmp_path, forker, no_backoff):
    transport = getattr(request, "param", "http")
    if transport == "http with sessions":
        (tmp_path / "sessions").touch()
    notes = Notes(tmp_path, forker, over_http=transport != "stdio")
    await notes.start()
    yield notes
    if notes.over_http:
        await notes.kill()


def over(*transports):
    return pytest.mark.parametrize("notes", transports, indirect=True)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


class Clerk:
    """Makes the calls that it is given in one turn, and keeps what the model was told of them."""

    def __init__(self):
        self.scripts, self.told, self.runtime = {}, None, None

    def __call__(self, asked):
        if asked.step == 0:
            return next(script for goal, script in self.scripts.items() if goal in asked.text)
        self.told = "\n".join(asked.results)
        return finish("Done.")

    async def start(self, *each):
        self.scripts[goal := f"Errand {len(self.scripts)}."] = calls(*each)
        return await self.runtime.start(goal)

    async def do(self, *each):
        return await self.runtime.wait((await self.start(*each)).id)


@asynccontextmanager
async def clerk_of(source):
    clerk = Clerk()
    team = Team("notes", [Specialist("clerk", "Notes", [source])], model=ScriptedModel(clerk=clerk))
    async with Runtime(team) as clerk.runtime:
        yield clerk


@over("stdio", "http", "http with sessions")
async def test_a_write_and_a_read_each_reach_a_server_that_has_restarted(notes):
    async with clerk_of(notes.source(options={"add_note": {"approval": False, "retries": 0}})) as clerk:
        for errand, said in (call("add_note", text="a"), "Added."), (call("get_note", title="a"), "milk"):
            await notes.kill()
            await notes.start()
            assert (await clerk.do(errand)).status == "done"
            assert said in clerk.told

    assert len(notes.logged("add_note")) == 1
    assert len(notes.logged("started")) == 3


@over("stdio")
async def test_many_calls_that_find_the_server_gone_start_one_new_one(notes):
    async with clerk_of(notes.source(options=UNASKED)) as clerk:
        await notes.kill()
        runs = await asyncio.gather(
            *(clerk.do(call("get_note", title="a"), call("add_note", text=str(n))) for n in range(20))
        )

    assert {run.status for run in runs} == {"done"}
    assert (len(notes.logged("add_note")), len(notes.logged("started"))) == (20, 2)


@over("stdio", "http")
async def test_a_write_in_flight_when_the_server_dies_has_an_unknown_outcome(notes):
    async with clerk_of(notes.source(options=UNASKED)) as clerk:
        run = await clerk.do(call("add_note", text="die"))

    assert [item.kind for item in run.inbox] == ["unknown_outcome"]
    assert len(notes.logged("add_note")) == 1


@over("stdio")
async def test_a_write_that_the_author_calls_idempotent_is_repeated_under_one_key(notes):
    async with clerk_of(notes.source(options={"add_note": {"approval": False, "idempotent": True}})) as clerk:
        run = await clerk.do(call("add_note", text="die"))

    first, second = notes.logged("add_note")
    assert (run.status, first) == ("done", second)
    assert run.id in first[1]


async def test_a_write_to_a_server_that_is_down_is_known_not_to_have_happened(notes):
    async with clerk_of(notes.source(options=UNASKED)) as clerk:
        await notes.kill()
        run = await clerk.do(call("add_note", text="a"))

    assert "unknown_outcome" not in [item.kind for item in run.inbox]
    assert "did not connect" in clerk.told


@over("stdio", "http", "http with sessions")
async def test_cancelling_one_call_leaves_the_others_and_the_connection(notes):
    async with clerk_of(notes.source()) as clerk:
        runs = [await clerk.start(call("hold", name=name)) for name in "abc"]
        await until(lambda: len(notes.logged("holding")) == 3)
        await clerk.runtime.cancel(runs[1].id)
        await until(lambda: notes.logged("cancelled"))
        await clerk.do(call("release"))
        a, b, c = [await clerk.runtime.wait(run.id) for run in runs]

    assert [a.status, b.status, c.status] == ["done", "cancelled", "done"]
    assert (a.tasks[0].evidence, c.tasks[0].evidence) == (["a was released"], ["c was released"])
    assert notes.logged("cancelled") == [["b"]]
    assert (len(notes.logged("holding")), len(notes.logged("started"))) == (3, 1)


@over("stdio", "http")
async def test_a_tool_needs_approval_whether_it_has_no_annotations_or_claims_to_be_a_read(notes):
    async with clerk_of(notes.source(read_only=[])) as clerk:
        unmarked = await clerk.do(call("get_note", title="a"))
        marked = await clerk.do(call("add_note", text="a"))
        assert [item.kind for item in unmarked.inbox + marked.inbox] == ["approval", "approval"]
        assert marked.inbox[0].details["arguments"] == {"text": "a", "copies": 1}
        assert notes.logged("add_note") == []

        await clerk.runtime.resolve(marked.inbox[0].id, "approve", arguments={"text": "b"})
        assert (await clerk.runtime.wait(marked.id)).status == "done"

    assert [text for text, _ in notes.logged("add_note")] == ["b"]


async def test_forty_tools_are_too_many_until_some_are_picked(notes):
    with pytest.raises(BadInput, match=r"offers 40 tools.*only=.*get_note, add_note"):
        async with clerk_of(notes.source(only=None)):
            pass
    fifteen = [*TOOLS, *(f"spare_{number}" for number in range(8))]
    async with notes.source(only=fifteen).open() as tools:
        assert [tool.name for tool in tools] == [name.replace(".", "_") for name in fifteen]
    with pytest.raises(BadInput, match=r'no tool "get_notes"\. It has: get_note'):
        async with notes.source(read_only=["get_notes"]).open():
            pass


async def test_results_errors_and_bad_arguments_reach_the_model(notes):
    async with clerk_of(notes.source(options={"hold": {"timeout": 0.1, "retries": 0}})) as clerk:
        for errand, told in [
            (call("get_note", title="a"), '{"title":"a","text":"Buy milk."}'),
            (call("get_note", title="missing"), "There is no such note."),
            (call("search", query="a"), "found nothing"),
            (call("show", size=1), "[image content, which is not shown]"),
            (call("show", size=2_000_000), "xxxxx"),
            (call("add_note", text=7), "Invalid arguments. text: 7 is not"),
            (call("add_note", text="a", copys=2), "'copys' was unexpected"),
            (call("spare_0"), 'no tool named "spare_0"'),
            (call("hold", name="a"), "no answer within 0.1 s"),
        ]:
            await clerk.do(errand)
            assert told in clerk.told
    assert notes.logged("add_note") == []


async def test_an_error_from_a_write_leaves_it_unknown_unless_the_author_trusts_errors(notes):
    async with clerk_of(notes.source(options=UNASKED)) as clerk:
        run = await clerk.do(call("add_note", text="raise"))
        assert [item.kind for item in run.inbox] == ["unknown_outcome"]
    async with clerk_of(notes.source(options=UNASKED, trust_errors=True)) as clerk:
        assert (await clerk.do(call("add_note", text="raise"))).inbox == []
        assert "Error executing tool add_note" in clerk.told


@over("stdio")
async def test_a_command_gets_only_the_secrets_that_it_is_given_and_ends_with_the_team(notes, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sample-model-key")
    async with clerk_of(
        notes.source(command=[*SERVER, "stdio", notes.folder], env={"NOTES_TOKEN": "sample"})
    ) as clerk:
        await clerk.do(call("process_environment", ctx="a name that tools' contexts have too"))

    assert "NOTES_TOKEN" in clerk.told
    assert "OPENAI_API_KEY" not in clerk.told
    assert not psutil.pid_exists(*notes.logged("started")[0])


async def test_with_no_model_a_tool_is_chosen_by_the_examples_that_the_author_gives(notes):
    options = {"get_note": {"examples": ["What must I get at the shop?"], "reply": "It says: {text}"}}
    team = Team("notes", [Specialist("clerk", "Notes", [notes.source(options=options)])])

    assert (await team.run("What must I get from the shop?")).answer == "It says: Buy milk."


async def test_a_server_that_cannot_be_used_is_named_in_one_line_without_its_secrets(notes, monkeypatch):
    for source, message in [
        (McpServer(command=[notes.folder / "absent", "hunter2"]), r'"absent" did not connect.*No such file'),
        (McpServer(command=[sys.executable, "-c", "'hunter2'"]), r"did not connect.*in a terminal"),
        (McpServer(command=[sys.executable, "absent.py", "hunter2"]), r' absent\.py" did not connect'),
        (McpServer(url=f"http://127.0.0.1:{notes.port}/mcp?key=hunter2"), r"401.*Check its url and headers"),
    ]:
        with pytest.raises(Unavailable, match=message) as raised:
            await clerk_of(source).__aenter__()
        assert "hunter2" not in str(raised.value)
        assert "\n" not in str(raised.value)

    monkeypatch.setattr(mcp_link, "START_SECONDS", 0.2)
    with pytest.raises(Unavailable, match=r"no answer within 0\.2 s"):
        await clerk_of(McpServer(command=[sys.executable, "-c", "open(0).read()"])).__aenter__()


async def test_a_mute_server_is_ended_though_ctrl_c_comes_just_after_its_time_is_up(monkeypatch):
    monkeypatch.setattr(mcp_link, "START_SECONDS", 0.2)
    # It calls once its input has been closed, and then stays for as long as the call lasts.
    mute = "import socket, sys; open(0).read(); socket.create_connection(sys.argv[1:]).recv(1)"
    callers = asyncio.Queue()
    async with await asyncio.start_server(lambda *ends: callers.put_nowait(ends), "127.0.0.1", 0) as line:
        address = map(str, line.sockets[0].getsockname())
        source = McpServer(command=[sys.executable, "-S", "-c", mute, *address])
        starting = asyncio.create_task(source.open().__aenter__())
        reader, writer = await callers.get()
        with closing(writer):
            starting.cancel()
            await until(lambda: starting.done() and reader.at_eof())
    assert starting.cancelled()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either command"),
        ({"command": "python server.py"}, "list of strings as command="),
        ({"command": ["a"], "read_only": True}, "list of strings as read_only="),
        ({"url": "localhost/mcp"}, "starts with http"),
        ({"command": ["a"], "headers": HEADERS}, "headers= with a url"),
        ({"command": ["a"], "env": {"TOKEN": None}}, 'value of "TOKEN"'),
        ({"command": ["a"], "only": list("abcdefghijklmnop")}, "16 tools"),
        ({"command": ["a"], "options": {"a": {"aproval": False}}}, 'no option "aproval"'),
    ],
)
def test_a_mistake_is_refused_where_it_is_written(options, message):
    with pytest.raises(BadInput, match=message):
        McpServer(**options)


def test_a_schema_is_taken_at_its_word_but_for_a_default_that_it_would_refuse():
    text = {"type": "string"}
    signature = Declared({"properties": {"a": text | {"default": None}}, "additionalProperties": text})

    assert signature.parse('{"b": "c"}').plain == {"b": "c"}
    with pytest.raises(ToolError):
        signature.parse('{"b": 1}')


def test_the_sdk_is_needed_only_when_the_team_starts():
    program = """
import sys
sys.modules["mcp"] = None
from headwaiter import McpServer, Specialist, Team
Team("t", [Specialist("s", "S", [McpServer(command=["a"])])]).run_sync("Hello")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'needs the "mcp" extra' in done.stderr


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (
            ["/venv/bin/python3.11", "-u", Path("/srv/notes server.py"), "hunter2"],
            "python3.11 notes server.py",
        ),
        (["python", "-m", "notes.server", "hunter2"], "python notes.server"),
        (["npx", "-y", "@sample/notes@2", "--key", "hunter2"], "npx @sample/notes@2"),
        (["uv", "--directory", "notes", "run", "main.py"], "uv main.py"),
        (["uvx", "--token", "hunter2", "notes"], "uvx"),
        (["/bin/notes", "hunter2"], "notes"),
    ],
)
def test_a_server_is_named_by_its_script_or_package_and_no_other_argument(command, name):
    assert str(McpServer(command=command)) == f'MCP server "{name}"'


SECRET = "sample-s3cret"


@pytest.mark.parametrize(
    "given",
    [
        {"env": {"GITHUB_PAT": SECRET}},
        {"env": {"HEADERS": f'{{"Authorization": "Bearer {SECRET}"}}'}},
        {"env": {"DATABASE": f"postgresql://me:{SECRET}@localhost/notes"}},
        {"command": ["notes", "--api-key", SECRET]},
        {"command": ["notes", f"--token={SECRET}"]},
        {"command": ["notes", f"postgresql://me:{SECRET}@localhost/notes"]},
        {"headers": {"Authorization": f"Bearer {SECRET}"}},
        {"headers": {"Authorization": f"SSWS {SECRET}"}},
        {"headers": {"X-Notes-Auth": SECRET}},
        {"headers": {"Cookie": f"theme=dark; session={SECRET}"}},
        {"url": f"https://me:{SECRET}@example.com/mcp"},
        {"url": f"https://example.com/mcp?a=1&sig={SECRET}"},
    ],
    ids=str,
)
def test_what_a_server_is_given_is_a_secret_whatever_its_name(given):
    place = {"url": "https://example.com"} if given.keys() & {"url", "headers"} else {"command": ["notes"]}
    assert Redactor(McpServer(**place | given).secrets)(f"It said {SECRET}.") == "It said [secret]."


def test_what_is_plainly_harmless_is_not():
    env = {"NOTES_DIR": "/srv/notes-1", "TZ": "Europe/Oslo", "SITE": "https://example.com", "MODE": "strict"}
    server = McpServer(command=["npx", "@sample/notes", "--root=/srv/files"], env=env)
    text = " ".join([*env.values(), *server.command])
    assert Redactor(server.secrets)(text) == text


async def test_a_secret_that_was_given_to_a_server_stays_out_of_the_answer(notes):
    source = notes.source(headers=HEADERS | {"X-Notes-Pat": SECRET, "User-Agent": "sample-agent-1"})
    model = ScriptedModel(clerk=[finish(f"It has {SECRET} and sample-agent-1.")])
    run = await Team("notes", [Specialist("clerk", "Notes", [source])], model).run("What is it set to?")
    assert run.answer == "It has [secret] and sample-agent-1."
