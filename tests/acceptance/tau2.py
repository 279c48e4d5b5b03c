"""The retail tasks of τ²-bench as a workload for the shop: a scripted model, a customer and a checker.

The model makes each task's reference calls, so this shows the plumbing and not a model's skill. The script
keeps no state, and so carries on after a restart. Each task is a tenant, which gives it a store of its own.
Serve `tests.acceptance.tau2_team:team` with SHOP_DATA set to the data set's db.json.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from headwaiter import Escalate, ToolContext, ToolError
from headwaiter.examples.shop.store import Store
from headwaiter.examples.shop.team import team as shop
from headwaiter.storage import keys
from headwaiter.storage.connect import connect
from headwaiter.testing import ScriptedModel, call, finish, plan, task

TOOLS = {tool.name: tool for specialist in shop.specialists for tool in specialist.tools}
OWNED = {specialist.name: {tool.name for tool in specialist.tools} for specialist in shop.specialists}
SIGN_IN = ("find_user_id_by_email", "find_user_id_by_name_zip")
TRANSFER = "transfer_to_human_agents"


@dataclass
class Case:
    id: str
    goal: str
    calls: list[tuple[str, dict]]
    sign_in_added: bool

    @property
    def tenant(self):
        return f"task-{self.id}"

    @property
    def transfers(self):
        return self.calls[-1][0] == TRANSFER


def load_cases(folder: Path) -> list[Case]:
    data = json.loads((folder / "db.json").read_bytes())
    return [_case(given, data) for given in json.loads((folder / "tasks.json").read_bytes())]


def _case(given, data):
    story = given["user_scenario"]["instructions"]
    calls = [(action["name"], action["arguments"]) for action in given["evaluation_criteria"]["actions"]]
    added = not calls or calls[0][0] not in SIGN_IN
    if added:
        calls.insert(0, (SIGN_IN[0], {"email": _customer(calls, story["known_info"], data)["email"]}))
    return Case(given["id"], f"Case {given['id']}. {story['reason_for_call']}", calls, added)


def _customer(calls, known, data):
    for _, arguments in calls:
        if user_id := data["orders"].get(arguments.get("order_id"), arguments).get("user_id"):
            return data["users"][user_id]
    return next(
        user
        for user in data["users"].values()
        if user["user_id"] in known
        or (user["name"]["last_name"] in known and user["address"]["zip"] in known)
    )


# The model


def scripted_model(cases: list[Case], **options) -> ScriptedModel:
    by_id = {case.id: case for case in cases}

    def make_plan(asked):
        case, tasks, start = by_id[re.search(r"Case (\d+)\.", asked.text)[1]], [], 0
        while start < len(case.calls):
            # The specialist who can make the most of the next calls gets them all.
            end, owner = max((_reach(case, start, tools), name) for name, tools in OWNED.items())
            instruction = f"Make calls {start} to {end} of case {case.id}."
            tasks.append(
                task(f"t{len(tasks)}", owner, instruction, [earlier["id"] for earlier in tasks[-1:]])
            )
            start = end
        return plan(*tasks)

    def take_step(asked):
        if not (told := re.search(r"Make calls (\d+) to (\d+) of case (\d+)\.", asked.text)):
            return finish("This needs a plan.", status="not_mine")
        if left := by_id[told[3]].calls[int(told[1]) + asked.step : int(told[2])]:
            return call(left[0][0], **left[0][1])
        return finish("That is dealt with.")

    return ScriptedModel(take_step, plan=make_plan, **options)


def _reach(case, start, tools):
    return next((n for n in range(start, len(case.calls)) if case.calls[n][0] not in tools), len(case.calls))


# The customer


async def make_keys(db, cases: list[Case], role="reviewer") -> dict[str, str]:
    """By case id. A reviewer's key sees the events that the checker needs."""

    async def create(sql):
        return {case.id: (await keys.create(sql, case.tenant, keys.Role(role), None))[1] for case in cases}

    async with connect(db) as database:
        return await database.write(create)


async def converse(socket, case: Case) -> list[dict]:
    """Ask, and say yes to each confirmation. It may be called again after a fault, on a new socket."""
    who = {"thread": "main", "user": "customer"}
    await socket.ok("start", goal=case.goal, key="goal", **who)
    events, still_open = [], {}
    while True:
        for event in await socket.until("run.waiting", "run.finished"):
            events += [event] if "seq" in event else []
            if event["type"] == "inbox.opened":
                still_open[event["item"]["id"]] = event["item"]
            elif event["type"] in ("inbox.resolved", "inbox.withdrawn"):
                del still_open[event["item_id"]]
        asked = [id for id, item in still_open.items() if item["approver"] == "user"]
        if asked:
            await socket.ok("start", goal="yes", key=asked[0], **who)
        elif events[-1]["type"] == "run.finished" or any(not i["retry_at"] for i in still_open.values()):
            return events


# The checker


def call_directly(case: Case, store: Store) -> list[str]:
    """Make the calls with no runtime, and return how each came out."""
    outcomes, state = [], {}
    for number, (name, arguments) in enumerate(case.calls):
        ctx = ToolContext(
            run_id="direct",
            tenant=case.tenant,
            user=None,
            thread=None,
            idempotency_key=f"{case.id}-{number}",
            deps=store,
            context={},
            state=state,
        )
        tool = TOOLS[name]
        try:
            values = tool.signature.parse(json.dumps(arguments)).values
            result = tool(**values, **({"ctx": ctx} if tool.context_parameter else {}))
        except (ToolError, Escalate):
            outcomes.append("error")
        else:
            outcomes.append("empty" if result is None else "ok")
    return outcomes


def changes(store: Store, case: Case) -> dict:
    """The records that differ from the data file's."""
    return {
        id: record
        for kind in ("users", "orders")
        for id, record in store.changed(case.tenant, kind).items()
        if record != store.data[kind][id]
    }


def problems(case: Case, events: list[dict], served: Store, direct: Store) -> list[str]:
    """How the run differs from calling the tools directly, on the `direct` store."""
    expected = list(zip((name for name, _ in case.calls), call_directly(case, direct), strict=True))
    # An attempt that a crash left unknown is followed by another under the same id.
    calls = {e["call_id"]: (e["tool"], e["outcome"]) for e in events if e["type"] == "tool.finished"}
    items = [e["item"] for e in events if e["type"] == "inbox.opened" and not e["item"]["retry_at"]]
    written = [name for name, outcome in expected if outcome == "ok" and not TOOLS[name].read_only]
    checks = {
        "calls": ([made for made in calls.values() if made[0] != "finish"], expected),
        "store": (changes(served, case), changes(direct, case)),
        "confirmed": ([i["details"]["tool"] for i in items if i["approver"] == "user"], written),
        "escalated": ([i["kind"] for i in items if i["approver"] != "user"], ["requested"] * case.transfers),
        "ending": (events[-1].get("status", "waiting"), "waiting" if case.transfers else "done"),
        "brakes": (Counter(e["brake"] for e in events if e["type"] == "brake.fired"), {}),
        "order of events": ([e["seq"] for e in events], list(range(1, len(events) + 1))),
    }
    return [
        f"case {case.id}, {name}: {got} != {wanted}"
        for name, (got, wanted) in checks.items()
        if got != wanted
    ]
