"""Write code, test it, review it. It needs a language model: set HEADWAITER_MODEL, or pass `model=`."""

import ast

from pydantic import BaseModel, Field, field_validator

from headwaiter import Specialist, Step, Team
from headwaiter.examples.pipeline.runner import run_tests


class Code(BaseModel):
    source: str = Field(description="The whole of solution.py.")

    @field_validator("source")
    @classmethod
    def is_python(cls, source: str) -> str:
        """An output that is not valid goes back to its author. Parsing runs none of it."""
        try:
            ast.parse(source)
        except SyntaxError as error:
            raise ValueError(f"line {error.lineno}: {error.msg}") from None
        return source


class Trial(BaseModel):
    passed: bool = Field(description="True only if run_tests said so.")
    failures: list[str]


class Verdict(BaseModel):
    accepted: bool
    problems: list[str]


team = Team(
    "pipeline",
    specialists=[
        Specialist("coder", "Writes one Python module, with the standard library alone", output=Code),
        Specialist(
            "tester",
            "Writes tests for the coder's module, and runs them",
            tools=[run_tests],
            instructions=(
                "Test what the user asked for, with its edge cases. Run the coder's source unchanged. "
                "If tests fail, or running them is refused, your task is still done: report that."
            ),
            output=Trial,
        ),
        Specialist(
            "reviewer",
            "Judges the module and its tests",
            instructions=(
                "Accept only if run_tests passed, and the tests cover the request. "
                "Answer with your verdict, your reasons and then the code."
            ),
            output=Verdict,
        ),
    ],
    # A step is handed the results of those that it comes after. The last one's is the run's.
    plan=[
        Step("code", owner="coder", instruction="Write solution.py."),
        Step("test", owner="tester", after=["code"], instruction="Test solution.py."),
        Step("review", owner="reviewer", after=["code", "test"], instruction="Review the code and tests."),
    ],
)
