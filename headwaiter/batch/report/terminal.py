from rich.console import RenderableType

from headwaiter.batch.report.summary import Summary


def render_terminal(summary: Summary) -> RenderableType:
    raise NotImplementedError
