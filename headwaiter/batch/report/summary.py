from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel

from headwaiter.batch.files import Label, Table, Verdict


@dataclass(frozen=True, slots=True)
class Advice:
    """What a model made of one label's rows."""

    summary: str
    actions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Cascade:
    """The rows that the local classifier took from the model, and on what evidence."""

    agreement: float  # asked for
    bound: float  # the least agreement with the model that the audit supports
    rows: int  # never sent to the model
    saved_usd: float | None = None


@dataclass(frozen=True, slots=True)
class JobFacts:
    """What the rows cannot tell. With a model, a `cost_usd` of None means that its price is unknown."""

    labels: tuple[Label, ...] = ()
    model: str | None = None
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    method: tuple[str, ...] = ()  # whole sentences
    warnings: tuple[str, ...] = ()  # whole sentences, shown at the top: too few examples, drift
    cascade: Cascade | None = None
    advice: Mapping[str, Advice] = field(default_factory=dict)  # by label


class Summary(BaseModel):
    """`model_dump(mode="json")` stores it and `Summary.model_validate` brings it back."""

    rows: int
    needs_review: int


def summarise(table: Table, verdicts: Iterable[Verdict], facts: JobFacts) -> Summary:
    raise NotImplementedError
