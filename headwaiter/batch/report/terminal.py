"""The summary on one screen."""

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from headwaiter.batch.report import wording as say
from headwaiter.batch.report.summary import Finding, Summary

SHOWN_LABELS = 12
BAR_WIDTH = 18
# Each severity has a shade as well as a colour, for terminals and eyes without colour.
SHADES = {
    "critical": ("█", "red"),
    "high": ("▓", "dark_orange"),
    "medium": ("▒", "yellow"),
    "low": ("░", "cyan"),
}


def render_terminal(summary: Summary) -> RenderableType:
    """All of it is `Text`, so that nothing in a comment is taken for markup."""
    parts: list[RenderableType] = [_headline(summary), Text(), _labels(summary)]
    if summary.fix_first:
        parts += [Text(), Text("Fix first", "bold"), _fix_first(summary)]
    remarks = [Text(warning, "yellow") for warning in summary.warnings]
    remarks += [Text(note, "dim") for note in summary.notes]
    if summary.cascade:
        remarks.append(Text(say.cascade(summary.cascade)))
    return Group(*parts, Text(), *remarks, _cost(summary))


def _headline(summary: Summary) -> Text:
    return Text.assemble(
        (summary.file, "bold"),
        f': {say.count(summary.rows, "row")} labelled by "{summary.text_column}", ',
        (f"{summary.needs_review:,} to review", "yellow" if summary.needs_review else ""),
    )


def _labels(summary: Summary) -> Table:
    numbers = [Column(title, justify="right", no_wrap=True) for title in ("Rows", "Share", "Review")]
    table = Table(Column("Label", overflow="fold"), *numbers, Column(no_wrap=True), box=None, pad_edge=False)
    for finding in summary.findings[:SHOWN_LABELS]:
        share = say.percent(finding.rows / summary.rows)
        bar = _bar(finding, summary.findings[0].rows)
        table.add_row(Text(finding.label), f"{finding.rows:,}", share, f"{finding.needs_review:,}", bar)
    if rest := summary.findings[SHOWN_LABELS:]:
        rows, doubtful = sum(one.rows for one in rest), sum(one.needs_review for one in rest)
        table.add_row(
            f"{len(rest):,} more", f"{rows:,}", say.percent(rows / summary.rows), f"{doubtful:,}", style="dim"
        )
    keys = (Text(f"{SHADES[severity][0]} {severity}", SHADES[severity][1]) for severity in summary.severities)
    table.caption, table.caption_justify, table.caption_style = Text("  ").join(keys) or None, "right", "none"
    return table


def _bar(finding: Finding, longest: int) -> Text:
    bar, rows = Text(), 0
    parts = [(SHADES[severity], count) for severity, count in finding.severities.items()]
    for (shade, colour), count in [*parts, (("━", "blue"), finding.rows - sum(finding.severities.values()))]:
        rows += count
        bar.append(shade * (-(-rows * BAR_WIDTH // longest) - len(bar)), colour)
    return bar


def _fix_first(summary: Summary) -> Table:
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    for rank, finding in enumerate(summary.fix_first, 1):
        moved = summary.trend and summary.trend.changes.get(finding.label)
        facts = say.urgency(finding) + (f"; share {say.change(moved)}" if moved else "")
        lines = [Text.assemble((finding.label, "bold"), f"  {facts}")]
        if finding.worst:
            lines.append(Text(f"“{finding.worst.text}”", "dim"))
        lines += [Text(f"→ {action}") for action in finding.actions[:1]]
        grid.add_row(f"{rank}.", Group(*lines))
    return grid


def _cost(summary: Summary) -> Text:
    if summary.model is None:
        return Text("No language model was used, so this cost nothing.")
    tokens = say.count(summary.input_tokens + summary.output_tokens, "token")
    calls = say.count(summary.model_calls, "call")
    return Text(f"Cost: {say.cost(summary).lower()} for {tokens} in {calls} to {summary.model}.")
