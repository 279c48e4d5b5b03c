"""What to do about each label, as the model sees it from a sample of the label's rows."""

from asyncio import to_thread
from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from headwaiter.batch.asking.cues import gives_orders
from headwaiter.batch.asking.notebook import Notebook
from headwaiter.batch.asking.question import Ask, Question, array, listed, put, run_errands, text_up_to
from headwaiter.batch.files import Verdict
from headwaiter.batch.report import Advice
from headwaiter.models import Shape, prompt, record

_REPLY = record(summary=text_up_to(400), actions=array(text_up_to(240), 3))
ACTIONS = Question(prompt(__package__, "actions"), Shape("actions", "What to do about it.", _REPLY))
FEWEST_ROWS, MOST_ROWS = 5, 25
LONGEST_ROW = 400


def _sample(verdicts: Mapping[str, Verdict]) -> dict[str, list[str]]:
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


async def advise(verdicts: Mapping[str, Verdict], ask: Ask, notebook: Notebook) -> None:
    samples = await to_thread(_sample, verdicts)

    async def about(label: str) -> None:
        rows = [text[:LONGEST_ROW] for text in samples[label]]
        said = await put(ask, ACTIONS.about(label=label, rows=rows)) or {}
        summary = said.get("summary")
        actions = tuple(listed(said, "actions", str))
        notebook.add_advice(label, Advice(summary if isinstance(summary, str) else "", actions))

    await run_errands(partial(about, label) for label in samples if label not in notebook.advice)
