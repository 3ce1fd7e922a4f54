"""Any OpenAI-compatible endpoint: what is asked, under which key, and what it may cost."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, NoReturn

from llm4gcl_core.errors import InputError, RunError, require_counts, require_positive
from llm4gcl_core.llm.base import Arrivals, Found, Quote, Request, StoredLLM
from llm4gcl_core.llm.completions import stored_text
from llm4gcl_core.llm.connection import OPENAI_URL, Connection
from llm4gcl_core.llm.cost import SPENDING_BAN, Budget, Forecast, Price
from llm4gcl_core.llm.exchange import Exchange, Order
from llm4gcl_core.llm.pace import Pace
from llm4gcl_core.llm.pricing import FREE, price_at
from llm4gcl_core.llm.sending import Sender
from llm4gcl_core.llm.store import EMPTY, Answer, Store, digest
from llm4gcl_core.llm.thinking import REASONING_MODEL, after_thinking

EXPECTED_THINKING = 512  # tokens an answer: a guess, until the job's own answers tell
# Fields that would change what is asked, or spend more than was reserved.
OWN_FIELDS = {"model", "messages", "stream", "n", "max_tokens", "max_completion_tokens"}


class RemoteLLM(StoredLLM):
    may_think = True

    def __init__(
        self,
        model: str,
        base_url: str | None,
        budget: Budget,
        price: Sequence[float] | None = None,
        concurrency: int = 48,
        context: int = 4096,
        max_tokens: int | None = None,
        timeout: float | None = None,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        require_counts(concurrency=concurrency, context=context, max_tokens=max_tokens)
        require_positive(timeout=timeout)
        self._given_price = None if price is None else _checked_price(price)
        self.connection = Connection(model, base_url, _checked_body(extra_body))
        self.name, self.endpoint, self.context = model, self.connection.url, context
        self.max_tokens, self.timeout, self.budget = max_tokens, timeout, budget
        self._known_to_think = bool(REASONING_MODEL.search(model)) and not max_tokens
        self.concurrency = concurrency
        self._ban = SPENDING_BAN.get()

    def __getstate__(self) -> NoReturn:
        self.budget.__getstate__()

    @cached_property
    def price(self) -> Price | None:
        return self._given_price or price_at(self.name, self.endpoint, self.connection.owner)

    @cached_property
    def _sender(self) -> Sender:
        price, pace = self.price or FREE, Pace(self.concurrency)
        exchange = Exchange(self.connection, self.budget, price, pace, self.timeout)
        return Sender(exchange, needs_room=self._known_to_think)

    @property
    def spent(self) -> float:
        return self.budget.spent

    def room(self, max_tokens: int) -> int:
        return super().room(min(self.max_tokens or max_tokens, max_tokens))

    def former_room(self, max_tokens: int) -> int:
        return super().room(self.max_tokens or max_tokens)

    def _limit(self, request: Request) -> int:
        """The longest answer, without room to think."""
        return self.max_tokens or request.max_tokens

    def _decoding(self, request: Request) -> object:
        decoding = {"temperature": 0, "max_tokens": self._limit(request)}
        extra_body = self.connection.extra_body
        return {**decoding, "extra_body": extra_body} if extra_body else decoding

    def _last_key(self, request: Request) -> str:
        """For an answer that more room would not improve. It outranks the one under `_key`."""
        return digest(self._key(request), "with room to think")

    def _keys(self, request: Request) -> list[str]:
        keys = super()._keys(request)
        return keys if self.max_tokens else [self._last_key(request), *keys]

    def _expected_tokens(self, request: Request) -> int:
        return self._limit(request) + (EXPECTED_THINKING if self._known_to_think else 0)

    def _estimate(self, request: Request) -> float:
        tokens = self.count_tokens(request.prompt), self._expected_tokens(request)
        return (self.price or FREE).of(*tokens)

    def _cost(self, missing: Sequence[Request], found: Sequence[Found]) -> float | None:
        if not missing or self.price == FREE:
            return 0.0
        if self.price is None:
            return None
        forecast = Forecast()
        for request, _, answer in found:
            paid = self.price.of(answer.input_tokens, answer.output_tokens)
            forecast.add(self._estimate(request), paid)
        return forecast.overrun * sum(map(self._estimate, missing))

    def quote(self, requests: Sequence[Request]) -> Quote:
        quote, notes = super().quote(requests), []
        if self._known_to_think and quote.requests:
            notes.append(f"This guesses at {EXPECTED_THINKING} tokens of thinking for an answer.")
        if blank := self._blank(requests):
            notes.append(f"{len(blank):,} stored answers are empty, and are asked again if needed.")
        return replace(quote, notes=tuple(notes))

    def require_affordable(self, requests: Sequence[Request]) -> None:
        missing, found = self._sorted(requests)
        if missing and found:
            self._sender.has_answered = True
        self._require_allowed(list(missing.values()), found)

    def _require_allowed(self, missing: Sequence[Request], found: Sequence[Found]) -> None:
        if missing and self._ban:
            raise RunError(self._ban)
        estimate = self._cost(missing, found)
        if estimate is None:
            raise RunError(
                f"The price of {self.name!r} at {self.endpoint} is not known, so max_cost cannot "
                "be kept and nothing was sent. Check the name, or give price=(IN, OUT) (--price "
                "IN OUT) in US dollars per million tokens; 0 0 for a server of your own."
            )
        if estimate:
            self.budget.require(estimate)

    def ask(self, requests: Sequence[Request]) -> list[Answer]:
        answers = [replace(a, text=stored_text(a.text)) for a in super().ask(requests)]
        if any(answer.cost for answer in answers) and self.price == FREE:  # stored at a wrong price
            return [replace(answer, cost=0.0) for answer in answers]
        return answers

    def _blank(self, requests: Sequence[Request]) -> dict[str, Request]:
        """Those whose stored answer says nothing, and was not given room to think."""
        return {
            self._key(request): request
            for request, key, answer in ([] if self.max_tokens else self._sorted(requests)[1])
            if answer.status == EMPTY or after_thinking(answer.text, request.prompt) == ""
            if key != self._last_key(request)
        }

    def mend(self, requests: Sequence[Request]) -> bool:
        with Store() as store, store.turn(self.endpoint, self.name):
            blank = self._blank(requests)
            if blank:
                self._require_allowed(list(blank.values()), [])
                self._sender.needs_room = True
                self._collect(blank, store)
        return bool(blank)

    def _answer(self, requests: dict[str, Request], store: Store) -> Arrivals:
        if self.endpoint == OPENAI_URL and not self.connection.api_key():
            raise RunError(f"Set OPENAI_API_KEY in the environment to use {self.name!r}.")
        orders = [
            Order(
                request.prompt,
                limit=self._limit(request),
                least=min(self._limit(request), request.max_tokens),
                estimate=self._estimate(request),
                key=key,
                last_key=None if self.max_tokens else self._last_key(request),
            )
            for key, request in requests.items()
        ]
        return self._sender.answers(orders, store)


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value) and float(value) >= 0


def _checked_price(price: Any) -> Price:
    if not (isinstance(price, list | tuple) and len(price) == 2 and all(map(_is_amount, price))):
        raise InputError("price is two numbers: US dollars per million tokens in, and out.")
    return Price(*price)


def _checked_body(extra_body: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy, as JSON carries it."""
    try:
        body = json.loads(
            json.dumps({**({} if extra_body is None else extra_body)}, allow_nan=False)
        )
    except (TypeError, ValueError):
        raise InputError('extra_body must be a JSON object, such as {"top_k": 1}.') from None
    if own := sorted(OWN_FIELDS & set(body)):
        advice = " Use the option max_tokens." if own[0].startswith("max_") else ""
        raise InputError(f"extra_body cannot set {own[0]}.{advice}")
    return body
