"""What a job found, as plain data of a bounded size."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

from pydantic import BaseModel

from headwaiter.batch.files import SEVERITIES, Label, Severity, Source, Table, Verdict
from headwaiter.batch.files.dates import Readings, settle
from headwaiter.batch.report.quotes import Quote, Shortlist, printable
from headwaiter.batch.report.trend import Mention, Trend, find_trend

# Low counts for nothing, or praise would be the first thing to fix.
WEIGHTS: dict[Severity | None, int] = {"critical": 9, "high": 3, "medium": 1, "low": 0, None: 0}
TYPICAL_QUOTES = 3
REVIEW_ROWS = 50
MAX_ACTIONS = 5
READABLE_LENGTH = range(30, 240)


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


class Finding(BaseModel):
    """One label's rows."""

    label: str
    description: str
    rows: int
    needs_review: int
    severities: dict[Severity, int]
    priority: int
    worst: Quote | None
    typical: list[Quote]
    summary: str
    actions: list[str]


class Summary(BaseModel):
    """`model_dump(mode="json")` stores it and `Summary.model_validate` brings it back."""

    file: str
    text_column: str
    date_column: str | None
    rows: int
    needs_review: int
    severities: dict[Severity, int]
    sources: dict[Source, int]
    findings: list[Finding]  # the most frequent first
    unused_labels: list[str]
    trend: Trend | None
    to_review: list[Quote]  # the most severe first, then the least sure
    model: str | None
    model_calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    cascade: Cascade | None
    method: list[str]
    warnings: list[str]
    notes: list[str]  # on how the file and its dates were read

    @property
    def fix_first(self) -> list[Finding]:
        pressing = [finding for finding in self.findings if finding.priority]
        return sorted(pressing, key=lambda finding: -finding.priority)[:3]


class _Tally:
    """One label's rows, as they go by."""

    def __init__(self) -> None:
        self.severities: Counter[Severity | None] = Counter()
        self.needs_review = 0
        self.worst = Shortlist(1)
        self.typical = Shortlist(TYPICAL_QUOTES + 1)  # one may be the worst as well

    def add(self, row: int, text: str, verdict: Verdict) -> None:
        self.severities[verdict.severity] += 1
        self.needs_review += verdict.needs_review
        if text:
            sure, readable = not verdict.needs_review, len(text) in READABLE_LENGTH
            self.typical.offer((sure, readable, bool(verdict.quote), verdict.confidence), row, text, verdict)
            if weight := WEIGHTS[verdict.severity]:
                self.worst.offer((sure, weight, readable, verdict.confidence), row, text, verdict)

    def finding(self, label: str, description: str, advice: Advice) -> Finding:
        worst = next(iter(self.worst.quotes()), None)
        typical = self.typical.quotes()
        return Finding(
            label=printable(label),
            description=printable(description),
            rows=self.severities.total(),
            needs_review=self.needs_review,
            severities=_by_severity(self.severities),
            priority=sum(WEIGHTS[severity] * count for severity, count in self.severities.items()),
            worst=worst,
            typical=([quote for quote in typical if quote != worst] or typical)[:TYPICAL_QUOTES],
            summary=printable(advice.summary),
            actions=[printable(action) for action in advice.actions[:MAX_ACTIONS]],
        )


def summarise(table: Table, verdicts: Iterable[Verdict], facts: JobFacts) -> Summary:
    """There is one verdict a row, in order."""
    tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
    sources: Counter[Source] = Counter()
    dated: Counter[tuple[Readings, str, Severity | None]] = Counter()
    doubtful = Shortlist(REVIEW_ROWS)
    for row, (text, readings, verdict) in enumerate(
        zip(table.texts(), table.days(), verdicts, strict=True), 1
    ):
        tallies[verdict.label].add(row, text, verdict)
        sources[verdict.source] += 1
        dated[readings, verdict.label, verdict.severity] += 1
        if verdict.needs_review:
            doubtful.offer((bool(text), WEIGHTS[verdict.severity], -verdict.confidence), row, text, verdict)
    descriptions = {label.name: label.description for label in facts.labels}
    findings = [
        tally.finding(label, descriptions.get(label, ""), facts.advice.get(label, Advice("")))
        for label, tally in tallies.items()
    ]
    trend, date_notes = _trend(table, dated)
    return Summary(
        file=printable(PurePath(table.name).name),
        text_column=printable(table.text_column),
        date_column=table.date_column and printable(table.date_column),
        rows=len(table),
        needs_review=sum(finding.needs_review for finding in findings),
        severities=_by_severity(sum((tally.severities for tally in tallies.values()), Counter())),
        sources=dict(sources.most_common()),
        findings=sorted(findings, key=lambda finding: (-finding.rows, finding.label)),
        unused_labels=[printable(label) for label in descriptions if label not in tallies],
        trend=trend,
        to_review=doubtful.quotes(),
        model=facts.model,
        model_calls=facts.model_calls,
        input_tokens=facts.input_tokens,
        output_tokens=facts.output_tokens,
        cost_usd=facts.cost_usd,
        cascade=facts.cascade,
        method=list(facts.method),
        warnings=[printable(warning) for warning in facts.warnings],
        notes=[printable(note) for note in (*table.notes, *date_notes)],
    )


def _by_severity(counts: Counter[Severity | None]) -> dict[Severity, int]:
    return {severity: counts[severity] for severity in reversed(SEVERITIES) if counts[severity]}


def _trend(
    table: Table, dated: Counter[tuple[Readings, str, Severity | None]]
) -> tuple[Trend | None, list[str]]:
    days = settle(readings for readings, _, _ in dated)
    if days is None:
        return None, [
            f'There is no trend, because the dates in "{table.date_column}" could be day/month or '
            "month/day. Write them as year-month-day to get one."
        ]
    mentions: Counter[Mention] = Counter()
    for (readings, label, severity), count in dated.items():
        if day := days[readings]:
            mentions[Mention(day, printable(label), severity)] += count
    trend = find_trend(mentions)
    if trend and (missing := len(table) - sum(period.rows for period in trend.periods)):
        return trend, [f"Rows left out of the trend for a missing, unreadable or far-off date: {missing:,}."]
    return trend, []
