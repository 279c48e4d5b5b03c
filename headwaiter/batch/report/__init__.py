"""A job's findings: one summary, shown as a web page or in the terminal."""

from headwaiter.batch.report.page import render_html
from headwaiter.batch.report.summary import Advice, Cascade, JobFacts, Summary, summarise
from headwaiter.batch.report.terminal import render_terminal

__all__ = ["Advice", "Cascade", "JobFacts", "Summary", "render_html", "render_terminal", "summarise"]
