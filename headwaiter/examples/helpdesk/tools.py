"""The tools. Each is a request to the CRM, through the HTTP session in `ctx.deps`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from headwaiter import ToolContext, ToolError, tool

Record = dict[str, Any]
TicketId = Annotated[str, Field(pattern=r"^T-\d{4,9}$")]
Impact = Literal["one person", "a team", "everyone"]

# A model, or the user, says whom a problem affects. Its priority is policy, so code sets it.
PRIORITY = {
    "free": {"one person": "low", "a team": "normal", "everyone": "high"},
    "business": {"one person": "normal", "a team": "high", "everyone": "urgent"},
}


@tool(
    read_only=True,
    examples=["Look up the account of a@example.com", "Which plan is a@example.com on?", "Who is this?"],
    reply="{name} of {company} is on the {plan} plan. Tickets: {tickets}.",
)
async def get_customer(ctx: ToolContext, email: str) -> Record | None:
    """Look up a customer's account: their company, their plan and their tickets."""
    return await _get(ctx, "/customers", email=email)


@tool(
    read_only=True,
    examples=["Show me ticket T-0000", "What is the status of T-0000?", "What priority does T-0000 have?"],
    reply="{id} is for {email}, with {priority} priority: {summary}\nReplies sent: {replies}",
)
async def get_ticket(ctx: ToolContext, ticket_id: TicketId) -> Record | None:
    """Look up one ticket, with the replies sent so far."""
    return await _get(ctx, "/tickets", id=ticket_id)


@tool(
    idempotent=True,
    approval=False,
    examples=[
        "Open a ticket for a@example.com",
        "Log a new issue: a@example.com cannot upload files",
        "a@example.com reports that the app keeps crashing",
        "File a bug report from a@example.com about a broken link",
    ],
    reply="Opened {id} for {email}, with {priority} priority.",
)
async def open_ticket(ctx: ToolContext, email: str, summary: str, impact: Impact) -> Record:
    """Open a new ticket for a customer's problem.

    Args:
        summary: The problem, in one sentence.
        impact: Whom it affects in the customer's company.
    """
    customer = await get_customer(ctx, email)
    if customer is None:
        raise ToolError(f"No customer has the address {email}.", hint="Ask for the one on their account.")
    ticket = {"email": customer["email"], "summary": summary, "priority": PRIORITY[customer["plan"]][impact]}
    # If the response is lost, this is called again with the same key, and the CRM returns the same ticket.
    return await _post(ctx, "/tickets", ticket, headers={"Idempotency-Key": ctx.idempotency_key})


async def _recipient(ctx: ToolContext, ticket_id: str) -> str:
    """It comes from the ticket, so that nothing a customer writes can send mail elsewhere."""
    ticket = await get_ticket(ctx, ticket_id)
    if ticket is None:
        raise ToolError(f"There is no ticket {ticket_id}.")
    return str(ticket["email"])


async def _ask_to_send(ctx: ToolContext, ticket_id: str, reply: str) -> str:
    return f"Send this reply about {ticket_id} to {await _recipient(ctx, ticket_id)}?"


# Not idempotent: if its response is lost, a person checks whether the mail went.
@tool(
    confirm=_ask_to_send,
    resource="ticket:{ticket_id}",
    examples=["E-mail the customer about T-0000", "Send a reply on T-0000", "Write back to them"],
    reply="The reply was sent to {to}.",
)
async def send_email(ctx: ToolContext, ticket_id: TicketId, reply: str) -> Record:
    """Send an e-mail to the customer whose ticket this is.

    Args:
        reply: The whole message, as plain text.
    """
    mail = {"ticket": ticket_id, "to": await _recipient(ctx, ticket_id), "text": reply}
    return await _post(ctx, "/outbox", mail)


async def _get(ctx: ToolContext, path: str, **query: str) -> Record | None:
    async with ctx.deps.get(path, params=query) as response:
        found: list[Record] = await response.json()
    return found[0] if found else None


async def _post(ctx: ToolContext, path: str, body: Record, **options: Any) -> Record:
    async with ctx.deps.post(path, json=body, **options) as response:
        return dict(await response.json())
