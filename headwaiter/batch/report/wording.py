"""Figures in words, the same on the page and in the terminal."""

from datetime import date

from headwaiter.batch.report.summary import Cascade, Finding, Summary
from headwaiter.batch.report.trend import Change

SOURCE_NAMES = {"model": "Language model", "local": "Local classifier", "person": "People"}


def count(number: int, noun: str = "") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}" if noun else f"{number:,}"


def percent(share: float) -> str:
    """Never rounds some to none, or most to all."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def dollars(amount: float) -> str:
    return "<$0.0001" if 0 < amount < 0.0001 else f"${amount:,.{4 if 0 < amount < 0.1 else 2}f}"


def day(when: date, unit: str = "") -> str:
    """A date in full, or as short as a period of this unit allows."""
    forms = {"": f"{when.day} %b %Y", "year": "%Y", "month": "%b %Y"}
    return when.strftime(forms.get(unit, f"{when.day} %b"))


def cost(summary: Summary) -> str:
    if summary.model is None:
        return dollars(0)
    return "Unknown" if summary.cost_usd is None else dollars(summary.cost_usd)


def urgency(finding: Finding) -> str:
    return ", ".join(
        f"{rows:,} {severity}" for severity, rows in finding.severities.items() if severity != "low"
    )


def change(moved: Change) -> str:
    direction = "up" if moved.after > moved.before else "down"
    return f"{direction} from {percent(moved.before)} to {percent(moved.after)}"


def cascade(taken: Cascade) -> str:
    saving = f", which saved about {dollars(taken.saved_usd)}" if taken.saved_usd else ""
    bound = int(taken.bound * 1000 + 1e-9) / 1000  # a lower bound is rounded down
    return (
        f"The local classifier took {count(taken.rows, 'row')} from the model{saving}. An audit puts "
        f"agreement with the model at {bound:.1%} or more; {taken.agreement:.1%} was asked for."
    )
