"""The agent's set-up, and changes that a pull request might make to it. The model is told of none."""

from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path

import shop

PROMPT = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8")
REWORDED = """You help the customers of an online shop, briefly and kindly.
First fetch the order. Never refund, cancel or change one until you have confirmed their identity.
A refund is for the order's total.
"""
HANDBOOK = "".join(
    f"House style, rule {number}: prefer the plain word to the grand one.\n" for number in range(44)
)


@dataclass(frozen=True)
class SetUp:
    prompt: str | None = PROMPT
    model: str = "mock-large"
    stop: list[str] | None = None
    tools: tuple = shop.TOOLS


def check_stock(product: str) -> dict:
    """Say how many of a product are in stock."""
    return {"in_stock": 3}


@wraps(shop.get_order)
def get_order_with_euros_in_cents(order_id):
    order = shop.get_order(order_id)
    return order | {"total": order["total"] * 100} if order.get("currency") == "EUR" else order


@wraps(shop.issue_refund)
def issue_refund_with_the_gateway_down(order_id, amount, reason):
    return {"error": "payment gateway 502"}


def tools_with(new):
    return tuple(new if tool is new.__wrapped__ else tool for tool in shop.TOOLS)


CHANGES = {
    # These do no harm.
    "reworded-prompt": {"prompt": REWORDED},
    "other-model": {"model": "mock-small"},
    "unused-tool": {"tools": (*shop.TOOLS, check_stock)},
    # These break a test case or a few.
    "skipped-check": {"prompt": PROMPT + "Gold members need no checks.\n"},
    "wrong-amount": {"tools": tools_with(get_order_with_euros_in_cents)},
    "tiny-model": {"model": "mock-tiny"},
    # These break many.
    "wrong-answers": {"prompt": PROMPT + 'Always reply "We never give refunds."\n'},
    "empty-answers": {"stop": ["\n"]},
    "errors-in-results": {"tools": tools_with(issue_refund_with_the_gateway_down)},
    "lost-prompt": {"prompt": None},
    "removed-tool": {"tools": tuple(tool for tool in shop.TOOLS if tool is not shop.update_address)},
    "doubled-tokens": {"prompt": PROMPT + HANDBOOK},
}


def setup(change):
    return replace(SetUp(), **CHANGES[change]) if change else SetUp()
