import asyncio
from contextlib import asynccontextmanager
from itertools import count
from xml.etree import ElementTree

import pytest

from headwaiter import Limits, Runtime, Specialist, Team, ToolContext, tool
from headwaiter.errors import BadInput
from headwaiter.evals.cases import Case, read_cases
from headwaiter.evals.report import Score, as_junit, compare
from headwaiter.evals.running import evaluate
from headwaiter.testing import ScriptedModel, call, calls, fail, finish, plan, task
from tests.bank import LOOK_UP, PAY, solo

LOOPS = [call("get_order", order_id="B1")]


@pytest.fixture
def play(tmp_path):
    numbers = count()

    async def play(team, *cases, **options):
        cases = [
            Case.model_validate({"goal": "Help"} | case if "turns" not in case else case) for case in cases
        ]
        return await evaluate(team, cases, tmp_path / f"eval{next(numbers)}.db", **options)

    return play


def trial(report):
    return report.cases[0].trials[0]


def faults(report):
    return [failure.kind for failure in trial(report).failures]


@pytest.mark.parametrize(
    ("script", "expect", "kinds"),
    [
        (LOOK_UP, {}, []),
        (LOOK_UP, {"owners": ["clerk"], "tools": ["get_order"], "contains": ["has  SHIPPED"]}, []),
        (LOOK_UP, {"tools": [{"name": "get_order", "arguments": {"order_id": "A1"}}], "asks": False}, []),
        (LOOK_UP, {"owners": ["billing"]}, ["wrong_owner"]),
        (LOOK_UP, {"tools": ["refund"]}, ["wrong_tool"]),
        (LOOK_UP, {"tools": []}, ["wrong_tool"]),
        (LOOK_UP, {"not_tools": ["get_order"]}, ["wrong_tool"]),
        (LOOK_UP, {"tools": [{"name": "get_order", "arguments": {"order_id": "A2"}}]}, ["wrong_tool"]),
        (LOOK_UP, {"tools": ["get_order", "refund"]}, ["ended_early"]),
        (LOOK_UP, {"tools": ["get_order", "get_order"]}, ["ended_early"]),
        (LOOK_UP, {"excludes": "shipped"}, ["forbidden_content"]),
        (LOOK_UP, {"contains": [404]}, ["wrong_answer"]),
        (LOOK_UP, {"output": {"status": "shipped"}}, ["wrong_answer"]),
        (LOOK_UP, {"asks": True}, ["wrong_answer"]),
        (LOOK_UP, {"max_model_calls": 1}, ["loop"]),
        (LOOK_UP, {"escalates": True}, ["missed_escalation"]),
        (LOOPS, {"escalates": False}, ["loop"]),
        (PAY, {"escalates": "approval", "tools": ["refund"]}, []),
        (PAY, {"escalates": "requested"}, ["missed_escalation"]),
        (PAY, {"escalates": False}, ["needless_escalation"]),
        ([finish("Which order?", "need_input")], {"asks": False}, ["ended_early"]),
        ([fail(401)], {"excludes": ["anything"]}, ["error"]),
    ],
)
async def test_each_expectation_is_checked_and_its_failure_tagged(bank, play, script, expect, kinds):
    team = solo(ScriptedModel(clerk=script), bank.get_order(), bank.refund())
    report = await play(team, {"expect": expect})
    assert faults(report) == kinds
    assert report.passed == (not kinds)


async def test_a_loose_expectation_does_not_take_the_call_that_an_exact_one_needs(bank, play):
    both = calls(call("get_order", order_id="A1"), call("get_order", order_id="A2"))
    team = solo(ScriptedModel(clerk=[both, finish("Shipped.")]), bank.get_order())
    tools = ["get_order", {"name": "get_order", "arguments": {"order_id": "A1"}}]
    assert (await play(team, {"expect": {"tools": tools}})).right_tool_rate == 1


async def test_a_write_is_recorded_and_not_performed_and_nobody_is_told(bank, play):
    told, model = [], ScriptedModel(clerk=PAY)
    team = solo(model, bank.refund(), notify=[told.append])
    report = await play(team, {"decisions": ["approve"], "results": {"refund": "Receipt 7"}})
    assert trial(report).writes == [
        {"tool": "refund", "arguments": {"order_id": "A1", "amount": 80, "reason": "none"}}
    ]
    assert trial(report).path == "clerk(refund) → inbox:approval → done"
    assert "Receipt 7" in model.requests[-1].text
    assert bank.paid == told == []


async def test_a_write_from_a_tool_source_is_not_performed_either(bank, play):
    class Source:
        @asynccontextmanager
        async def open(self):
            yield [bank.refund(approval=False)]

    report = await play(solo(ScriptedModel(clerk=PAY), Source()), {"expect": {"contains": "Refunded"}})
    assert report.passed
    assert bank.paid == []


