"""Ctrl-C at each stage of a command's life. The process signals itself, so that the moment is exact."""

import signal
import subprocess
import sys

import pytest

TEAM = """
import asyncio, atexit, contextlib, pathlib, signal, sys, threading, time
from headwaiter import Specialist, Team, tool
from headwaiter.testing import ScriptedModel, call, finish

def ctrl_c(stage):
    if stage in STAGES:
        signal.raise_signal(signal.SIGINT)
    return stage in STAGES

class Finalised:
    def __del__(self):
        ctrl_c("finaliser")  # Where Python would print a KeyboardInterrupt, and go on.

Finalised()
atexit.register(ctrl_c, "exit")

def save_for_ever():
    from headwaiter.batch.destinations import replacing
    with replacing(pathlib.Path("out.csv")) as scratch:
        scratch.write_text("half")
        ctrl_c("saving")
        threading.Event().wait()

@contextlib.asynccontextmanager
async def lifespan():
    if "saving" in STAGES:
        await asyncio.to_thread(save_for_ever)
    if ctrl_c("opening"):
        await asyncio.Event().wait()
    try:
        yield
    finally:
        if "again" in STAGES:
            time.sleep(0.2)  # Any sooner, and it would count as the same one.
        if ctrl_c("closing") or ctrl_c("again"):
            await asyncio.Event().wait()

@tool(approval=False)
async def pay() -> str:
    "Pay."
    if ctrl_c("write"):
        await asyncio.sleep(0.05)
        pathlib.Path("paid").touch()
    return "paid"

model = ScriptedModel(clerk=[call("pay"), finish("Paid.")])
team = Team("t", [Specialist("clerk", "Payments", [pay])], model, lifespan=lifespan)
"""
LAUNCH = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # Even if pytest was started deaf to it.
sys.addaudithook(lambda event, about: event == "import" and about[0] == {!r} and signal.raise_signal(2))
from headwaiter.cli import main
main()
"""
RUN, SERVE = ["run", "team.py", "Pay."], ["serve", "team.py", "--port", "0"]


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    def start(arguments, *stages, importing=None):
        (tmp_path / "team.py").write_text(f"STAGES = {stages}\n{TEAM}")
        (tmp_path / "cases.yaml").write_text("- goal: Pay.")
        command = [sys.executable, "-c", LAUNCH.format(importing), *arguments]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(command, cwd=tmp_path, text=True, **pipes)

    return start


def ending(process):
    """Its status, and whatever it complained of."""
    lines = process.communicate()[1].splitlines()
    return process.returncode, [
        line for line in lines if line and not line.startswith(("Talking", "Stopping", "headwaiter"))
    ]


@pytest.mark.parametrize(
    ("arguments", "module"),
    [(["--help"], "click"), (["--version"], "importlib.metadata"), (["inbox", "list"], "orjson")],
)
def test_during_imports(start, arguments, module):
    assert ending(start(arguments, importing=module)) == (130, [])


@pytest.mark.parametrize(
    ("arguments", "stage"),
    [
        (["doctor", "team.py"], "finaliser"),
        (SERVE, "opening"),
        (["eval", "team.py", "cases.yaml"], "closing"),
        (RUN, "exit"),
    ],
)
def test_from_loading_the_team_to_the_exit(start, arguments, stage):
    assert ending(start(arguments, stage)) == (130, [])


def test_a_busy_thread_is_not_waited_for_and_leaves_no_half_written_file(start, tmp_path):
    assert ending(start(["resume", "team.py"], "saving")) == (130, [])
    assert [*tmp_path.glob(".headwaiter-*"), *tmp_path.glob("out.csv")] == []


def test_a_write_under_way_finishes_and_a_second_ctrl_c_ends_a_shutdown_that_hangs(start, tmp_path):
    assert ending(start(RUN, "write", "again")) == (130, [])
    assert (tmp_path / "paid").exists()


def test_a_server_ends_as_any_command_does(start):
    server = start(SERVE)
    assert server.stdout.readline().startswith("Serving")
    server.send_signal(signal.SIGINT)
    assert ending(server) == (130, [])


def test_while_a_chat_waits_on_a_pipe(start):
    chat = start(["chat", "team.py"])
    print("Pay.", file=chat.stdin, flush=True)
    assert any("t> Paid." in line for line in chat.stdout)
    chat.send_signal(signal.SIGINT)
    chat.wait()  # With the pipe still open.
    assert ending(chat) == (130, [])


def test_an_interrupted_demo_leaves_nothing_behind(start, tmp_path):
    assert ending(start(["demo"], importing="headwaiter.examples.shop.changes")) == (130, [])
    assert list(tmp_path.glob("headwaiter-demo-*")) == []
