import io
import json
import shutil
from datetime import date, timedelta

import pytest
from playwright.sync_api import sync_playwright
from rich.console import Console

from headwaiter.batch.files import Label, Verdict, read_table
from headwaiter.batch.report import (
    Advice,
    Cascade,
    JobFacts,
    Summary,
    render_html,
    render_terminal,
    summarise,
)

MARKUP = "<script>document.title='x'</script><img src=x> [bold]y[/nope] \x1b[31mred\x07"
BUG, PRAISE = Verdict("bug", 0.9, "high"), Verdict("praise", 0.9, "low")


def report(rows, **facts):
    """Each row is a text, a verdict and perhaps a date."""
    records = [dict(zip(("text", "date"), (text, *day), strict=False)) for text, _, *day in rows]
    table = read_table(json.dumps(records).encode(), "private/folder/in.json")
    return summarise(table, (row[1] for row in rows), JobFacts(**facts))


def dated(*days):
    return report([("It crashes", BUG, day) for day in days])


def screen(summary):
    console = Console(file=io.StringIO(), width=200)
    console.print(render_terminal(summary))
    return console.file.getvalue()


def test_a_few_critical_rows_come_before_many_mild_ones_and_praise_is_nothing_to_fix():
    rows = [("Lovely", PRAISE)] * 50 + [("Late", Verdict("delivery", 0.9, "medium"))] * 10
    summary = report([*rows, *[("Glass in the jar", Verdict("safety", 0.9, "critical"))] * 2])
    assert [(finding.label, finding.rows) for finding in summary.findings] == [
        ("praise", 50),
        ("delivery", 10),
        ("safety", 2),
    ]
    assert [finding.label for finding in summary.fix_first] == ["safety", "delivery"]
    assert summary.fix_first[0].worst.row == 61
    assert summary.file == "in.json"


def test_without_severities_the_page_does_not_claim_to_know_what_to_fix():
    page = render_html(report([("Slow", Verdict("bug", 0.9))]))
    assert "What comes up most" in page
    assert "What to fix first" not in page


def test_typical_quotes_are_sure_and_distinct_and_review_starts_with_the_most_severe():
    summary = report(
        [
            *[("same", Verdict("bug", 0.9))] * 5,
            ("other", Verdict("bug", 0.8)),
            ("unsure", Verdict("bug", 0.2, needs_review=True)),
            ("grave", Verdict("bug", 0.95, "critical", needs_review=True)),
        ]
    )
    assert [quote.text for quote in summary.findings[0].typical] == ["same", "other", "unsure"]
    assert [(quote.row, quote.text) for quote in summary.to_review] == [(8, "grave"), (7, "unsure")]


def test_a_long_row_is_shown_around_its_quote():
    summary = report(
        [("filler " * 500 + "it crashed" + " filler" * 500, Verdict("bug", 0.9, quote="it crashed"))]
    )
    assert "<mark>it crashed</mark>" in render_html(summary)
    assert len(summary.findings[0].typical[0].text) <= 280


@pytest.mark.parametrize(
    "days",
    [
        ("2026-01-02T23:30:00-05:00", "2026-01-20 08:00"),
        ("02/01/2026", "20/01/2026"),
        ("1/2/26 9:05 PM", "1/20/26 8:00 AM"),
        ("02.01.2026", "20.1.2026"),
        ("2026年1月2日", "2026/01/20"),
        ("Fri, 2 Jan 2026 10:00:00 GMT", "January 20th, 2026"),
        (46024, 46042.5),
        (1767355200, 1768910400000),
        (20260102, "20260120"),
    ],
)
def test_dates_are_read_as_people_write_them(days):
    trend = dated(*days).trend
    assert (trend.first, trend.last, trend.unit) == (date(2026, 1, 2), date(2026, 1, 20), "day")


