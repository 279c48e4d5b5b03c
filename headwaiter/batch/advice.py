"""What to do about each label, as the model sees it from a sample of the label's rows."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from headwaiter.batch.asking import run_errands
from headwaiter.batch.cues import gives_orders
from headwaiter.batch.files import Verdict
from headwaiter.batch.notebook import Notebook
from headwaiter.batch.replies import (
    THINKING_TOKENS,
    Ask,
    array,
    listed,
    prompt,
    read_object,
    record,
    say,
    text_up_to,
)
from headwaiter.batch.report import Advice
from headwaiter.models import ContentRefused, ContextTooLong, Request, Shape

SYSTEM = prompt("actions")
ACTIONS = Shape(
    "actions", "What to do about it.", record(summary=text_up_to(400), actions=array(text_up_to(240), 3))
)
FEWEST_ROWS, MOST_ROWS = 5, 25
LONGEST_ROW = 400


def sample(verdicts: Mapping[str, Verdict]) -> dict[str, list[str]]:
    """For each label, texts from all over the file, with the critical ones first. It blocks."""
    groups = defaultdict(list)
    for text, verdict in verdicts.items():
        if text and not gives_orders(text):
            groups[verdict.label].append(text)
    samples = {}
    for label, texts in groups.items():
        size = max(FEWEST_ROWS, min(MOST_ROWS, len(texts) // 4))
        critical = [text for text in texts if verdicts[text].severity == "critical"][: size // 2]
        spread = texts[:: max(1, len(texts) // size)]
        samples[label] = list(dict.fromkeys(critical + spread))[:size]
    return samples


async def advise(samples: Mapping[str, list[str]], ask: Ask, notebook: Notebook) -> None:
    async def about(label: str) -> None:
        rows = [text[:LONGEST_ROW] for text in samples[label]]
        try:
            said = read_object(
                await ask(Request(SYSTEM, say(label=label, rows=rows), (), ACTIONS, THINKING_TOKENS))
            )
        except (ContentRefused, ContextTooLong):
            said = {}
        summary = said.get("summary")
        actions = tuple(listed(said, "actions", str))
        notebook.add_advice(label, Advice(summary if isinstance(summary, str) else "", actions))

    await run_errands(partial(about, label) for label in samples if label not in notebook.advice)