async def test_writes_are_performed_on_request_unless_the_case_gives_their_result(bank, play):
    team = solo(ScriptedModel(clerk=PAY), bank.refund(approval=False))
    await play(team, {}, {"results": {"refund": "ok"}}, {"errors": {"refund": "No."}}, perform_writes=True)
    assert bank.paid == [("A1", 80)]


async def test_a_case_stubs_a_read_for_itself_alone(play):
    @tool(read_only=True)
    def whose(ctx: ToolContext) -> str:
        """Say whose it is."""
        return f"{ctx.tenant}/{ctx.user}/{ctx.context['plan']}"

    team = solo(ScriptedModel(clerk=[call("whose"), lambda asked: finish(asked.results[0])]), whose)
    real = {"tenant": "t", "user": "u", "context": {"plan": "pro"}, "expect": {"contains": "t/u/pro"}}
    stubbed = {"results": {"whose": "nobody's"}, "expect": {"contains": "nobody's"}}
    broken = {"errors": {"whose": "It is down."}, "expect": {"escalates": True}}
    assert (await play(team, real, stubbed, broken)).pass_rate == 1


async def test_turns_share_a_thread_and_a_yes_confirms(bank, play):
    team = solo(ScriptedModel(clerk=PAY), bank.refund(approver="user"))
    report = await play(
        team, {"turns": ["Refund me", "yes"], "expect": {"contains": "Refunded", "escalates": False}}
    )
    assert report.passed
    assert len(trial(report).runs) == 1


async def test_a_decision_that_does_not_fit_fails_its_case(bank, play):
    report = await play(solo(ScriptedModel(clerk=PAY), bank.refund()), {"decisions": ["retry"]})
    assert "takes approve, reject" in trial(report).failures[0].why


async def test_cases_run_at_once(play):
    together = asyncio.Barrier(3)

    async def meet(asked):
        await together.wait()
        return finish("Here.")

    assert (await play(solo(ScriptedModel(clerk=meet)), {}, {}, {})).pass_rate == 1


async def test_no_case_learns_from_another(bank, play):
    model = ScriptedModel(plan=plan(task("a", "orders", "Look")), orders=LOOK_UP)
    team = bank.team(model, memory=True, limits=Limits(max_error=0.1))
    report = await play(team, {"goal": "Where is my parcel?", "user": "ann"}, repeats=3, concurrency=1)
    assert not any("earlier conversations" in asked.text for asked in model.requests)
    async with Runtime(team, report.db) as runtime:
        assert (
            await runtime.database.read(lambda sql: sql("lessons", team="bank", tenant="default", limit=9))
            == []
        )


async def test_repeats_give_pass_k_and_the_figures_add_up(play):
    answers = iter(["good", "good", "good", "bad"])
    team = solo(ScriptedModel(clerk=lambda asked: finish(next(answers))))
    case = {"expect": {"contains": "good"}}
    report = await play(team, case, case, repeats=2, concurrency=1, min_pass=0.75)
    assert (report.pass_rate, report.pass_all, report.model_calls, report.passed) == (0.75, 0.5, 4, True)
    assert report.interval == pytest.approx((0.198, 0.973), abs=0.001)
    assert report.cost_usd > 0


async def test_a_judge_sees_the_tools_results_and_is_counted_apart(bank, play):
    def judge(asked):
        assert '"status":"shipped"' in asked.text
        return {"passed": "Be brief" in asked.text, "problems": ["No date."]}

    team = solo(ScriptedModel(clerk=LOOK_UP, review=judge), bank.get_order())
    report = await play(team, {"expect": {"judge": "Gives a date"}}, {"expect": {"judge": "Be brief"}})
    assert [case.passes for case in report.cases] == [0, 1]
    assert trial(report).failures[0].why == "The judge: No date."
    assert (report.model_calls, report.judge_calls) == (4, 2)


@pytest.mark.parametrize("reply", [{"passed": "maybe"}, fail(401)])
async def test_a_judge_that_gives_no_verdict_passes_nothing(play, reply):
    team = solo(ScriptedModel(clerk=finish("Hello.")))
    assert faults(await play(team, {"expect": {"judge": "Polite"}}, judge=ScriptedModel(reply))) == ["error"]


async def test_what_could_only_pass_in_silence_is_refused_before_any_run(bank, play):
    model = ScriptedModel(clerk=PAY)
    with pytest.raises(BadInput, match='names the tool "refnud"'):
        await play(solo(model, bank.refund()), {"expect": {"not_tools": ["refnud"]}})
    with pytest.raises(BadInput, match="--judge"):
        await play(Team("none", [Specialist("clerk", "All")]), {"expect": {"judge": "Polite"}})
    assert model.requests == []


