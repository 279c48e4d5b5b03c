"""The tools that write. Each checks the rules and works out a `Change` for the customer to confirm."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial, wraps
from typing import Annotated, Any, Literal

from pydantic import Field

from headwaiter import ToolContext, ToolError, tool
from headwaiter.examples.shop.lookups import CatalogueId, OrderId, catalogue, customer, method_name, own_order
from headwaiter.examples.shop.store import Change, Record

ItemIds = Annotated[list[CatalogueId], Field(min_length=1)]


def change(resource: str = "order:{order_id}", **options: Any) -> Callable[[Callable[..., Change]], Any]:
    """The function runs twice: to word the question, and after a yes, on the records as they then are."""

    def make_tool(prepare: Callable[..., Change]) -> Any:
        def confirm(ctx: ToolContext, **arguments: Any) -> str:
            return f"I will {prepare(ctx, **arguments).words} Shall I go ahead?"

        @wraps(prepare)
        def write(ctx: ToolContext, **arguments: Any) -> Record:
            words = ctx.deps.apply(ctx.tenant, ctx.idempotency_key, partial(prepare, ctx, **arguments))
            return {"done": words}

        return tool(write, approver="user", confirm=confirm, idempotent=True, resource=resource, **options)

    return make_tool


@change(
    examples=[
        "Cancel my order",
        "Please cancel #W0000000",
        "Cancel order #W0000000, I ordered it by mistake",
        "Cancel #W0000000, it is no longer needed",
        "I don't want this order any more",
    ],
    reply="Order {order_id} is cancelled, and your refund is on its way.",
)
def cancel_pending_order(
    ctx: ToolContext, order_id: OrderId, reason: Literal["no longer needed", "ordered by mistake"]
) -> Change:
    """Cancel a whole order that is pending, and refund it. No other reason is accepted."""
    user, order = customer(ctx), _order(ctx, order_id, "pending")
    refunds = " and ".join(_settle(user, order, method, -paid) for method, paid in _paid(order).items())
    order |= {"status": "cancelled", "cancel_reason": reason}
    names = ", ".join(item["name"] for item in order["items"])
    return Change(f"cancel order {order_id} ({names}) as {reason}, and {refunds}.", user, order)


@change(needs_model=True, examples=["Ship my order somewhere else", "Change the address on order #W0000000"])
def modify_pending_order_address(
    ctx: ToolContext,
    order_id: OrderId,
    address1: str,
    address2: str,
    city: str,
    state: str,
    country: str,
    zip: str,
) -> Change:
    """Send one pending order to another place. The account's default stays as it is."""
    order = _order(ctx, order_id, "pending")
    order["address"] = _postal(address1, address2, city, state, zip, country)
    return Change(f"send order {order_id} to {_address(order)}.", customer(ctx), order)


@change(needs_model=True, examples=["Pay for #W0000000 with my gift card instead", "Charge another card"])
def modify_pending_order_payment(ctx: ToolContext, order_id: OrderId, payment_method_id: str) -> Change:
    """Pay for a pending order with another of the customer's payment methods."""
    user, order = customer(ctx), _order(ctx, order_id, "pending")
    paid = _paid(order)
    if payment_method_id in paid:
        raise ToolError(f"Order {order_id} is already paid that way.")
    moves = [_settle(user, order, payment_method_id, sum(paid.values()))]
    moves += [_settle(user, order, method, -amount) for method, amount in paid.items()]
    return Change(f"{' and '.join(moves)}, for order {order_id}.", user, order)


@change(
    needs_model=True,
    examples=["Change the lamp in my order to white", "Make it a larger size before it ships"],
)
def modify_pending_order_items(
    ctx: ToolContext, order_id: OrderId, item_ids: ItemIds, new_item_ids: ItemIds, payment_method_id: str
) -> Change:
    """Before an order ships, switch items to other variants. It locks the order, so do it last, and once."""
    user, order = customer(ctx), _order(ctx, order_id, "pending")
    swaps, difference, words = _swaps(ctx, order, item_ids, new_item_ids)
    money = _settle(user, order, payment_method_id, difference)
    for item, new in swaps:
        item |= {key: new[key] for key in ("item_id", "price", "options")}
    order["status"] = "pending (items modified)"
    last = "After that it cannot be changed or cancelled, so check that nothing is missing."
    return Change(f"change {words} in order {order_id}, and {money}. {last}", user, order)


@change(
    needs_model=True,
    examples=["I want to return the bottle", "Send it back for a refund", "Return #W0000000"],
)
def return_delivered_order_items(
    ctx: ToolContext, order_id: OrderId, item_ids: ItemIds, payment_method_id: str
) -> Change:
    """Take back delivered goods for a refund, to the original payment method or to a gift card."""
    user, order = customer(ctx), _order(ctx, order_id, "delivered")
    items, method = _items(order, item_ids), _method(user, payment_method_id)
    if method["source"] != "gift_card" and payment_method_id not in _paid(order):
        raise ToolError("A refund goes to the original payment method, or to a gift card.")
    order["status"] = "return requested"
    order |= {"return_items": sorted(item_ids), "return_payment_method_id": payment_method_id}
    money = _money(method, -sum(item["price"] for item in items))
    words = f"take back {' and '.join(map(_item, items))} from order {order_id}, and {money}."
    return Change(f"{words} You will get an e-mail on how to send things back.", user, order)