@pytest.mark.parametrize("days", [("01/02/2026", "03/04/2026"), ("13/01/2026", "01/14/2026", "01/02/2026")])
def test_dates_that_could_be_either_way_round_give_no_trend_and_say_so(days):
    summary = dated(*days)
    assert summary.trend is None
    assert "day/month or month/day" in render_html(summary)
    assert "day/month or month/day" in screen(summary)


def test_stray_dates_are_left_out_of_the_trend_and_counted():
    summary = dated("1970-01-01", "soon", *[f"2026-01-{number % 20 + 1:02}" for number in range(100)])
    assert len(summary.trend.periods) == 20
    assert summary.notes[0].endswith(": 2.")


def eight_weeks(verdict_of):
    start = date(2026, 1, 5)
    return [(f"Row {n}", verdict_of(n), str(start + timedelta(n * 56 // 400))) for n in range(400)]


def test_a_label_is_called_rising_only_when_its_share_really_moves():
    assert report(eight_weeks(lambda n: BUG if n % 7 == 0 else PRAISE)).trend.changes == {}
    trend = report(eight_weeks(lambda n: BUG if n % (10 if n < 200 else 2) == 0 else PRAISE)).trend
    assert (trend.changes["bug"].before, trend.changes["bug"].after) == (0.1, 0.5)
    assert [period.rows for period in trend.periods] == [50] * 8


def test_every_period_stacks_its_severities_in_one_order():
    trend = report(eight_weeks(lambda n: BUG if n % 3 else PRAISE)).trend
    assert {tuple(period.severities) for period in trend.periods} == {("high", "low")}


def test_cost_and_the_cascades_bound_are_stated_and_an_unknown_price_is_not_zero():
    summary = report([("Slow", BUG)], model="m", input_tokens=1200, cascade=Cascade(0.98, 0.98399, 7, 1.5))
    for shown in (render_html(summary), screen(summary)):
        assert all(words in shown for words in ("took 7 rows", "$1.50", "98.3% or more", "nknown", "1,200"))
        assert "$0.00" not in shown


def test_a_stored_summary_gives_the_same_page():
    summary = report(eight_weeks(lambda n: BUG), model="m", cascade=Cascade(0.98, 0.99, 7))
    stored = json.dumps(summary.model_dump(mode="json"))
    assert render_html(Summary.model_validate(json.loads(stored))) == render_html(summary)


def test_the_page_does_not_grow_with_the_rows():
    def size(rows):
        verdicts = (Verdict(f"label {n % 20}", 0.5, "high", needs_review=n % 3 == 0) for n in range(rows))
        return len(render_html(report([(f"{n} " + "word " * 80, one) for n, one in enumerate(verdicts)])))

    assert size(10_000) < 1.05 * size(500)


@pytest.fixture
def awkward():
    rows = eight_weeks(
        lambda n: Verdict(MARKUP if n % 2 else "a_" * 60, 0.5, "high", "<img src=x>", "model", True)
    )
    return report(
        [(f"{MARKUP} {'w' * 200}", verdict, day) for _, verdict, day in rows],
        labels=(Label(MARKUP, MARKUP),),
        model="<img src=x>",
        method=(MARKUP,),
        warnings=(MARKUP,),
        advice={MARKUP: Advice(MARKUP, (MARKUP,))},
    )


def test_comments_stay_text_in_the_terminal(awkward):
    shown = screen(awkward)
    assert "[bold]y[/nope] red" in shown
    assert not {"\x1b", "\x07"} & set(shown)


def test_in_a_browser_the_page_stands_alone_fits_a_phone_and_shows_comments_as_text(awkward):
    chromium = shutil.which("chromium") or pytest.skip("needs Chromium")
    html = render_html(awkward)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 360, "height": 700}
        )
        requests = []
        page.on("request", requests.append)
        page.set_content(html)
        assert page.locator("script, img, link").count() == 0
        assert "<script>document.title" in page.inner_text("#first")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert requests == []
