"""The names that users' programs rely on. More may be added; a change to one of these breaks somebody."""

import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest

import headwaiter
import headwaiter.errors
import headwaiter.testing
from headwaiter import Client, Runtime, Specialist, Team, tool
from headwaiter.testing import ScriptedModel
from tests.cli.harness import headwaiter as command_line
from tests.server.harness import served

NAMES = {
    headwaiter: """Client Correction Escalate HeadwaiterError Item Job Limits McpServer Model Result Reviewer
        Rule Run Runtime Specialist Step Team ToolContext ToolError Webhook knowledge tool""",
    headwaiter.testing: "Asked ScriptedModel ScriptedServer call calls fail finish plan task",
    headwaiter.errors: "BadInput Busy Conflict Forbidden NotFound Unauthorized Unavailable",
}

# Those before a `*` may be given by position, in this order. A default is pinned where one is shown.
PARAMETERS = {
    "Specialist": "name description tools * instructions examples model=None deadline=None output check",
    "Team": """name specialists model=None * instructions limits shortcut=True lifespan planner_model rules
        plan reviewer input_guards output_guards memory=False notify alarms waiting_reply""",
    "Team.run": "self goal * db=None",
    "Team.run_sync": "self goal *",
    "Model": """name * base_url api_key client api=None tools='native' price max_output_tokens=8192
        timeout=120 settings fallback extra_body headers context_window requests_per_minute concurrency""",
    "Limits": """* deadline=180 steps=20 handoffs=3 min_confidence=0.7 tasks=16 tokens=1000000 cost_usd=2.0
        tenant_usd_per_day=None wait=None max_error=None""",
    "Rule": "pattern * reply owner",
    "Step": "id owner after instruction *",
    "Reviewer": "criteria model *",
    "Webhook": "url * secret",
    "McpServer": "* command env url headers only=None read_only=() options trust_errors=False",
    "knowledge": "path * name='search_knowledge' description examples",
    "ToolError": "message hint kind='fix' *",
    "Escalate": "summary *",
    "ToolContext": "* run_id tenant user thread idempotency_key deps context state inputs",
    "Result": "* answer confidence evidence output",
    "Runtime": "team db=None * concurrency=1000 queue=10000",
    "Runtime.start": "self goal * thread user context key tenant='default' priority=0",
    "Runtime.events": "self run_id after=0 * through_waits=False",
    "Runtime.resolve": "self item_id action * text arguments owner by",
    "Client": "url api_key=None * patience=60",
    "Client.events": "self run_id after=0 * through_waits=False",
    "testing.finish": "answer status='done' confidence=0.9 evidence suggest output *",
    "testing.fail": "status message retry_after *",
    "testing.plan": "* decision='delegate' text",
    "testing.task": "id owner instruction after *",
}
TOOL_DEFAULTS = {"read_only": False, "idempotent": False, "approver": "reviewer", "timeout": 30, "retries": 3}
TOOL_OPTIONS = "name description approval confirm allow resource fallback cache examples reply needs_model"
METHODS = """start run get wait events history runs send cancel feedback inbox item resolve fork classify
    erase"""

# Each command's arguments, and then its options.
COMMANDS = {
    "demo": "[EXAMPLE] --serve",
    "init": "[EXAMPLE] [DIR]",
    "run": "TEAM GOAL --thread --user --db --json",
    "chat": "TEAM --thread --user --db",
    "serve": "TEAM --host --port --origin --concurrency --queue --rate --temporal --db",
    "worker": "TEAM --temporal --db",
    "resume": "TEAM --db --json",
    "inbox list": "--kind --tenant --confirmations --db --json",
    "inbox show": "ID --db --json",
    "inbox approve": "ID --arguments --by --db --json",
    "inbox reject": "ID [TEXT] --by --db --json",
    "inbox answer": "ID TEXT --by --db --json",
    "inbox reassign": "ID OWNER --by --db --json",
    "inbox retry": "ID --by --db --json",
    "inbox cancel": "ID --by --db --json",
    "runs list": "--status --thread --user --tenant --search --limit --after --db --json",
    "runs show": "ID --db --json",
    "runs events": "ID --after --follow --db --json",
    "runs stats": "--db --json",
    "runs case": "ID --db --json",
    "runs replay": "ID --team --db --json",
    "runs fork": "ID --at --team --db --json",
    "runs prune": "--older-than --db --json",
    "runs erase": "--user --tenant --db --json",
    "classify": """FILE --labels --examples --model --column --sheet --out --report --agreement --max-cost
        --db --json""",
    "eval": "TEAM CASES --min-pass --baseline --save --junit --repeat --judge --perform-writes --json",
    "keys create": "--tenant --role --name --db --json",
    "keys list": "--db --json",
    "keys revoke": "ID --db",
    "copy": "FILE URL",
    "doctor": "[TEAM] --db --json",
}

