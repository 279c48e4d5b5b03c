"""Metrics, health figures and the audit log, as a server's callers and the command line see them."""

import asyncio
import csv
import io
import json

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from prometheus_client.parser import text_string_to_metric_families

from headwaiter import Runtime, Specialist, Team, ToolError, tool
from headwaiter.runtime.health import LEAST_RUNS, new_alarms
from headwaiter.testing import ScriptedModel, call, finish
from tests.bank import Bank
from tests.cli.harness import headwaiter
from tests.server.harness import ADMIN, served

SCRIPTS = {
    "fine": [call("get_order", order_id="A1"), finish("It has shipped.")],
    "pay": [call("refund", order_id="A1", amount=80), finish("Refunded.")],
    "broken": [call("void"), call("get_order", order_id="A1"), finish("It has shipped.")],
    "circles": [call("get_order", order_id="A1")],
    "invent": [call("made_up"), call("get_order", order_id="A1"), finish("It has shipped.")],
}

no_sql_of_its_own = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


@tool(approval=False)
async def void() -> None:
    """A write that always fails."""
    raise ToolError("Nothing to void.")


def make_team(price=(1.0, 2.0), **options):
    def script(asked):
        return next(steps for word, steps in SCRIPTS.items() if f"[{word}]" in asked.text)

    clerk = Specialist("clerk", "Does everything", [Bank().get_order(), Bank().refund(), void])
    return Team("solo", [clerk], ScriptedModel(script, price=price), **options)


@pytest.fixture
async def server(db):
    async with served(make_team(), db) as server:
        yield server


async def decide(server, run, action, **fields):
    await server.ok(f"POST /v1/inbox/{run['inbox'][0]['id']}", {"action": action, **fields})
    return await server.ok(f"GET /v1/runs/{run['id']}?wait=60")


async def scrape(server, **caller):
    reply = await server.call("GET /metrics", **caller)
    samples = [sample for family in text_string_to_metric_families(reply.text) for sample in family.samples]

    def total(name, **labels):
        found = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
        assert found, f"no {name} {labels} in:\n{reply.text}"
        return sum(found)

    total.text = reply.text
    return total


@no_sql_of_its_own
async def test_metrics_agree_with_the_runs(server):
    runs = [await server.run(goal) for goal in ("[fine]", "[broken]", "[invent]", "[pay]")]
    total, usage = await scrape(server), lambda name: sum(run["usage"][name] for run in runs)
    assert total("gen_ai_client_operation_duration_seconds_count") == usage("model_calls")
    assert total("gen_ai_client_token_usage_sum", gen_ai_token_type="input") == usage("input_tokens")
    assert total("gen_ai_client_token_usage_sum", gen_ai_token_type="output") == usage("output_tokens")
    assert total("headwaiter_cost_usd_total") == pytest.approx(usage("cost_usd"))
    assert total("headwaiter_runs_total", outcome="done") == total("headwaiter_runs_total") == 3
    assert total("headwaiter_escalations_total", kind="approval") == 1
    assert total("headwaiter_tool_failures_total", gen_ai_tool_name="void") == 1
    assert total("headwaiter_tool_calls_total", gen_ai_tool_name="get_order", outcome="ok") == 3
    assert total("gen_ai_execute_tool_duration_seconds_count") == 4
    assert total("gen_ai_invoke_agent_duration_seconds_count") == 4
    assert total("headwaiter_time_to_first_text_seconds_count") == 3
    assert (
        0
        < total("headwaiter_time_to_first_text_seconds_sum")
        < total("gen_ai_invoke_workflow_duration_seconds_sum")
    )
    assert "made_up" not in total.text


