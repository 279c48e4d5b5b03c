from headwaiter import Limits
from headwaiter.testing import ScriptedModel, finish
from tests.bank import PAY, solo
from tests.server.harness import on_every_database, served


@on_every_database
async def test_an_admin_forks_and_a_reviewer_gets_a_case_within_their_tenant(bank, db):
    async with served(solo(ScriptedModel(clerk=PAY), bank.refund(approval=False)), db) as server:
        run = await server.run("Refund A1")
        forking, case = f"POST /v1/runs/{run['id']}/fork?wait=60", f"GET /v1/runs/{run['id']}/case"
        reviewer, stranger = await server.key("reviewer"), await server.key("admin", "other")
        assert (await server.call(forking, {"at": 1}, key=reviewer)).status == 403
        assert (await server.call(forking, {"at": 1}, key=stranger)).status == 404
        assert (await server.call(case, key=stranger)).status == 404
        assert (await server.call(case, key=await server.key("client"))).status == 403
        assert "events 1 to" in (await server.call(forking, {"at": 999})).text

        fork = await server.ok(forking, {"at": 1})
        assert (fork["parent"], fork["status"], len(bank.paid)) == (run["id"], "waiting", 1)
        made = await server.ok(case, key=reviewer)
        assert made["case"]["expect"]["owners"] == ["clerk"]
        assert "goal: Refund A1" in made["yaml"]


@on_every_database
async def test_the_calibration_says_how_many_verdicts_it_needs(db):
    team = solo(ScriptedModel(clerk=finish("Maybe.", confidence=0.5)), limits=Limits(max_error=0.05))
    async with served(team, db) as server:
        item = (await server.run("Well?"))["inbox"][0]
        await server.ok(f"POST /v1/inbox/{item['id']}", {"action": "approve"})
        [clerk] = (await server.ok("GET /v1/calibration"))["specialists"]
        [theirs] = (await server.ok("GET /v1/calibration", key=await server.key("reviewer", "other")))[
            "specialists"
        ]
    assert (clerk["threshold"], clerk["learned"], clerk["verdicts"], theirs["verdicts"]) == (0.7, False, 1, 0)
    assert "needs at least 72 more verdicts" in clerk["summary"]
    assert [(point["threshold"], point["escalated"], point["error"]) for point in clerk["curve"]] == [
        (0.5, 0, 0)
    ]