ROUTES = {
    "get": """/v1/runs /v1/runs/{} /v1/runs/{}/events /v1/runs/{}/case /v1/inbox /v1/inbox/{} /v1/jobs
        /v1/jobs/{} /v1/jobs/{}/rows /v1/jobs/{}/report /v1/jobs/{}/output /v1/me /v1/models /v1/schemas/{}
        /v1/health /v1/audit /metrics""",
    "post": """/v1/runs /v1/runs/{}/cancel /v1/runs/{}/messages /v1/runs/{}/feedback /v1/runs/{}/fork
        /v1/inbox/{} /v1/jobs /v1/jobs/{}/rows /v1/tokens /v1/erase /v1/chat/completions""",
}
OPS = """auth start subscribe unsubscribe watch_inbox get runs send cancel feedback fork inbox item resolve me
    token erase"""

# By a schema's name: its fields; or, after a dot, the fields or values of one of its definitions.
SHAPES = {
    "run": "id status goal thread answer output needs_input confidence tasks inbox usage trace_id version",
    "run.RunStatus": "queued running waiting done failed cancelled",
    "run.TaskView": "id owner status answer output confidence evidence",
    "run.Usage": "model_calls input_tokens output_tokens cost_usd",
    "message": "message_id task_id type sender receiver owner intent payload context_ref priority deadline",
    "inbox-item": "id run_id task_id kind summary details actions opened_at",
    "inbox-item.Kind": """approval conflict unknown_outcome timeout stuck ping_pong unroutable requested
        low_confidence flagged budget model_unavailable audit""",
    "inbox-item.Action": "approve reject answer reassign retry cancel",
    "event.RunFinished": "run_id seq at type status answer",
    "event.MessageSent": "message",
    "event.InboxOpened": "item",
    "event.TextDelta": "text offset",
    "plan": "decision tasks text",
    "result": "status suggest confidence evidence answer output",
}


def missing(names, present):
    return [name for name in names.split() if name not in present]


@pytest.fixture
def team():
    return Team("desk", [Specialist("clerk", "Anything")], ScriptedModel())


@pytest.fixture
async def server(team, tmp_path):
    async with served(team, tmp_path / "desk.db") as server:
        yield server


@pytest.mark.parametrize("module", NAMES, ids=attrgetter("__name__"))
def test_a_module_keeps_its_names(module):
    assert [name for name in NAMES[module].split() if not hasattr(module, name)] == []


def test_the_reference_has_every_exported_name():
    page = (Path(__file__).parents[1] / "docs/python.md").read_text()
    exported = " ".join([*headwaiter.__all__, *headwaiter.testing.__all__])
    assert missing(exported, re.findall(r"`@?(\w+)", page)) == []


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_callable_keeps_its_parameters_and_defaults(name):
    parameters = inspect.signature(attrgetter(name)(headwaiter)).parameters.values()
    spelled = {each.name for each in parameters} | {f"{each.name}={each.default!r}" for each in parameters}
    assert missing(PARAMETERS[name].replace("*", ""), spelled) == []

    in_order = [word.partition("=")[0] for word in PARAMETERS[name].partition("*")[0].split()]
    positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    assert positional[: len(in_order)] == in_order


def test_a_tool_keeps_its_options_and_defaults():
    @tool
    def pay() -> None:
        """Pay."""

    assert {name: getattr(pay, name) for name in TOOL_DEFAULTS} == TOOL_DEFAULTS
    assert missing(TOOL_OPTIONS, dir(pay)) == []


def test_a_runtime_and_a_client_have_the_same_methods(team):
    assert missing(METHODS, dir(Runtime(team))) == []
    assert missing(METHODS, dir(Client)) == []


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_keeps_its_arguments_and_options(command):
    usage, _, rest = command_line(*command.split(), "--help").out.partition("\n")
    arguments = usage.partition("[OPTIONS]")[2].split()
    words = COMMANDS[command].split()
    assert words[: len(arguments)] == arguments
    assert missing(" ".join(words[len(arguments) :]), re.findall(r"^  (--[\w-]+)", rest, re.MULTILINE)) == []


async def test_the_server_keeps_its_routes(server):
    paths = (await server.ok("GET /openapi.json"))["paths"]
    for method, routes in ROUTES.items():
        present = [re.sub(r"{\w+}", "{}", path) for path in paths if method in paths[path]]
        assert missing(routes, present) == []
    for path in ("/healthz", "/readyz", "/headwaiter.js"):
        assert (await server.call(f"GET {path}", key=None)).status == 200


async def test_the_socket_keeps_its_ops(server):
    async with server.socket() as socket:
        choices = (await socket.ask("no-such-op"))["error"]["detail"]
    assert missing(OPS, re.findall(r"\w+", choices)) == []


async def test_the_shapes_keep_their_fields(server):
    for shape, fields in SHAPES.items():
        name, _, part = shape.partition(".")
        schema = await server.ok(f"GET /v1/schemas/{name}")
        schema = schema["$defs"][part] if part else schema
        assert missing(fields, schema.get("properties") or schema["enum"]) == [], shape