@no_sql_of_its_own
async def test_an_applications_own_meter_gets_what_the_page_shows(db, monkeypatch):
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader], shutdown_on_exit=False)
    # The public setter works once a process.
    monkeypatch.setattr("opentelemetry.metrics._internal._METER_PROVIDER", provider)
    async with served(make_team(), db) as server:
        await server.run("[broken]")
        total = await scrape(server)
    [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {metric.name: metric.data.data_points for metric in scope.metrics}
    assert sum(p.value for p in points["headwaiter.tool.calls"]) == total("headwaiter_tool_calls_total") == 2
    assert sum(p.sum for p in points["gen_ai.client.token.usage"]) == total("gen_ai_client_token_usage_sum")
    assert sorted(p.value for p in points["headwaiter.runs"]) == [0, 0, 1]
    assert {p.value for p in points["headwaiter.inbox.depth"]} == {0}


async def test_a_tenants_admin_is_shown_its_own_metrics_and_the_operator_everyones(server):
    acme, idle = await server.key("admin", "acme"), await server.key("admin", "idle")
    for key, goal in ((acme, "[fine]"), (acme, "[pay]"), (ADMIN, "[fine]"), (ADMIN, "[pay]")):
        await server.run(goal, key=key)
    for key, tenants in ((acme, 1), (ADMIN, 2), (idle, 0)):
        total = await scrape(server, key=key)
        assert total("headwaiter_runs_total") == total("headwaiter_inbox_depth") == tenants
        assert "acme" not in total.text
        if tenants:
            assert total("headwaiter_time_to_first_text_seconds_bucket", le="+Inf") == tenants
    assert "_sum" not in total.text and "headwaiter_cost_usd_total{" not in total.text


async def test_the_inbox_gauges_follow_the_inbox(server):
    run = await server.run("[pay]")
    total = await scrape(server)
    assert total("headwaiter_inbox_depth", kind="approval") == total("headwaiter_inbox_depth") == 1
    assert total("headwaiter_inbox_age_seconds") > 0
    await decide(server, run, "approve")
    total = await scrape(server)
    assert total("headwaiter_inbox_depth") == total("headwaiter_inbox_age_seconds") == 0


async def test_the_queue_gauge_counts_runs_that_no_process_has_room_for(db):
    async with served(make_team(), db, concurrency=0) as server:
        for _ in range(3):
            await server.ok("POST /v1/runs", {"goal": "[fine]"})
        assert (await scrape(server))("headwaiter_queue_depth") == 3


async def test_health_figures_are_ratios_over_the_runs_at_rest(server):
    runs = [await server.run(goal) for goal in ("[fine]", "[fine]", "[broken]", "[circles]")]
    runs.append(await decide(server, await server.run("[pay]"), "approve"))
    health = await server.ok("GET /v1/health?days=1")
    [version] = health["versions"]
    figures, usage = version["figures"], lambda name: sum(run["usage"][name] for run in runs)
    assert (version["version"], version["runs"]) == (runs[0]["version"], 5)
    assert (figures["completion"], figures["needed_person"], figures["loops"]) == (0.8, 0.4, 0.2)
    assert figures["model_calls_per_task"] == usage("model_calls") / 5
    assert figures["cost_per_run"] == pytest.approx(usage("cost_usd") / 5)
    # Each model call asked for one tool, but for the four that finished a task.
    assert figures["tool_failures"] == 1 / (usage("model_calls") - 4)
    assert version["crossed"] == ["completion", "needed_person", "tool_failures", "loops"]
    assert sum(point["runs"] for point in version["series"]) == 5
    assert [threshold["limit"] for threshold in health["thresholds"]] == [0.85, 8, 0.2, 0.5, 0.02, 0.01]


async def test_a_tenant_sees_only_its_own_figures_and_log_and_a_client_sees_none(server):
    await decide(server, await server.run("[pay]"), "approve")
    other, client = await server.key("reviewer", "other"), await server.key("client")
    assert (await server.ok("GET /v1/health", key=other))["versions"] == []
    assert (await server.ok("GET /v1/audit", key=other))["data"] == []
    assert len((await server.call("GET /v1/audit.csv", key=other)).text.splitlines()) == 1
    for route in ("/v1/health", "/v1/audit", "/v1/audit.csv", "/v1/tracing"):
        assert (await server.call(f"GET {route}", key=client)).status == 403
    assert (await server.call("GET /metrics", key=other)).status == 403


async def test_the_audit_log_has_each_write_and_who_allowed_it(server):
    failed = await server.run("[broken]")
    await server.run("[fine]")
    await decide(server, await server.run("[pay]"), "reject", text="No.")
    edited = {"order_id": "A1", "amount": 5}
    paid = await decide(server, await server.run("[pay]"), "approve", arguments=edited)
    first = await server.ok("GET /v1/audit?limit=1")
    rest = await server.ok(f"GET /v1/audit?after={first['next']}")
    approval, write, rejection, attempt = first["data"] + rest["data"]
    assert (approval["run_id"], approval["action"], approval["arguments"]) == (paid["id"], "approve", edited)
    assert (write["tool"], write["arguments"]["amount"], write["outcome"]) == ("refund", 5, "ok")
    assert write["by"] == approval["by"] is not None
    assert (rejection["action"], rejection["text"]) == ("reject", "No.")
    assert (attempt["run_id"], attempt["tool"], attempt["outcome"]) == (failed["id"], "void", "error")
    assert rest["next"] is None
    assert (await server.ok("GET /v1/audit?days=1e-12"))["data"] == []


@no_sql_of_its_own
async def test_the_exported_log_keeps_a_formula_as_text(server):
    await decide(server, await server.run("[pay]", user="=1+A1"), "reject", text='=SUM(A1),"é"\nmore')
    reply = await server.call("GET /v1/audit.csv")
    [row] = csv.DictReader(io.StringIO(reply.text.removeprefix("\ufeff")))
    assert (row["user"], row["text"]) == ("'=1+A1", '\'=SUM(A1),"é"\nmore')
    assert json.loads(row["arguments"])["amount"] == 80


@no_sql_of_its_own
async def test_the_trace_link_is_a_web_address_or_nothing(server, monkeypatch):
    templates = {
        "": None,
        "javascript:alert(1)": None,
        "http://jaeger.test:16686/": "http://jaeger.test:16686/trace/{trace_id}",
        "https://traces.test/?id={trace_id}": "https://traces.test/?id={trace_id}",
    }
    for given, template in templates.items():
        monkeypatch.setenv("HEADWAITER_TRACE_URL", given)
        assert await server.ok("GET /v1/tracing") == {"url": template}


async def test_a_crossed_threshold_raises_one_alarm_once_there_are_enough_runs(db):
    async with Runtime(make_team(), db) as runtime:
        version = runtime.supervisor.version
        await asyncio.gather(*(runtime.run("[broken]") for _ in range(LEAST_RUNS - 1)))
        assert await new_alarms(runtime.database, "solo", version) == []
        await runtime.run("[broken]")
    heard = asyncio.Queue()

    async def hear(alarm):
        heard.put_nowait(alarm)

    async with Runtime(make_team(alarms=[hear]), db) as runtime:
        alarm = await heard.get()
        assert await new_alarms(runtime.database, "solo", version) == []
    assert (alarm.figure, alarm.value, alarm.version) == ("tool_failures", 0.5, version)
    assert alarm.summary.startswith("Tool failures: 50% over the 20 runs")


def stats(db, *arguments):
    return headwaiter("runs", "stats", "--db", db, *arguments)


def test_the_command_line_keeps_versions_apart_and_an_unknown_price_unknown(db):
    old = make_team().run_sync("[broken]", db=db)
    new = make_team(price=None, instructions="Be brief.").run_sync("[fine]", db=db)
    latest, earlier = stats(db, "--json").json["versions"]
    assert (latest["version"], latest["crossed"], latest["figures"]["cost_per_run"]) == (
        new.version,
        [],
        None,
    )
    assert (earlier["version"], earlier["crossed"]) == (old.version, ["tool_failures"])
    assert "Tool failures 50% 2% or less too high" in " ".join(stats(db).out.split())
    refused = stats(db, "--days", "nan")
    assert (refused.status, refused.err.count("\n")) == (2, 1)
