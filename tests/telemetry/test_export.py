"""Real processes, configured by the standard variables, export to a real Jaeger and to an OTLP receiver."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from headwaiter.errors import BadInput
from tests.telemetry.shop import GOAL, make_team
from tests.telemetry.trees import WHOLE_RUN, outline

ROOT = Path(__file__).parents[2]


@pytest.fixture
def shop(tmp_path):
    def process(act, **variables):
        command = [sys.executable, "-m", "tests.telemetry.shop", tmp_path / "headwaiter.db", act]
        done = subprocess.run(
            command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True, timeout=120
        )
        process.errors = done.stderr
        return done.stdout.split() if done.returncode in (0, -signal.SIGKILL) else ["crashed"]

    return process


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append((self.path, self.headers, body))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.posts = []

    def resources(self):
        bodies = [body for path, _, body in self.posts if path == "/v1/traces"]
        return [r for body in bodies for r in ExportTraceServiceRequest.FromString(body).resource_spans]

    def spans(self):
        return [span for r in self.resources() for scope in r.scope_spans for span in scope.spans]

    def services(self):
        attributes = [a for r in self.resources() for a in r.resource.attributes]
        return {a.value.string_value for a in attributes if a.key == "service.name"}

    def outline(self):
        assert len({span.trace_id for span in self.spans()}) == 1
        return outline(((s.span_id, s.parent_span_id, s.name) for s in self.spans()), root=b"")


@pytest.fixture
def collector(monkeypatch):
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


def test_short_commands_flush_one_tree_over_otlp_across_a_restart(shop, collector):
    status, trace_id, _ = shop("start", OTEL_EXPORTER_OTLP_HEADERS="x-sample=yes")
    assert status == "waiting"
    assert shop("approve", OTEL_SERVICE_NAME="support")[0] == "done"
    assert collector.outline() == WHOLE_RUN
    assert collector.spans()[0].trace_id.hex() == trace_id
    assert collector.services() == {"shop", "support"}
    assert collector.posts[0][1]["x-sample"] == "yes"
    assert {path for path, _, _ in collector.posts} == {"/v1/traces"}


def test_spans_that_were_open_when_a_process_was_killed_are_exported_by_the_next(shop, collector):
    assert shop("start")[0] == "waiting"
    assert shop("approve, die in refund") == []
    assert shop("resume")[0] == "waiting"
    tree = collector.outline()
    assert tree[tree.index("      execute_tool refund") + 1] == "        query for refund"
    cut_short = {span.name for span in collector.spans() if span.status.message == "interrupted"}
    assert cut_short == {"resume shop", "invoke_agent billing", "execute_tool refund"}


def test_spans_that_never_left_the_first_process_are_exported_by_the_next(shop, collector):
    assert shop("start untraced, then die", OTEL_TRACES_EXPORTER="none")[0] == "waiting"
    assert not collector.posts
    assert shop("approve")[0] == "done"
    assert collector.outline() == [line for line in WHOLE_RUN if "query for get_order" not in line]


def test_metrics_are_pushed_over_otlp_when_asked_for(shop, collector):
    assert shop("approve", OTEL_METRICS_EXPORTER="otlp")[0] == "done"
    [body] = [body for path, _, body in collector.posts if path == "/v1/metrics"]
    [scope] = ExportMetricsServiceRequest.FromString(body).resource_metrics[0].scope_metrics
    assert {"gen_ai.client.token.usage", "headwaiter.runs"} <= {metric.name for metric in scope.metrics}


@pytest.fixture
def deaf(shop, tmp_path):
    """A process whose collector never answers. Waiting for an export would outlast the test."""

    def process(act, *, at_close, at_exit):
        (tmp_path / "sitecustomize.py").write_text(
            "from headwaiter.telemetry import providers, tracing\n"
            f"tracing.PATIENCE_SECONDS, providers.PATIENCE_SECONDS = {at_close}, {at_exit}\n"
        )
        with socket.create_server(("127.0.0.1", 0)) as collector:
            ended = shop(
                act,
                OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{collector.getsockname()[1]}",
                OTEL_EXPORTER_OTLP_TIMEOUT="600",
                PYTHONPATH=os.pathsep.join([str(tmp_path), str(ROOT)]),
            )
        assert "sitecustomize" not in shop.errors
        return ended[0]

    return process


def test_a_collector_that_never_answers_holds_up_neither_the_run_nor_the_exit(deaf):
    assert deaf("approve", at_close=0.1, at_exit=0.1) == "done"


def test_a_flush_that_a_closing_runtime_gave_up_on_is_not_waited_for_again_at_exit(deaf):
    assert deaf("start", at_close=0.1, at_exit=600) == "waiting"


def test_with_no_variables_opentelemetry_is_never_imported(shop):
    status, _, imported = shop("approve untraced")
    assert (status, imported) == ("done", "False")


def test_the_sdks_off_switch_wins_over_an_endpoint(shop, collector):
    assert shop("approve untraced", OTEL_SDK_DISABLED="true")[::2] == ["done", "False"]


def test_an_unknown_exporter_is_refused_by_name(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "jeager")
    monkeypatch.setattr("opentelemetry.trace._TRACER_PROVIDER", None)
    with pytest.raises(BadInput, match='OTEL_TRACES_EXPORTER names "jeager"'):
        make_team().run_sync(GOAL)


def ask_jaeger(path, ready=bool):
    """Jaeger takes its time to start, and to store what it has accepted."""
    answer, give_up = None, time.monotonic() + 150
    while time.monotonic() < give_up and not (answer and ready(answer)):
        time.sleep(0.05)
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://127.0.0.1:16686{path}") as reply:
            answer = json.load(reply)
    return answer


@pytest.fixture
def jaeger(shared):
    try:
        socket.create_server(("127.0.0.1", 16686)).close()
    except OSError:
        pytest.skip("Jaeger's port is taken")
    with subprocess.Popen([shared / "tools/jaeger"], stderr=subprocess.DEVNULL) as process:
        try:
            assert ask_jaeger("/api/services"), "Jaeger did not start"
            yield
        finally:
            process.kill()


def test_jaeger_shows_a_fan_out_an_approval_and_a_restart_as_one_tree(shop, jaeger, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "zipkin")
    monkeypatch.setenv("OTEL_EXPORTER_ZIPKIN_ENDPOINT", "http://127.0.0.1:9411/api/v2/spans")
    assert shop("start")[0] == "waiting"
    status, trace_id, _ = shop("approve")
    assert status == "done"
    found = ask_jaeger(f"/api/traces/{trace_id}", lambda got: len(got["data"][0]["spans"]) >= len(WHOLE_RUN))
    spans = found["data"][0]["spans"]
    parents = [span["references"][0]["spanID"] if span["references"] else None for span in spans]
    assert (
        outline((s["spanID"], p, s["operationName"]) for s, p in zip(spans, parents, strict=True))
        == WHOLE_RUN
    )
    # Jaeger takes a child that outlasts its parent, as `resume` does, for a sign of a wrong clock.
    assert all("clock skew" in warning for span in spans for warning in span["warnings"] or ())
