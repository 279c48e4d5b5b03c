"""What a job should cost if the model is asked about every text, worked out before anything is spent."""

import orjson

from headwaiter.batch.asking.packs import ANSWER_TOKENS, EXAMPLES_WITH_MANY, Packer
from headwaiter.batch.files import Label, Table
from headwaiter.batch.lessons import Lessons
from headwaiter.batch.order import Estimate
from headwaiter.models import HIDDEN_PROMPT, Model, estimate_tokens

# Guesses, for what cannot be counted beforehand.
USUAL_THINKING = 500
ADVICE_INPUT, ADVICE_OUTPUT = 600, 150
PROPOSED = tuple(Label(f"theme {number}", "A sentence about what belongs under it.") for number in range(12))
# A large file's cost is worked out from so many of its texts.
SAMPLE = 5_000


def estimate(table: Table, lessons: Lessons, model: Model) -> Estimate:
    """It blocks. The cost includes the room that one call must reserve, or a tiny job could not begin."""
    texts = lessons.unsettled(dict.fromkeys(table.texts()), 0)
    labels, examples = lessons.labels or PROPOSED, lessons.teaching[:EXAMPLES_WITH_MANY]
    packer = Packer(labels, model, lambda _: examples)
    sample = texts[:SAMPLE]
    requests = [packer.request(pack) for pack in packer.packs(sample)]
    bodies = [orjson.dumps(request).decode() for request in requests]
    scale = len(texts) / max(1, len(sample))
    advised = min(len(labels) + 1, len(texts))
    calls = round(scale * len(requests)) + advised
    sent = round(scale * sum(map(estimate_tokens, bodies))) + advised * ADVICE_INPUT
    written = len(texts) * ANSWER_TOKENS + advised * ADVICE_OUTPUT + calls * USUAL_THINKING
    reserved_input = max((len(body.encode()) for body in bodies), default=0) + HIDDEN_PROMPT
    reserved_output = max((request.max_output_tokens or 0 for request in requests), default=0)
    return Estimate(calls, sent + written, model.cost(sent + reserved_input, written + reserved_output))
