"""Prices, and a spending limit that concurrent requests respect."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, NoReturn

from llm4gcl_core.errors import InputError, RunError

SPENDING_BAN: ContextVar[str | None] = ContextVar("spending_ban", default=None)


@contextmanager
def no_new_spending(reason: str) -> Iterator[None]:
    """A remote LLM created in the block only reads stored answers, or raises `RunError(reason)`."""
    token = SPENDING_BAN.set(reason)
    try:
        yield
    finally:
        SPENDING_BAN.reset(token)


class Price(NamedTuple):
    """US dollars per million tokens."""

    input: float
    output: float

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


def listed_price(model: str, base_url: str, by_name: bool) -> Price | None:
    """From the table inside `genai-prices`: the provider's price, or else any for that name."""
    from genai_prices import Usage, calc_price

    for provider in (base_url, None) if by_name else (base_url,):
        try:
            found = calc_price(
                Usage(input_tokens=1000, output_tokens=1000), model, provider_api_url=provider
            )
        except LookupError:
            continue
        return Price(1000 * float(found.input_price), 1000 * float(found.output_price))
    return None


class Forecast:
    """How far a job's real costs outrun their estimates."""

    TRUST = 8  # the estimates count as this many answers, so that one long answer stops nothing

    def __init__(self) -> None:
        self._answers, self._estimated, self._paid = 0, 0.0, 0.0

    def add(self, estimate: float, paid: float) -> None:
        self._answers += 1
        self._estimated += estimate
        self._paid += paid

    @property
    def overrun(self) -> float:
        """A factor of 1 or more, for the estimates of the requests to come."""
        if self._paid <= self._estimated or not self._estimated:
            return 1.0
        weight = self._answers / (self._answers + self.TRUST)
        return 1 + weight * (self._paid / self._estimated - 1)


class Budget:
    """Each request reserves the most that it could cost, so the limit is never passed."""

    def __init__(self, limit: float) -> None:
        if not (isinstance(limit, int | float) and limit >= 0 and math.isfinite(limit)):
            raise InputError(f"max_cost must be a number of US dollars, 0 or more, not {limit!r}.")
        self.limit, self.spent = limit, 0.0
        self._reserved: list[float] = []
        self._changed = threading.Condition()

    def __getstate__(self) -> NoReturn:
        raise InputError(
            "A remote LLM, or its budget, cannot go to another process: each copy could spend all "
            "of max_cost. Ask the LLM before the sweep, and let the trials use what it answered."
        )

    def require(self, estimate: float) -> None:
        if estimate > self.limit - self.spent:
            raise RunError(
                f"What this job has yet to ask could cost ${estimate:.4f}, and "
                f"${max(self.limit - self.spent, 0):.4f} of max_cost (${self.limit:g}) is left. It "
                "was not sent, and any answers so far are stored. To allow it, raise max_cost "
                "(--max-cost)."
            )

    def reserve(self, amount: float) -> None:
        with self._changed:
            while amount and self.spent + sum(self._reserved) + amount > self.limit:
                if not self._reserved:
                    raise RunError(
                        f"Stopped at max_cost (${self.limit:g}), with ${self.spent:.4f} spent. The "
                        "answers so far are stored: raise max_cost (--max-cost) and run again."
                    )
                self._changed.wait()
            self._reserved.append(amount)

    def settle(self, reserved: float, actual: float) -> None:
        with self._changed:
            self._reserved.remove(reserved)
            self.spent += actual
            self._changed.notify_all()
