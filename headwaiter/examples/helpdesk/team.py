"""A help desk for support staff. Set HEADWAITER_MODEL, or pass `model=`, to give it a language model."""

from pathlib import Path

from headwaiter import Specialist, Team, knowledge
from headwaiter.examples.helpdesk.crm import open_crm
from headwaiter.examples.helpdesk.tools import get_customer, get_ticket, open_ticket, send_email

search_help = knowledge(
    Path(__file__).with_name("help"),
    name="search_help",
    description="Search the help pages. Returns the passages that fit, each with its source.",
    examples=["How do I turn on two-step sign-in?", "What does this error mean?", "Is there a size limit?"],
)

team = Team(
    "helpdesk",
    specialists=[
        Specialist(
            "docs",
            "Questions about the product that the help pages answer",
            tools=[search_help],
            instructions="Name the page that you used. If no page answers, say so.",
        ),
        Specialist(
            "triage",
            "Customers' accounts, and opening and looking up tickets",
            tools=[get_customer, get_ticket, open_ticket],
            instructions="If a report does not show whom the problem affects, ask.",
        ),
        Specialist(
            "mail",
            "Replying to a customer by e-mail, about a ticket",
            tools=[get_ticket, send_email],
            instructions="Write briefly and plainly. Promise no dates and no refunds.",
        ),
    ],
    instructions="You help the support staff of Sample Drive, a file-sharing service.",
    lifespan=open_crm,
)
