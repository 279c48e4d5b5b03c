"""What tracing and metrics add to the standard run's CPU: `python -m bench.tracing`.

Each setting has a process of its own, against the instant mock. The processes take turns at short bursts, so
that the machine's moods fall on all alike. CPU is that of every thread, the exporter's included.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import uvloop

from bench.measure import settle_collector, spread, table, timed
from bench.mock import running_mock
from bench.peers import workload
from bench.peers.__main__ import drive
from bench.standard import make_team
from headwaiter import Runtime

AT_ONCE = 50
SPANS_A_RUN = 21
SETTINGS = {
    "detached": "Telemetry never attached",
    "off": "Off (the default)",
    "spans": "Every span, over OTLP",
    "metrics": "Metrics, as in `serve`",
    "both": "Spans and metrics",
}


class Receiver(BaseHTTPRequestHandler):
    spans = 0

    def do_POST(self) -> None:
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        Receiver.spans += sum(len(s.spans) for r in request.resource_spans for s in r.scope_spans)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def receiving() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Detached(nullcontext):
    def __init__(self, *_: object) -> None:
        super().__init__(self)

    def traceparent(self) -> None:
        return None


async def work(setting: str, url: str, db: str, runs: int) -> None:
    """For each line of input, print the CPU milliseconds a run of one burst."""
    with patch("headwaiter.runtime.runtime.Telemetry", Detached) if setting == "detached" else nullcontext():
        async with Runtime(make_team(url), db) as runtime:
            if setting in ("metrics", "both"):
                await runtime.telemetry.count_for_prometheus()

            async def run(goal: str) -> str | None:
                return (await runtime.run(goal)).answer

            while await asyncio.to_thread(sys.stdin.readline):
                settle_collector()
                with timed() as spent:
                    await drive(run, runs, AT_ONCE, workload.answer())
                    if setting in ("spans", "both"):
                        from opentelemetry import trace

                        await asyncio.to_thread(trace.get_tracer_provider().force_flush)
                print(spent.cpu / runs * 1000, flush=True)


def compare(rounds: int, runs: int) -> None:
    with ExitStack() as stack:
        mock, endpoint = stack.enter_context(running_mock()), stack.enter_context(receiving())
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        plain = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
        workers = {}
        for setting in SETTINGS:
            command = [sys.executable, "-m", "bench.tracing", f"--runs={runs}", "--worker", setting, mock.url]
            traced = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint} if setting in ("spans", "both") else {}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            worker = subprocess.Popen([*command, f"{folder}/{setting}.db"], env=plain | traced, **pipes)
            workers[setting] = stack.enter_context(worker)
        figures = {setting: [] for setting in SETTINGS}
        for _ in range(1 + rounds):
            for setting, worker in workers.items():
                print(file=worker.stdin, flush=True)
                figures[setting].append(float(worker.stdout.readline()))
    if Receiver.spans != (expected := 2 * (1 + rounds) * runs * SPANS_A_RUN):
        raise SystemExit(f"{Receiver.spans:,} spans arrived, not {expected:,}.")
    rows = []
    for setting, name in SETTINGS.items():
        measured, base = figures[setting][1:], figures["detached"][1:]  # The first round warms up.
        rows.append([name, spread(measured), f"{sum(measured) / sum(base) - 1:+.0%}"])
    print(table(["Scripted model, on loopback", "CPU ms a run", "Added"], rows))
    print(f"\n{rounds} rounds of {runs} runs, {AT_ONCE} at a time. All {expected:,} spans arrived.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--runs", type=int, default=200, help="in each round")
    parser.add_argument("--worker", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        uvloop.run(work(*options.worker, options.runs))
    else:
        compare(options.rounds, options.runs)
