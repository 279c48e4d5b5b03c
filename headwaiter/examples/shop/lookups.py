"""Signing in, and the tools that only read. Code decides whose records they reach, never a model."""

import ast
import operator
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from headwaiter import Escalate, ToolContext, ToolError, tool
from headwaiter.examples.shop.store import Record

OrderId = Annotated[str, Field(pattern=r"^#W\d{7}$")]
CatalogueId = Annotated[str, Field(pattern=r"^\d{10}$")]


def customer(ctx: ToolContext, user_id: str | None = None) -> Record:
    """Whoever has signed in to this conversation."""
    if "user_id" not in ctx.state:
        raise ToolError("Please sign in first.", hint="Ask for an e-mail address for find_user_id_by_email.")
    if user_id not in (None, ctx.state["user_id"]):
        raise ToolError("That is not the account that signed in.", hint="Decline the request.")
    found: Record = ctx.deps.get(ctx.tenant, "users", ctx.state["user_id"])
    return found


def own_order(ctx: ToolContext, order_id: str) -> Record | None:
    """Another customer's order looks like one that does not exist."""
    return ctx.deps.get(ctx.tenant, "orders", order_id) if order_id in customer(ctx)["orders"] else None


def catalogue(ctx: ToolContext) -> dict[str, Record]:
    customer(ctx)
    products: dict[str, Record] = ctx.deps.data["products"]
    return products


def method_name(method: Record) -> str:
    """A customer knows their Visa, not its id."""
    if method["source"] == "credit_card":
        return f"{method['brand'].title()} ending in {method['last_four']}"
    return f"gift card (balance ${method['balance']:.2f})" if "balance" in method else "PayPal account"


def sign_in(ctx: ToolContext, matches: Callable[[Record], bool]) -> Record | None:
    users = ctx.deps.data["users"] | ctx.deps.changed(ctx.tenant, "users")
    user = next(filter(matches, users.values()), None)
    if user is None:
        return None
    if ctx.state.setdefault("user_id", user["user_id"]) != user["user_id"]:
        raise ToolError("One conversation is for one customer.", hint="Decline the request.")
    return {"user_id": user["user_id"], "first_name": user["name"]["first_name"]}


@tool(
    read_only=True,
    examples=["My email is ann@example.com", "I'm ann@example.com", "ann@example.com", "Sign me in"],
    reply="Thank you, {first_name}. You are signed in.",
)
def find_user_id_by_email(ctx: ToolContext, email: str) -> Record | None:
    """Sign the customer in by their e-mail address."""
    return sign_in(ctx, lambda user: user["email"].casefold() == email.strip().casefold())


@tool(
    read_only=True,
    examples=["My name is Ann Lee and my zip code is 10001", "Use my name and zip code instead"],
    reply="Thank you, {first_name}. You are signed in.",
)
def find_user_id_by_name_zip(ctx: ToolContext, first_name: str, last_name: str, zip: str) -> Record | None:
    """Identify a customer by first name, last name and zip code. For those who give no e-mail address."""
    given = f"{first_name} {last_name} {zip}".casefold().split()
    spelling = "{name[first_name]} {name[last_name]} {address[zip]}"
    return sign_in(ctx, lambda user: spelling.format_map(user).casefold().split() == given)


@tool(
    read_only=True,
    examples=[
        "Which orders do I have?",
        "List all my orders",
        "What have I ordered?",
        "Show my account",
        "Which payment methods are on my account?",
        "How much is left on my gift card?",
        "What address do you have on file for me?",
    ],
    reply="Your orders: {orders}.\nYour address: {address[address1]}, {address[city]}.\nYou pay by {wallet}.",
)
def get_user_details(ctx: ToolContext, user_id: str | None = None) -> Record:
    """The customer's profile: address, payment methods, gift card balances and order ids."""
    user = customer(ctx, user_id)
    return user | {"wallet": " or ".join(map(method_name, user["payment_methods"].values()))}


@tool(
    read_only=True,
    examples=[
        "Where is my order?",
        "Where is #W0000000?",
        "What is the status of order #W0000000?",
        "Has #W0000000 shipped yet?",
        "When will my package arrive?",
        "What is in order #W0000000?",
        "Track my parcel",
        "Was order #W0000000 cancelled?",
        "Has my order been delivered?",
    ],
    reply="Order {order_id} ({contents}) is {status}. Tracking: {tracking}.",
)
def get_order_details(ctx: ToolContext, order_id: OrderId) -> Record | None:
    """Look up one of the customer's orders: its status, items, tracking and payments."""
    if not (order := own_order(ctx, order_id)):
        return None
    tracking = [number for parcel in order["fulfillments"] for number in parcel["tracking_id"]]
    return order | {"contents": [item["name"] for item in order["items"]], "tracking": tracking}


@tool(
    read_only=True,
    examples=["What do you sell?", "Which products do you have?", "Show me your catalogue"],
    reply="We sell: {names}.",
)
def list_all_product_types(ctx: ToolContext) -> Record:
    """List everything that the shop sells, with the product ids."""
    ids = {product["name"]: id for id, product in catalogue(ctx).items()}
    return {"names": ", ".join(sorted(ids)), "product_ids": ids}


@tool(
    read_only=True,
    examples=["Which options does product 0000000000 come in?", "Tell me about product 0000000000"],
    reply="{name} has {in_stock} variants in stock.",
)
def get_product_details(ctx: ToolContext, product_id: CatalogueId) -> Record | None:
    """All the variants of one product, to choose among them. A product id is not an item id."""
    product = catalogue(ctx).get(product_id)
    return product and product | {"in_stock": sum(item["available"] for item in product["variants"].values())}


@tool(
    read_only=True,
    examples=["How much is item 0000000000?", "Is item 0000000000 in stock?"],
    reply="{name} ({options}) costs ${price:.2f}. In stock: {available}.",
)
def get_item_details(ctx: ToolContext, item_id: CatalogueId) -> Record | None:
    """The price and stock of a single item, by its item id."""
    products = (product for product in catalogue(ctx).values() if item_id in product["variants"])
    return next(({"name": product["name"], **product["variants"][item_id]} for product in products), None)


@tool(read_only=True, needs_model=True)
def calculate(expression: Annotated[str, Field(max_length=300)]) -> float:
    """Do arithmetic with + - * / and brackets, to the cent."""
    try:
        return round(_value(ast.parse(expression.strip(), mode="eval").body), 2)
    except (SyntaxError, ValueError, ArithmeticError):
        raise ToolError("That cannot be worked out.", hint="Use numbers, + - * / and brackets.") from None


_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(int(number) | float(number)):
            return float(number)
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return float(_OPERATORS[type(sign)](_value(left), _value(right)))
    raise ValueError(node)


@tool(
    read_only=True,
    examples=[
        "I want to make a complaint",
        "Put me through to customer service",
        "You billed me two times for order #W0000000",
        "I was charged the wrong amount",
    ],
)
def transfer_to_human_agents(summary: str) -> None:
    """Hand the conversation to a person. Only for what no tool can do, or when the customer insists."""
    raise Escalate(summary)
