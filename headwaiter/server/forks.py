"""The operations that learn from stored runs: a fork, a test case, and each specialist's threshold."""

import asyncio

from headwaiter.protocol.codec import to_json
from headwaiter.server.operation import REQUESTS, Call, Operation
from headwaiter.server.runs import get
from headwaiter.storage.keys import Role
from headwaiter.supervisor.learning.calibration import Calibration
from headwaiter.supervisor.learning.thresholds import AUDIT_SHARE, EARLY_AUDIT_SHARE


async def fork(call: Call, run_id: str, at: int, wait: float = 0) -> object:
    """Start a new run from event number `at` of this one. A write that it would repeat needs approval."""
    return await get(call, (await call.runtime.fork(run_id, at, scope=call.caller.scope)).id, wait)


async def case(call: Call, run_id: str) -> object:
    """A run as a case for `headwaiter eval`, as JSON and as YAML."""
    past = await call.runtime.past(run_id, scope=call.caller.scope)

    def written() -> object:
        from headwaiter.evals.harvest import as_yaml, case_from

        made = case_from(past)
        return {"case": made, "yaml": as_yaml(made)}

    return await asyncio.to_thread(written)


async def calibration(call: Call) -> object:
    """Each specialist's confidence threshold, and its error against the share of answers escalated."""
    thresholds = call.runtime.supervisor.thresholds
    fitted = await thresholds.fit(call.runtime.database, call.caller.tenant)
    return {
        "version": thresholds.version,
        "max_error": thresholds.limits.max_error,
        "min_confidence": thresholds.limits.min_confidence,
        "audit_share": AUDIT_SHARE,
        "specialists": [
            {"owner": owner, **to_json(found), "summary": _summary(found)} for owner, found in fitted.items()
        ],
    }


def _summary(found: Calibration) -> str:
    if not found.learned:
        return (
            f"It keeps {found.threshold:g} for now, and needs at least {found.needs:,} more verdicts "
            f"on confident answers. Until then {EARLY_AUDIT_SHARE:.0%} of those are audited."
        )
    if found.threshold > 1:
        return f"{found.verdicts:,} verdicts show no threshold to be safe, so every answer goes to a person."
    return f"Answers under {found.threshold:g} go to a person, as learned from {found.verdicts:,} verdicts."


_FORK = {
    **REQUESTS["get"],
    "properties": {**REQUESTS["get"]["properties"], "at": {"type": "integer", "minimum": 1}},
    "required": ["run_id", "at"],
}
OPERATIONS = [
    Operation(fork, "POST /v1/runs/{run_id}/fork", _FORK, Role.ADMIN, op="fork", returns="run", status=202),
    Operation(case, "GET /v1/runs/{run_id}/case", REQUESTS["run"], Role.REVIEWER),
    Operation(calibration, "GET /v1/calibration", REQUESTS["nothing"], Role.REVIEWER),
]
