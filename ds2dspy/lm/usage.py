"""What replies cost, and the caps on it."""

from collections import Counter
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from ds2dspy.errors import Stopped
from ds2dspy.lm.adapter import FAULTS
from ds2dspy.lm.store import Reply
from ds2dspy.settings import Price


def cost_of(price: Price | None, input_tokens: float, output_tokens: float) -> float | None:
    """`price` is in dollars for a million tokens in and out."""
    return None if price is None else (price[0] * input_tokens + price[1] * output_tokens) / 1e6


def _on_this_network(base_url: str) -> bool:
    host = urlsplit(base_url).hostname or ""
    try:
        return ip_address(host).is_private
    except ValueError:
        return "." not in host


def listed_price(model: str, base_url: str | None) -> Price | None:
    """From the offline table of genai-prices. A known name on an unknown host says nothing of its price."""
    if base_url and _on_this_network(base_url):
        return None  # loading the table takes half a second
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price

    provider, _, name = model.partition("/")
    tokens = Tokens(input_tokens=1000, output_tokens=1000)
    try:
        if base_url:
            found = calc_price(tokens, model, provider_api_url=base_url)
        else:
            found = calc_price(tokens, name, provider_id=provider)
    except LookupError:
        return None
    return float(found.input_price) * 1000, float(found.output_price) * 1000


@dataclass
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    faults: Counter[str] = field(default_factory=Counter)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def add(self, reply: Reply) -> None:
        self.calls += 1
        self.input_tokens += reply.input_tokens
        self.output_tokens += reply.output_tokens
        if fault := FAULTS.get(reply.finish) or (None if reply.text.strip() else "empty"):
            self.faults[fault] += 1

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(mine + getattr(other, name) for name, mine in vars(self).items()))

    def __sub__(self, earlier: "Usage") -> "Usage":
        return Usage(
            self.calls - earlier.calls,
            self.input_tokens - earlier.input_tokens,
            self.output_tokens - earlier.output_tokens,
            self.faults - earlier.faults,
        )

    def priced(self, price: Price | None) -> dict[str, Any]:
        return {
            "calls": self.calls,
            "tokens": self.tokens,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cost": cost_of(price, self.input_tokens, self.output_tokens),
            "faults": dict(sorted(self.faults.items())),
        }


@dataclass
class Budget:
    """Hard caps on one command. A request in flight counts at the most that it can cost."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    cost: float = 0.0
    in_flight: int = 0
    reserved: float = 0.0

    def reserve(self, worst_cost: float) -> bool:
        """False means wait: the requests in flight may turn out cheaper than their worst."""
        if self.max_calls is not None and self.calls >= self.max_calls:
            raise Stopped(f"Reached the cap of {self.max_calls:,} calls (--max-calls).")
        if self.max_cost is not None and self.cost + self.reserved + worst_cost > self.max_cost:
            if self.in_flight:
                return False
            raise Stopped(f"One more call could pass the cap of ${self.max_cost:g} (--max-cost).")
        self.calls += 1
        self.in_flight += 1
        self.reserved += worst_cost
        return True

    def settle(self, worst_cost: float, cost: float) -> None:
        self.in_flight -= 1
        self.reserved -= worst_cost
        self.cost += cost
