"""An after-sales team. Set HEADWAITER_MODEL, or pass `model=`, to give it a language model."""

from headwaiter import Specialist, Team
from headwaiter.examples.shop.changes import (
    cancel_pending_order,
    exchange_delivered_order_items,
    modify_pending_order_address,
    modify_pending_order_items,
    modify_pending_order_payment,
    modify_user_address,
    return_delivered_order_items,
)
from headwaiter.examples.shop.lookups import (
    calculate,
    find_user_id_by_email,
    find_user_id_by_name_zip,
    get_item_details,
    get_order_details,
    get_product_details,
    get_user_details,
    list_all_product_types,
    transfer_to_human_agents,
)
from headwaiter.examples.shop.store import open_store

# Specialists share the lookups, so that most requests need only one of them. Each write has one owner.
EVERYONE = [find_user_id_by_email, find_user_id_by_name_zip, transfer_to_human_agents]
CATALOGUE = [list_all_product_types, get_product_details, get_item_details]
ORDERS = [*EVERYONE, *CATALOGUE, get_user_details, get_order_details, calculate]

team = Team(
    "shop",
    specialists=[
        Specialist(
            "account",
            "Signing in, the customer's profile and their default address",
            tools=[*EVERYONE, get_user_details, modify_user_address],
        ),
        Specialist("products", "What the shop sells, with prices and stock", tools=[*EVERYONE, *CATALOGUE]),
        Specialist(
            "orders",
            "The status of an order, and cancelling or changing one that is pending",
            tools=[
                *ORDERS,
                cancel_pending_order,
                modify_pending_order_address,
                modify_pending_order_payment,
                modify_pending_order_items,
            ],
            instructions="Change an order's address and payment before its items, since that locks it.",
        ),
        Specialist(
            "returns",
            "Returning or exchanging items that were delivered",
            tools=[*ORDERS, return_delivered_order_items, exchange_delivered_order_items],
            instructions="An order gets one return or one exchange, so collect all of its items first.",
        ),
    ],
    instructions=(
        "You serve one customer of an online shop. They sign in before anything else, by e-mail or by name "
        "and zip code, even if they give a user id. Once they have, it holds for the whole conversation. "
        "Look up ids yourself: customers know their things by name. "
        "The customer is asked to confirm each change when you call its tool, so do not ask first. "
        "When a tool refuses something, tell them why. State only what a tool has told you, and give no "
        "opinions. Times are US Eastern."
    ),
    lifespan=open_store,
    waiting_reply="I have passed this to a colleague. Please hold on.",
)
