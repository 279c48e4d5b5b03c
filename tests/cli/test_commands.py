import signal
import subprocess
import sys
import termios
from pathlib import Path

import click
import pytest

from headwaiter.cli.program import program
from tests.cli.harness import Terminal, headwaiter, in_a_process

TEAM = str(Path(__file__).with_name("till.py"))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def waiting_item(goal="refund me"):
    run = headwaiter("run", TEAM, goal, "--json")
    assert run.status == 3
    return run.json["inbox"][0]


def refunds():
    return Path("refunds").read_text().split() if Path("refunds").exists() else []


def every_command(group=program, path=()):
    for name in group.list_commands(None):
        command = group.resolve_command(click.Context(group), [name])[1]
        yield (*path, name)
        if isinstance(command, click.Group):
            yield from every_command(command, (*path, name))


def test_every_command_has_help_with_an_example():
    commands = list(every_command())
    assert ("inbox", "approve") in commands
    assert [
        path for path in commands if f"headwaiter {path[0]}" not in help_of(path).partition("Example")[2]
    ] == []


def help_of(path):
    return headwaiter(*path, "--help").out


def test_the_list_of_commands_imports_none_of_them():
    code = "import atexit, sys, headwaiter.cli as c; atexit.register(lambda: print(*sys.modules)); c.main()"
    loaded = subprocess.check_output([sys.executable, "-c", code, "-h"], text=True).split()
    assert not {"rich", "pydantic", "aiohttp"} & set(loaded)


def test_looking_at_stored_runs_loads_no_team_and_no_http():
    code = "import sys, headwaiter.cli.inbox, headwaiter.cli.runs; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"headwaiter.team", "aiohttp"} & set(loaded)


def test_a_run_prints_its_tasks_calls_cost_and_answer():
    run = headwaiter("run", TEAM, "where is it?")
    assert run.status == 0
    for part in ("clerk", "look_up(A1)", "confidence 0.90", "2 model calls", "$0.00", "It is on its way."):
        assert part in run.out
    assert "language model" not in run.out


def test_json_is_all_that_goes_to_standard_output():
    run = headwaiter("run", TEAM, "-", "--json", "--user", "ann", input="where is it?")
    assert (run.json["goal"], run.json["user"], run.json["answer"]) == (
        "where is it?",
        "ann",
        "It is on its way.",
    )
    assert "the tool's own noise" in run.err


def test_an_approval_with_other_arguments_is_carried_out_by_the_next_resume():
    item = waiting_item()
    assert [listed["id"] for listed in headwaiter("inbox", "list", "--json").json] == [item["id"]]
    card = headwaiter("inbox", "show", item["id"]).out.partition("╭")[2].partition("╯")[0]
    assert "70.0" in card and item["id"] in card

    assert (
        headwaiter("inbox", "approve", item["id"], "--arguments", '{"amount": 5}', "--by", "kim").status == 0
    )
    assert refunds() == []
    resumed = headwaiter("resume", TEAM, "--json")

    assert (resumed.status, [run["status"] for run in resumed.json], refunds()) == (0, ["done"], ["5.0"])
    assert headwaiter("resume", TEAM, "--json").json == []
    decisions = headwaiter("runs", "show", item["run_id"]).out.partition("decision")[2]
    assert "Asked the reviewer (approval)" in decisions
    assert "kim approved it with other arguments." in decisions


@pytest.mark.parametrize(
    ("goal", "decision", "status", "answer"),
    [
        ("refund me", ["reject", "Too much."], "done", "That is settled."),
        ("refund me", ["cancel"], "cancelled", None),
        ("impossible", ["answer", "I will ring you."], "done", "I will ring you."),
    ],
)
def test_other_decisions_write_nothing(goal, decision, status, answer):
    item = waiting_item(goal)
    assert headwaiter("inbox", decision[0], item["id"], *decision[1:]).status == 0
    [run] = headwaiter("resume", TEAM, "--json").json
    assert (run["status"], run["answer"], refunds()) == (status, answer, [])


def test_a_second_decision_fails():
    item = waiting_item()
    headwaiter("inbox", "reject", item["id"])
    second = headwaiter("inbox", "approve", item["id"])
    assert (second.status, second.err.count("\n")) == (1, 1)


def test_runs_are_listed_erased_and_pruned():
    ann, bob = (headwaiter("run", TEAM, "where?", "--user", user, "--json").json for user in ("ann", "bob"))
    waiting = waiting_item()["run_id"]

    def listed(*options):
        return [run["id"] for run in headwaiter("runs", "list", "--json", *options).json]

    assert listed() == [waiting, bob["id"], ann["id"]]
    assert listed("--user", "ann") == [ann["id"]]
    assert listed("--limit", 1, "--after", waiting) == [bob["id"]]
    events = headwaiter("runs", "events", ann["id"], "--json").json
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert headwaiter("runs", "events", ann["id"], "--follow").out.count("\n") == len(events)

    assert headwaiter("runs", "erase", "--user", "ann", "--json").json == {"deleted": 1}
    assert headwaiter("runs", "prune").out == "Deleted 0 runs.\n"
    assert headwaiter("runs", "prune", "--older-than", "0s").out == "Deleted 1 run.\n"
    assert listed() == [waiting]


