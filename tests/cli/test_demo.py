import pytest

from headwaiter import examples
from tests.cli.harness import headwaiter, in_a_process


def test_the_demo_fans_out_waits_for_a_yes_and_calls_a_person(tmp_path):
    demo = headwaiter("demo", cwd=tmp_path)

    assert demo.status == 0
    assert "No language model is in use" in demo.out
    first, second, third = demo.out.split("\n2. ")[0], *demo.out.split("\n2. ")[1].split("\n3. ")
    assert first.count("✓ get_order_details") == 2
    assert "We sell" in first
    assert second.index("Shall I go ahead?") < second.index("user> yes") < second.index("written")
    assert "for the reviewer" in third
    assert list(tmp_path.iterdir()) == []


def test_the_demo_of_a_command_runs_it_and_leaves_nothing_behind(tmp_path):
    demo = headwaiter("demo", "feedback", cwd=tmp_path)
    assert (demo.status, "150 rows labelled" in demo.out, list(tmp_path.iterdir())) == (0, True, [])


def test_a_copied_shop_keeps_its_customer_and_its_changes_from_one_command_to_the_next(tmp_path, monkeypatch):
    assert headwaiter("init", "shop", tmp_path / "mine").status == 0
    monkeypatch.delenv("SHOP_CHANGES")
    monkeypatch.delenv("HEADWAITER_DB")
    monkeypatch.chdir(tmp_path / "mine")

    lines = "I'm sam@example.com\nCancel #W1000002, it is no longer needed\nyes\n"
    in_a_process("chat", "team.py", "--thread", "t", input=lines)
    run = headwaiter("run", "team.py", "Where is #W1000002?", "--thread", "t", "--json")

    assert "is cancelled" in run.json["answer"]


@pytest.mark.parametrize("name", examples.names())
def test_a_copy_does_not_import_the_original(name, tmp_path):
    assert headwaiter("init", name, tmp_path).status == 0
    assert (tmp_path / "README.md").exists()
    assert [path for path in tmp_path.rglob("*.py") if "headwaiter.examples" in path.read_text()] == []


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "team.py").write_text("mine")
    assert headwaiter("init", "shop", tmp_path).status == 2
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("team.py", "mine")]


@pytest.mark.parametrize("example", ["research", "pipeline"])
def test_a_demo_that_needs_a_model_and_has_none_says_so(example):
    demo = headwaiter("demo", example)
    assert demo.status == 0
    assert "needs a language model" in demo.out