@change(
    needs_model=True, examples=["Exchange the backpack for a red one", "It arrived too small. Can I swap it?"]
)
def exchange_delivered_order_items(
    ctx: ToolContext, order_id: OrderId, item_ids: ItemIds, new_item_ids: ItemIds, payment_method_id: str
) -> Change:
    """After delivery, exchange items for other variants of the same products. Once an order."""
    user, order = customer(ctx), _order(ctx, order_id, "delivered")
    _, difference, words = _swaps(ctx, order, item_ids, new_item_ids)
    money = _money(_method(user, payment_method_id, difference), difference)
    order |= {
        "status": "exchange requested",
        "exchange_items": sorted(item_ids),
        "exchange_new_items": sorted(new_item_ids),
        "exchange_payment_method_id": payment_method_id,
        "exchange_price_difference": difference,
    }
    last = "An order has one exchange, so check that nothing is missing. Instructions will come by e-mail."
    return Change(f"exchange {words} in order {order_id}, and {money}. {last}", user, order)


@change("user:{user_id}", needs_model=True, examples=["I have moved", "Update my default address"])
def modify_user_address(
    ctx: ToolContext,
    user_id: str,
    address1: str,
    address2: str,
    city: str,
    state: str,
    country: str,
    zip: str,
) -> Change:
    """Change the default address of the customer's account. Orders already placed keep theirs."""
    user = customer(ctx, user_id)
    user["address"] = _postal(address1, address2, city, state, zip, country)
    return Change(f"change your default address to {_address(user)}.", user)


# The rules. A ToolError says that nothing was written, and tells the model why.


def _postal(*lines: str) -> Record:
    return dict(zip(("address1", "address2", "city", "state", "zip", "country"), lines, strict=True))


def _order(ctx: ToolContext, order_id: str, status: str) -> Record:
    order = own_order(ctx, order_id)
    if order is None:
        raise ToolError(f"There is no order {order_id} on this account.")
    if order["status"] != status:
        raise ToolError(f"Order {order_id} is {order['status']}. This is only for one that is {status}.")
    return order


def _items(order: Record, item_ids: list[str]) -> list[Record]:
    left, found = list(order["items"]), []
    for id in item_ids:
        if not (item := next((item for item in left if item["item_id"] == id), None)):
            raise ToolError(f"Order {order['order_id']} does not have that many of item {id}.")
        left.remove(item)
        found.append(item)
    return found


def _swaps(
    ctx: ToolContext, order: Record, item_ids: list[str], new_item_ids: list[str]
) -> tuple[list[tuple[Record, Record]], float, str]:
    """Each item with its replacement, the difference in price, and words for it."""
    if len(item_ids) != len(new_item_ids):
        raise ToolError("Each item needs one new item.", hint="Give two lists of the same length.")
    swaps = []
    for item, new_id in zip(_items(order, item_ids), new_item_ids, strict=True):
        new = catalogue(ctx)[item["product_id"]]["variants"].get(new_id)
        if new is None or new_id == item["item_id"]:
            raise ToolError(f"Item {new_id} is not another variant of the {item['name']}.")
        if not new["available"]:
            raise ToolError(f"Item {new_id} is out of stock.")
        swaps.append((item, new))
    words = " and ".join(f"{_item(item)} for one that is {_options(new)}" for item, new in swaps)
    return swaps, round(sum(new["price"] - item["price"] for item, new in swaps), 2), words


def _method(user: Record, method_id: str, to_pay: float = 0) -> Record:
    method: Record | None = user["payment_methods"].get(method_id)
    if method is None:
        raise ToolError(f"The account has no payment method {method_id}.", hint="See get_user_details.")
    if method["source"] == "gift_card" and method["balance"] < to_pay:
        raise ToolError(f"The gift card holds ${method['balance']:.2f}, which does not cover ${to_pay:.2f}.")
    return method


def _paid(order: Record) -> dict[str, float]:
    """By payment method, less refunds."""
    paid: dict[str, float] = defaultdict(float)
    for entry in order["payment_history"]:
        paid[entry["payment_method_id"]] += entry["amount"] * (
            1 if entry["transaction_type"] == "payment" else -1
        )
    return {method: round(amount, 2) for method, amount in paid.items() if round(amount, 2) > 0}


def _settle(user: Record, order: Record, method_id: str, amount: float) -> str:
    """Charge an amount, or refund a negative one, and say so."""
    method = _method(user, method_id, amount)
    words = _money(method, amount)
    if method["source"] == "gift_card":
        method["balance"] = round(method["balance"] - amount, 2)
    kind = "payment" if amount > 0 else "refund"
    order["payment_history"].append(
        {"transaction_type": kind, "amount": abs(amount), "payment_method_id": method_id}
    )
    delay = " in 5 to 7 business days" if amount < 0 and method["source"] != "gift_card" else ""
    return words + delay


# Plain words, for the customer.


def _money(method: Record, amount: float) -> str:
    return f"{'refund' if amount < 0 else 'charge'} ${abs(amount):.2f} to your {method_name(method)}"


def _item(item: Record) -> str:
    return f"the {item['name']} ({_options(item)})"


def _options(item: Record) -> str:
    return ", ".join(item["options"].values())


def _address(record: Record) -> str:
    return ", ".join(filter(None, record["address"].values()))
