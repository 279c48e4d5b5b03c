"""The summary as one web page that needs no script, font or other file."""

from functools import cache
from typing import TYPE_CHECKING

from headwaiter.batch.report import wording
from headwaiter.batch.report.summary import WEIGHTS, Summary

if TYPE_CHECKING:
    from jinja2 import Template


def render_html(summary: Summary) -> str:
    return _template().render(report=summary, say=wording, weights=WEIGHTS)


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(
        loader=PackageLoader("headwaiter.batch.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template("page.html")
