import pytest

from headwaiter.models import ContextTooLong, Request, User
from headwaiter.models.probe import probe
from tests.models.samples import delta, end


def says(provider, read, window):
    provider.loaded = window and [{"name": "m:latest", "context_length": window}]
    provider.says([delta(content="Hi"), end(prompt_tokens=read) | {"system_fingerprint": "fp_ollama"}])


def prompt(*tokens):
    return Request("Be brief.", [User("four" * count) for count in tokens])


@pytest.mark.parametrize(
    ("turns", "read", "window"),
    [
        pytest.param([200] * 21, 4020, 4096, id="only the goal was dropped"),
        pytest.param([5000], 2050, 4096, id="one turn was cut to half the window"),
        pytest.param([9000], 4096, None, id="the window is not told"),
    ],
)
async def test_a_prompt_that_was_cut_is_too_long(provider, model, ask, ledger, turns, read, window):
    says(provider, read, window)
    with pytest.raises(ContextTooLong, match="OLLAMA_CONTEXT_LENGTH"):
        await ask(model(), prompt(*turns))
    assert (ledger.heard, ledger.settled) == ("", [])


@pytest.mark.parametrize(
    ("turns", "read", "window"),
    [([200] * 17, 3500, 4096), ([2500], 2500, 4096), ([9000], 4000, 32768), ([9000], 8000, None)],
)
async def test_a_prompt_that_fits_is_answered(provider, model, ask, turns, read, window):
    says(provider, read, window)
    assert (await ask(model(), prompt(*turns))).text == "Hi"


@pytest.mark.parametrize(("context_window", "found"), [(None, True), (4096, False)])
async def test_the_probe_finds_a_window_smaller_than_assumed(provider, model, context_window, found):
    says(provider, 20, 4096)
    findings = await probe(model(context_window=context_window))
    assert any("4,096" in each.what and not each.ok for each in findings) == found
