import json
import re

import pytest

from headwaiter import Runtime
from headwaiter.specialists import streaming
from headwaiter.testing import ScriptedModel, call, wire
from tests.bank import solo

LONG = 'She said "no", \\ twice.\nZoë 😀 {"answer":"x"}\t' * 150 + "End."
BEFORE = {"status": "need_input", "confidence": 0.9}


@pytest.mark.parametrize("size", [1, 2, 5, 7, 3000])
@pytest.mark.parametrize("after", [{}, {"suggest": "x" * 9000}])
async def test_a_long_answer_is_shown_whole_and_never_read_again_from_its_start(monkeypatch, size, after):
    monkeypatch.setattr(wire, "PIECE", re.compile(f".{{1,{size}}}"))
    monkeypatch.setattr(wire, "to_json", lambda value: json.dumps(value).encode())  # With \u escapes.
    read, from_json = [], streaming.jiter.from_json
    monkeypatch.setattr(
        streaming.jiter, "from_json", lambda text, **how: read.append(len(text)) or from_json(text, **how)
    )
    shown = []
    async with Runtime(solo(ScriptedModel(clerk=call("finish", **BEFORE, answer=LONG, **after)))) as runtime:
        runtime.floor._books.on_text = lambda journal: shown.append(journal.text)
        assert (await runtime.run("Tell me")).answer == LONG
    assert shown[-1] == LONG and all(map(LONG.startswith, shown))
    assert max(read) < 2100 + 2 * size


async def test_a_field_that_is_repeated_after_the_answer_is_not_shown_as_part_of_it(monkeypatch):
    written = json.dumps({**BEFORE, "answer": "Which order?"})[:-1] + ', "status": "need_input"}'
    monkeypatch.setattr(wire, "PIECE", re.compile("."))
    monkeypatch.setattr(wire, "to_json", lambda value: written.encode())
    monkeypatch.setattr(streaming, "_LONGEST_REREAD", written.rindex("need_input"))
    shown = []
    async with Runtime(solo(ScriptedModel(clerk=call("finish")))) as runtime:
        runtime.floor._books.on_text = lambda journal: shown.append(journal.text)
        assert (await runtime.run("Tell me")).answer == "Which order?"
    assert shown[-1] == "Which order?"