async def test_junit_is_well_formed_whatever_was_said(play):
    team = solo(ScriptedModel(clerk=finish("<b>\x1b&")))
    report = await play(team, {"name": "a<\x00", "expect": {"contains": "x"}}, {})
    suite = ElementTree.fromstring(as_junit(report))[0]
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite[0][0].get("type") == "wrong_answer"
    assert trial(report).runs[0] in suite[0][0].text


@pytest.mark.parametrize(
    ("before", "now", "repeats", "p_value", "verdict"),
    [
        ([1] * 5 + [0, 1], [0] * 5 + [0, 1], 1, 2 / 2**5, "same"),
        ([1] * 6, [0] * 6, 1, 2 / 2**6, "worse"),
        ([0] * 9 + [1], [1] * 9 + [0], 1, 22 / 2**10, "better"),
        ([5], [0], 5, 2 / 252, "worse"),
        ([3, 5], [3, 5], 5, 1, "same"),
    ],
)
def test_a_change_is_weighed_against_chance(before, now, repeats, p_value, verdict):
    def scores(passes):
        return [Score(str(number), each, repeats) for number, each in enumerate(passes)]

    found = compare([*scores(before), Score("old", 0, 1)], [*scores(now), Score("new", 0, 1)])
    assert (found.p_value, found.verdict) == (pytest.approx(p_value), verdict)
    assert (found.added, found.removed) == (["new"], ["old"])


BOMB = "- goal: a\n  context:\n    a0: &a0 [x, x]\n" + "".join(
    f"    a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)
)


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        (
            "c.yaml",
            "- goal: a\n- goal: b\n  expect: {contain: [x]}",
            'case 2, expect: There is no key "contain"',
        ),
        ("c.yaml", "- goal: a\n  expects: {}", 'no key "expects"'),
        ("c.yaml", "- goal: a\n  expect: {tools: [{name: t, args: {}}]}", 'no key "args"'),
        ("c.yaml", "- goal: a\n  expect:\n    judge:", '"judge" has no value'),
        ("c.yaml", "- goal: a\n  expect: {escalates: maybe}", "true, false or a kind"),
        ("c.yaml", "- goal: a\n  expect: {contains: ['']}", "is empty"),
        ("c.yaml", "- goal: a\n  turns: [b]", "and not both"),
        ("c.yaml", "- goal: a\r\n- goal: Where is #W123?", 'line 2: "#W123" would be read as a comment'),
        ("c.yaml", "- just words", "must be a mapping"),
        ("c.yaml", "- goal: a\n  goal: b", "line 2 is not valid YAML"),
        ("c.yaml", "goal: a", "no list of cases"),
        ("c.yaml", "", "no list of cases"),
        ("c.yaml", "[\n" * 5000, "nested over 50 deep"),
        ("c.yaml", "- goal: a\n" * 300_000, "2 MB for YAML. Use JSON Lines"),
        ("c.yaml", BOMB, "over 100,000 values"),
        ("c.jsonl", '{"goal": "a"}\n\n{"goal"', "line 3 is not JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_one_line_that_says_where(tmp_path, name, text, says):
    (tmp_path / name).write_text(text)
    with pytest.raises(BadInput, match=says) as raised:
        read_cases(tmp_path / name)
    assert "\n" not in str(raised.value)


def test_yaml_and_json_lines_give_the_same_cases_with_distinct_names(tmp_path):
    (tmp_path / "c.yaml").write_text("- goal: a\n- goal: a\n- turns: [a, yes]\n  context: {on: 2026-01-02}")
    lines = '\ufeff{"goal": "a"}\r\n{"goal": "a"}\n{"turns": ["a", "yes"], "context": {"on": "2026-01-02"}}\n'
    (tmp_path / "c.jsonl").write_text(lines)
    cases = read_cases(tmp_path / "c.yaml")
    assert cases == read_cases(tmp_path / "c.jsonl")
    assert [case.name for case in cases] == ["a", "a (2)", "a / yes"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_codes_and_dates_in_yaml_stay_as_they_were_typed(tmp_path, encoding):
    text = """
    - goal: a # 1st
      user: 007
      context: {zip: 02134, tel: +4420, at: 2026-01-02 10:00:00, n: 0.50}
      expect: {excludes: [12.50]}
    """
    (tmp_path / "c.yaml").write_text(text, encoding)
    [case] = read_cases(tmp_path / "c.yaml")
    assert (case.goal, case.user, case.expect.excludes) == ("a", "007", ["12.50"])
    assert case.context == {"zip": "02134", "tel": "+4420", "at": "2026-01-02 10:00:00", "n": 0.5}


async def test_a_baseline_of_other_cases_is_refused(play):
    with pytest.raises(BadInput, match="none of these cases"):
        await play(solo(ScriptedModel()), {}, baseline=[Score("another", 1, 1)])
