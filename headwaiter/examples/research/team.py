"""Researchers, a writer and a reviewer. It needs a language model: set HEADWAITER_MODEL, or pass `model=`."""

from headwaiter import Reviewer, Specialist, Team, knowledge
from headwaiter.examples.research.sources import DOCUMENTS, Notes, check_citations, check_findings

team = Team(
    "research",
    specialists=[
        # One specialist can work on many tasks at once, so this is every researcher.
        Specialist(
            "researcher",
            "Finds what the documents say on one narrow question",
            tools=[knowledge(DOCUMENTS)],
            instructions=(
                "Search more than once, in different words. Note what speaks against an answer too. "
                "If the documents say nothing, say so and give no findings."
            ),
            output=Notes,
            check=check_findings,
        ),
        Specialist(
            "writer",
            "Writes the report from the researchers' findings. It cannot search",
            instructions=(
                "Lead with the answer, and keep under 250 words. Follow each claim with its source in "
                "square brackets, as in [budget.md]. Say where sources disagree, and what they leave open."
            ),
            check=check_citations,
        ),
    ],
    instructions=(
        "The team answers from its documents alone. A plan has one to four researcher tasks that can run "
        "at once, and ends in one writer task that comes after all of them."
    ),
    shortcut=False,
    reviewer=Reviewer(
        "Every claim has a source, and follows from the researchers' findings. "
        "The report does all that the user asked, including anything that they added."
    ),
)
