"""CPU time, peak memory and Markdown tables. The standard library only, since peers import it too."""

import gc
import math
import os
import resource
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Spent:
    """Seconds, filled in when the block ends."""

    cpu: float = 0.0
    wall: float = 0.0


@contextmanager
def timed(pid: int | None = None) -> Iterator[Spent]:
    """What a block costs this process, or another one."""
    spent, cpu, wall = Spent(), cpu_seconds(pid), time.perf_counter()
    yield spent
    spent.cpu, spent.wall = cpu_seconds(pid) - cpu, time.perf_counter() - wall


def cpu_seconds(pid: int | None = None) -> float:
    """User and system time of all of a process's threads. Another process's moves in steps of 10 ms."""
    if pid is None:
        return time.process_time()
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = after_name[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_mb(pid: int | None = None) -> float:
    """The most memory that a process has had resident."""
    # Not getrusage: its peak starts from that of the parent process.
    status = Path(f"/proc/{pid or 'self'}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def settle_collector() -> None:
    """After a warm-up: keep start-up's objects out of garbage collection, and collect seldom."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


def allow_many_sockets() -> None:
    """A burst holds thousands of connections, and the usual soft limit is 1,024 files."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank, so it is always a value that was measured."""
    return sorted(values)[max(math.ceil(len(values) * percent / 100), 1) - 1]


def figure(value: float) -> str:
    """Three significant digits, more only before the decimal point."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}".rstrip(".")


def spread(values: Sequence[float]) -> str:
    """The median, with the lowest and the highest in brackets."""
    median = figure(statistics.median(values))
    return median if len(values) == 1 else f"{median} ({figure(min(values))}–{figure(max(values))})"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table that lines up in a terminal too: names on the left, figures on the right."""
    lines = [[str(cell) for cell in line] for line in (header, *rows)]
    first, *rest = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in rest)])
    return "\n".join(
        "| " + " | ".join([name.ljust(first), *map(str.rjust, cells, rest)]) + " |" for name, *cells in lines
    )
