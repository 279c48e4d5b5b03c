"""The standard run as a Headwaiter team, with every default left alone.

`headwaiter serve bench.standard:team` serves it against the mock that OPENAI_BASE_URL names.
"""

import os

from bench.peers import workload
from headwaiter import Model, Specialist, Team, tool


def make_team(url: str, fan_out: int = workload.FAN_OUT) -> Team:
    specialists = [
        Specialist(
            desk,
            workload.description(desk),
            instructions=workload.instructions(desk),
            tools=[tool(read_only=True)(function) for function in workload.tools(desk)],
        )
        for desk in workload.desks(fan_out)
    ]
    model = Model(workload.MODEL, base_url=url, api_key="mock")
    return Team("standard", specialists=specialists, model=model)


def __getattr__(name: str) -> Team:
    """Build `team` when it is asked for, so that `make_team` can be imported with no URL set."""
    if name != "team":
        raise AttributeError(name)
    if "OPENAI_BASE_URL" not in os.environ:
        raise SystemExit("The standard team talks only to the mock. Set OPENAI_BASE_URL to its URL.")
    return make_team(os.environ["OPENAI_BASE_URL"])
