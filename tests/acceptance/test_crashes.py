"""Nothing accepted is lost: real processes, really killed."""

import json
import signal
import subprocess
import sys

import pytest

from bench.peers.systems import ROOT, variables
from tests.databases import skip_the_lease


@pytest.fixture(scope="module")
def victims():
    command, pipes = (
        [sys.executable, "-m", "tests.acceptance.victim"],
        {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE},
    )
    with subprocess.Popen(command, cwd=ROOT, env=variables(), text=True, **pipes) as parent:
        yield parent


@pytest.fixture
def victim(victims, db, tmp_path):
    ledger = tmp_path / "ledger"
    ledger.touch()

    def run(moment, *options):
        print(json.dumps([db, str(ledger), moment, *options]), file=victims.stdin, flush=True)
        said = ""
        while (line := victims.stdout.readline()) and not line.startswith("exit "):
            said += line
        if line == f"exit {-signal.SIGKILL}\n":
            skip_the_lease(db)
            return "killed"
        assert line == "exit 0\n"
        return said.strip()

    run.payments = lambda: ledger.read_text().split()
    return run


@pytest.mark.parametrize(
    ("moment", "ending", "payments"),
    [
        ("once accepted", "done", 1),
        ("before the write", "done", 1),
        ("before the payment", "waiting unknown_outcome", 0),
        ("after the payment", "waiting unknown_outcome", 1),
        ("after the write", "done", 1),
    ],
)
def test_a_killed_run_goes_on_by_itself_and_never_pays_twice(victim, moment, ending, payments):
    assert victim(moment) == "killed"
    assert victim("never") == ending
    assert len(victim.payments()) == payments


def test_an_idempotent_write_that_was_killed_is_made_again_under_the_same_key(victim):
    assert victim("after the payment", "idempotent") == "killed"
    assert victim("never", "idempotent") == "done"
    first, second = victim.payments()
    assert first == second


def test_a_run_that_keeps_killing_its_process_ends_in_the_inbox_and_others_finish(victim):
    endings = [victim("before the write", "crowd") for _ in range(5)]
    assert endings == ["killed"] * 4 + ["waiting stuck\ndone"]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize("tool", ["block", "refuse_to_stop"])
def test_a_tool_that_never_returns_stops_neither_the_deadline_nor_the_exit(victim, tool):
    assert victim(tool) == "waiting timeout"
