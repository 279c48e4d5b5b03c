"""The manual's code runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from pytest_examples import find_examples

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("headwaiter/examples/*/README.md")])
EXAMPLES = [example for example in find_examples(*PAGES) if example.prefix_settings().get("test") != "skip"]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: f"{example.path.name}:{example.start_line}")
def test_an_example_runs_and_prints_what_it_says(example, eval_example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    eval_example.set_config(line_length=110)
    (eval_example.run_print_check if "#>" in example.source else eval_example.run)(example)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_page_and_a_heading(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
