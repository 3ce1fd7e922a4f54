"""One request to an endpoint: retried, at the server's pace, and within the budget."""

import json
import math
import threading
import time
from typing import NamedTuple

import openai
import tenacity

from llm4gcl_core.llm import faults
from llm4gcl_core.llm.base import rough_tokens
from llm4gcl_core.llm.completions import AT_THE_LIMIT, Completion
from llm4gcl_core.llm.connection import Connection
from llm4gcl_core.llm.cost import Budget, Price
from llm4gcl_core.llm.faults import Fault
from llm4gcl_core.llm.pace import Pace
from llm4gcl_core.llm.store import FAILED, Answer

TIMEOUT, LONG_TIMEOUT, LONG_ANSWER = 120.0, 600.0, 1024


class Order(NamedTuple):
    """A request, as it goes to an endpoint and into the store."""

    prompt: str
    limit: int  # the tokens to allow
    least: int  # and the fewest that will do
    estimate: float  # US dollars
    key: str
    last_key: str | None  # for an answer that more room would not improve; None at a fixed limit


class Reply(NamedTuple):
    answer: Answer
    thought: bool = False  # whether the server reports thinking apart from the text
    hit_the_limit: bool = False
    fault: Fault | None = None


class Exchange:
    def __init__(
        self,
        connection: Connection,
        budget: Budget,
        price: Price,
        pace: Pace,
        timeout: float | None,
    ) -> None:
        self.connection, self.budget, self.price = connection, budget, price
        self.pace, self.timeout = pace, timeout
        self.stop = threading.Event()
        self._context = math.inf  # tokens for a prompt and its answer, once the server has objected
        self._dearest = 0.0

    def send(self, client: openai.OpenAI, order: Order) -> Reply:
        """Raises `Fault` when no attempt brings an answer."""
        retrying = tenacity.Retrying(
            retry=faults.is_worth_retrying,
            wait=faults.delay,
            sleep=self.stop.wait,  # type: ignore[arg-type]
        )
        return retrying(self._within_context, client, order)

    def _within_context(self, client: openai.OpenAI, order: Order) -> Reply:
        """A server such as vLLM rejects a limit that its context cannot hold: ask for less."""
        prompt = rough_tokens(order.prompt)
        while True:
            limit = int(min(order.limit, max(order.least, self._context - prompt)))
            try:
                return self._paced(client, order._replace(limit=limit))
            except Fault as fault:
                if not fault.lacks_room or limit == order.least:
                    raise
                self._context = min(self._context, prompt + 0.85 * limit)

    def _paced(self, client: openai.OpenAI, order: Order) -> Reply:
        timeout = self.timeout or (LONG_TIMEOUT if order.limit > LONG_ANSWER else TIMEOUT)
        with self.pace.slot() as flying:
            started = time.monotonic()
            try:
                reply = self._paid(client, order, timeout)
            except Fault as fault:
                if fault.is_lost:
                    self.pace.timed_out(flying)
                elif fault.is_busy:
                    self.pace.turned_away()
                    fault.crowded = flying > 1
                raise
            self.pace.answered(time.monotonic() - started, flying, timeout)
            return reply

    def _paid(self, client: openai.OpenAI, order: Order, timeout: float) -> Reply:
        most = self.price.of(
            len(order.prompt.encode()) + 48, order.limit
        )  # a token: a byte or more
        if self._dearest > most:  # some providers think beyond the limit, and bill for it
            most = 2 * self._dearest
        self.budget.reserve(most)
        cost = 0.0
        try:
            if self.stop.is_set():
                raise Fault(faults.NOT_SENT, "the job was stopped")
            reply = self._read(
                self.connection.post(client, order.prompt, order.limit, timeout), order
            )
            cost = reply.answer.cost
            self._dearest = max(self._dearest, cost)
        except Fault as fault:
            cost = max(order.estimate, self._dearest) if fault.is_lost else 0.0
            raise
        finally:
            self.budget.settle(most, cost)
        if reply.fault:
            raise reply.fault
        return reply

    def _read(self, body: str, order: Order) -> Reply:
        clean = self.connection.clean
        try:
            completion = Completion.model_validate(json.loads(body))
        except ValueError:
            fault = Fault(200, f"the reply is not a chat completion: {clean(body)[:200]}")
            return Reply(Answer("", FAILED, cost=order.estimate), fault=fault)
        choice, usage = completion.choice, completion.billed
        text, thinking = clean(choice.said.text), clean(choice.said.thinking)
        used = (
            usage.prompt_tokens or rough_tokens(order.prompt),
            usage.output or rough_tokens(text + thinking),
        )
        answer = Answer(text.strip(), choice.status(), *used, self.price.of(*used))
        if failure := completion.failure():
            status, message = failure
            return Reply(answer, fault=Fault(status, clean(message)))
        return Reply(answer, bool(thinking or usage.thinking), choice.finish_reason in AT_THE_LIMIT)
