"""Sending a job to an endpoint, and finding out on the way whether its model thinks."""

from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import islice

import openai

from llm4gcl_core.errors import RunError
from llm4gcl_core.llm.base import Arrivals
from llm4gcl_core.llm.cost import Forecast
from llm4gcl_core.llm.exchange import Exchange, Order, Reply
from llm4gcl_core.llm.faults import Fault
from llm4gcl_core.llm.store import CUT_OFF, EMPTY, FAILED, REFUSED, THINKING, Answer, Store
from llm4gcl_core.llm.thinking import after_thinking

ROOM_TO_THINK = 8192  # tokens, on top of the answer's own
MAX_FAILURES_IN_A_ROW, MAX_FAILURES_AT_THE_START = 20, 5


class Sender:
    """Requests run on threads, so they also work inside Jupyter's event loop."""

    def __init__(self, exchange: Exchange, needs_room: bool) -> None:
        self.exchange, self.model = exchange, exchange.connection.model
        self.needs_room, self.has_answered = needs_room, False
        self._thinks: bool | None = None

    def answers(self, orders: Sequence[Order], store: Store) -> Arrivals:
        exchange, pace = self.exchange, self.exchange.pace
        waiting, unsent, forecast = iter(orders), sum(o.estimate for o in orders), Forecast()
        running: dict[Future[Reply], Order] = {}
        streak: dict[str, Reply] = {}  # the faults since the last answer
        exchange.stop.clear()
        with exchange.connection.open() as client, ThreadPoolExecutor(pace.most) as pool:
            try:
                while True:
                    for order in islice(waiting, max(0, pace.window - len(running))):
                        store.require_room()
                        running[pool.submit(self._work, client, order, store)] = order
                        unsent -= order.estimate
                    if not running:
                        break
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        order, reply = running.pop(future), future.result()
                        if reply.fault:
                            streak[order.key] = reply
                            self._require_hope(streak)
                        else:
                            self.has_answered = True
                            self._end_streak(streak, store)
                            forecast.add(order.estimate, reply.answer.cost)
                        yield order.key, reply.answer
                    if forecast.overrun > 1 and unsent > 1e-12:
                        exchange.budget.require(forecast.overrun * unsent)
            finally:
                exchange.stop.set()  # requests in flight are paid for: they finish, and are stored
        if self.has_answered and len(streak) < MAX_FAILURES_IN_A_ROW:
            self._end_streak(streak, store)

    def _require_hope(self, streak: dict[str, Reply]) -> None:
        """Once the model has answered, a lasting fault is one text's own, and stops no other."""
        faults = [r.fault for r in streak.values() if r.fault and not r.fault.is_refusal]
        most = MAX_FAILURES_AT_THE_START
        if self.has_answered:
            faults, most = [fault for fault in faults if fault.is_passing], MAX_FAILURES_IN_A_ROW
        if len(faults) >= most:
            guess = "the API key was refused. " if faults[-1].status == 403 else ""
            raise RunError(f"{most} requests in a row failed: {guess}{str(faults[-1])[:400]}")

    def _end_streak(self, streak: dict[str, Reply], store: Store) -> None:
        """Moderation's refusals are kept only now, when they prove not to be of the account."""
        if refused := {key: r.answer for key, r in streak.items() if r.answer.status == REFUSED}:
            store.put(self.model, refused)
        streak.clear()

    def _work(self, client: openai.OpenAI, order: Order, store: Store) -> Reply:
        try:
            return self._get_and_store(client, order, store)
        except RunError:
            self.exchange.stop.set()
            raise

    def _get_and_store(self, client: openai.OpenAI, order: Order, store: Store) -> Reply:
        """A reply that may have been spent on thinking is asked once more, with room for it."""
        with_room = bool(order.last_key) and self.needs_room
        first = self._get(client, order, with_room)
        if first.fault:
            return first
        starved = first.hit_the_limit and not with_room and self._thinks is not False
        is_last = with_room or (first.answer.status == EMPTY and not starved)
        key = order.last_key if order.last_key and is_last else order.key
        store.put(self.model, {key: first.answer})
        if not (starved and order.last_key):
            return first

        second = self._get(client, order, with_room=True)
        if second.fault:
            return first
        self.needs_room |= second.hit_the_limit
        both = replace(
            second.answer,
            input_tokens=first.answer.input_tokens + second.answer.input_tokens,
            output_tokens=first.answer.output_tokens + second.answer.output_tokens,
            cost=first.answer.cost + second.answer.cost,
        )
        store.put(self.model, {order.last_key: both})
        return Reply(both)

    def _get(self, client: openai.OpenAI, order: Order, with_room: bool) -> Reply:
        if with_room:
            order = order._replace(limit=order.limit + ROOM_TO_THINK)
        try:
            return self._learn_from(self.exchange.send(client, order), order.prompt, with_room)
        except Fault as fault:
            cause, connection = str(fault)[:400], self.exchange.connection
            if fault.fatal and not fault.is_refusal:
                lacks_key = "key" in fault.fatal and not connection.api_key()
                hint = " (It is sent from LLM4GCL_API_KEY.)" if lacks_key else ""
                where = f"{self.model!r} at {connection.url}"
                raise RunError(f"{where}: {fault.fatal}.{hint} {cause}") from None
            return Reply(Answer(cause, REFUSED if fault.is_refusal else FAILED), fault=fault)

    def _learn_from(self, reply: Reply, prompt: str, had_room: bool) -> Reply:
        answer = reply.answer
        spent_unseen = reply.hit_the_limit and answer.status == EMPTY
        if reply.thought or spent_unseen or after_thinking(answer.text, prompt) is not None:
            self._thinks = self.needs_room = True
        elif answer.status == CUT_OFF and (self._thinks or (had_room and self._thinks is None)):
            return reply._replace(answer=replace(answer, status=THINKING))
        elif self._thinks is None and not reply.hit_the_limit and answer.status != REFUSED:
            self._thinks = False
        return reply