def test_text_from_users_tools_and_models_is_neither_markup_nor_escapes(monkeypatch):
    goal = "[red]styled[/x] \x1b[2J"
    run_id = headwaiter("run", TEAM, goal, "--json").json["id"]
    item = waiting_item(f"impossible {goal}")
    monkeypatch.setenv("FORCE_COLOR", "1")
    screens = [["run", TEAM, goal], ["runs", "list"], ["runs", "show", run_id], ["inbox", "show", item["id"]]]
    for screen in screens:
        out = headwaiter(*screen).out
        assert "[/x]" in out
        assert "\\x1b[2J" in out
        assert not any(escape in out for escape in ("\x1b[2J", "\x1b]", "\x07", "😄"))


TEAM_FILES = {
    "typo.py": "import headwaiter\n1 / 0",
    "syntax.py": "team = (",
    "other.py": "from tests.cli.till import team as support",
    "bare.py": "from headwaiter import tool\n@tool\ndef f(x): ...",
    "keyless.py": "import headwaiter as h\nteam = h.Team('t', [h.Specialist('a', 'A')], 'gpt-5-mini')",
    "lifespan.py": "import headwaiter as h\n"
    "team = h.Team('t', [h.Specialist('a', 'A')], lifespan=lambda: {}['pool'])",
}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "missing.py", "hi"], 'no file "missing.py"'),
        (["run", "missing:team", "hi"], 'no module "missing"'),
        (["run", "typo.py", "hi"], "ZeroDivisionError: division by zero (typo.py, line 2)"),
        (["run", "syntax.py", "hi"], "line 1"),
        (["run", "other.py", "hi"], "Try other.py:support"),
        (["run", "bare.py", "hi"], 'no type hint for "x"'),
        (["run", "keyless.py", "hi"], "OPENAI_API_KEY"),
        (["run", "lifespan.py", "hi"], "did not start. KeyError: 'pool' (lifespan.py, line 2)"),
        (["serve", "lifespan.py", "--port", "0"], "did not start. KeyError: 'pool'"),
        (["run", TEAM, " "], "goal is empty"),
        (["run", TEAM, "hi", "--db", "typo.py/runs.db"], "cannot be opened"),
        (["inbox", "approve", "item_1", "--arguments", "{"], "not JSON"),
        (["runs", "prune", "--older-than", "soon"], "not an age"),
        (["demo", "nothing"], "shop"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, words):
    for name, code in TEAM_FILES.items():
        Path(name).write_text(code)
    printed = headwaiter(*arguments)
    assert (printed.status, printed.out, printed.err.count("\n")) == (2, "", 1)
    assert words in printed.err


def test_a_goal_that_is_too_long_to_read_is_given_no_length():
    printed = headwaiter("run", TEAM, "-", input="x" * 1_000_000)
    assert (printed.status, "over 200,000 characters" in printed.err) == (2, True)


def test_a_repeated_write_is_shown_beside_the_earlier_one():
    first, second = (headwaiter("run", TEAM, "refund me", "--thread", "t", "--json").json for _ in range(2))
    shown = headwaiter("inbox", "show", second["inbox"][0]["id"])
    assert f"refund(amount=70.0) in {first['id']}" in shown.out


def test_a_mistyped_database_does_not_pass_for_an_empty_inbox():
    assert "no database at typo.db" in headwaiter("inbox", "list", "--db", "typo.db").err
    assert "no database at other.db" in headwaiter("resume", TEAM, "--db", "other.db").err
    assert "no database" not in headwaiter("resume", TEAM, "--db", "other.db").err


def test_init_tells_where_to_go_unless_that_is_here():
    assert "cd desk" in headwaiter("init", "helpdesk", "desk").out
    assert "cd " not in headwaiter("init", "helpdesk", ".").out


def test_a_terminal_is_asked_for_the_approval_in_place():
    with Terminal("run", TEAM, "refund me") as terminal:
        terminal.expect("or Enter to leave it:")
        terminal.enter("what?")
        terminal.expect("or Enter to leave it:")
        assert refunds() == []
        terminal.enter("a")
        terminal.expect("runs show")
        assert (terminal.process.wait(), refunds()) == (0, ["70.0"])


def test_a_run_is_drawn_while_it_works_and_ctrl_c_keeps_it_for_resume():
    with Terminal("run", TEAM, "slow") as terminal:
        terminal.expect("(slow)")
        terminal.process.send_signal(signal.SIGINT)
        terminal.expect("headwaiter resume")
        assert terminal.process.wait() == 130
    Path("hurry").touch()
    assert "It is on its way." in headwaiter("resume", TEAM).out


def test_ctrl_c_at_a_prompt_leaves_the_terminal_as_it_was():
    with Terminal("chat", TEAM) as terminal:
        terminal.expect("you> ")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.process.wait() == 130
        assert termios.tcgetattr(terminal.device)[3] & termios.ECHO


def test_a_chat_from_a_pipe_is_one_thread():
    chat = in_a_process("chat", TEAM, "--thread", "t", input=f"where?\n\n{'x' * 200_001}\nimpossible\n")
    assert chat.status == 0
    assert "the limit is 200,000" in chat.err and "xxx" not in chat.out
    assert "till> It is on its way." in chat.out
    assert "headwaiter inbox" in chat.out
    assert len(headwaiter("runs", "list", "--thread", "t", "--json").json) == 2
