from headwaiter.batch.report.summary import Summary


def render_html(summary: Summary) -> str:
    raise NotImplementedError
